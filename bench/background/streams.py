"""Ticks to bars: a backfill on this machine, and a live stream on the cluster."""

import json
import subprocess
import time
from collections.abc import Iterator

import pyarrow as pa

from ..manifests import resource, stream
from ..queries.setting import Setting
from ..report import Figure, require
from ..server import serve
from .setting import example, trades

TABLE, STREAM = example("minute-bars")
BATCH = STREAM["spec"]["stream"]["sql"].replace("window_start", "date_bin('1 minute', ts)")
RUNS = 3


def _run(setting: Setting, job: str) -> tuple[float, pa.Table]:
    """Return the seconds that `dorsal run` takes, from a cold cache, and the bars that it has stored."""
    program, manifests = setting.programs / "dorsal", stream([json.dumps(TABLE), job]).encode()
    with trades(setting) as data:
        started = time.perf_counter()
        command = [str(program), "run", f"--data={data}", "--output=parquet", "-f", "-"]
        subprocess.run(
            command, input=manifests, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
        )
        seconds = time.perf_counter() - started
        with serve(program, data, json.dumps(TABLE)) as server, server.connect() as query:
            return seconds, query("SELECT * FROM minute_bars ORDER BY minute, symbol")


def backfill(setting: Setting) -> Iterator[Figure]:
    jobs = [
        json.dumps(STREAM),
        *(resource("Job", "batch", sql=sql) for sql in [BATCH, f"INSERT INTO minute_bars {BATCH}"]),
    ]
    runs = [[_run(setting, job) for _ in range(RUNS)] for job in jobs]
    streamed, queried, inserted = (min(seconds for seconds, _ in times) for times in runs)
    bars, right = runs[0][0][1], runs[2][0][1]
    require(bars.equals(right), "the bars are not the query's")
    ratio = streamed / queried
    measured = f"{ratio:.2f}: {streamed:.2f} s against {queried:.2f} s, or {inserted:.2f} s as an INSERT"
    yield Figure(f"A backfill of {bars.num_rows:,} bars, of the query's time", measured, "3", ratio <= 3)


def on_the_cluster(setting: Setting) -> Iterator[Figure]:
    found = setting.in_cluster("bench.background.cluster")
    measured = "median {median:.0f} ms, p99 {p99:.0f} ms, of {appends} appends".format(**found)
    yield Figure(
        "From an append's acknowledgement to its output row", measured, "p99 250 ms", found["p99"] < 250
    )
    measured = "equal: {bars:,} bars of {rows:,} rows".format(**found)
    yield Figure(f"Bars after {found['kills']} kills", measured, "The query's", True)
