"""mapReduce: the example's regression against PySpark, and lookups beside busy Python."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..data import Ticks
from ..manifests import resource, stream
from ..queries.setting import Setting
from ..report import Figure, require
from ..scheduling.lookups import look_up, look_up_idle
from ..scheduling.setting import until_working
from ..scheduling.workload import LOOKUP, right_answer
from ..server import CORES, Server, serve, until
from ..spark import session
from .setting import example, trades

WORK = example("regression")[1]["spec"]["mapReduce"]
RUNS, BUSY_JOBS = 5, 4
Fit = dict[str, float]


def _least_seconds(fit: Callable[[], Fit], right: Fit) -> float:
    """The first run warms the caches."""
    times = []
    for _ in range(RUNS + 1):
        started = time.perf_counter()
        got = fit()
        times.append(time.perf_counter() - started)
        require(
            all(np.isclose(got[name], right[name], rtol=1e-6) for name in right), f"{got} in place of {right}"
        )
    return min(times[1:])


def _numpy(ticks: Ticks) -> Fit:
    rows = pq.read_table(ticks.files(), columns=["size", "price"], filters=[("size", ">", 0)]).drop_null()
    slope, intercept = np.polyfit(np.log(rows["size"].to_numpy()), rows["price"].to_numpy(), 1)
    return {"trades": rows.num_rows, "intercept": intercept, "slope": slope}


def run_job(server: Server, schedule: str) -> Fit:
    """From the command that starts the Job to its result in hand."""
    name = server.run("trigger", schedule).decode().strip()
    with server.connect() as query:
        while query(f"SELECT 1 FROM system.jobs WHERE name = '{name}' AND state <> 'Running'").num_rows == 0:
            time.sleep(0.02)
    return dict(pq.read_table(pa.BufferReader(server.run("result", name, "-o", "parquet"))).to_pylist()[0])


@contextmanager
def spark(ticks: Ticks) -> Iterator[Any]:
    """Give a session in which the trades' sizes and prices are cached."""
    with session() as db:
        db.read.parquet(*ticks.files()).select("size", "price").cache().createOrReplaceTempView("trades")
        yield db


def _spark_seconds(ticks: Ticks, right: Fit) -> float:
    """The example's own functions, on the two columns cached in memory."""

    def sums(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        code: dict[str, Any] = {}
        exec(python, code)
        yield pa.RecordBatch.from_pydict(
            {"sums": [sum((code["map"](batch) for batch in batches), np.zeros(5))]}
        )

    def fit() -> Fit:
        code: dict[str, Any] = {}
        exec(python, code)
        parts = db.sql(WORK["source"]).mapInArrow(sums, "sums array<double>").collect()
        return dict(code["final"](np.sum([part.sums for part in parts], axis=0)))

    python = WORK["python"]
    with spark(ticks) as db:
        return _least_seconds(fit, right)


def regression(setting: Setting) -> Iterator[Figure]:
    right = _numpy(setting.ticks())
    template = {"spec": {"mapReduce": WORK, "parallelism": CORES}}
    manifest = resource("ScheduledJob", "regression", schedule="@yearly", suspend=True, jobTemplate=template)
    with trades(setting) as data, serve(setting.programs / "dorsal", data, manifest) as server:
        ours = _least_seconds(lambda: run_job(server, "regression"), right)
    theirs = _spark_seconds(setting.ticks(), right)
    measured = f"{theirs / ours:.1f}: {ours:.2f} s against {theirs:.2f} s"
    yield Figure("The regression, times as fast as PySpark's mapInArrow", measured, "3", theirs >= 3 * ours)


def lookups(setting: Setting) -> Iterator[Figure]:
    right, names = right_answer(setting.ticks(), LOOKUP), [f"busy-{number}" for number in range(BUSY_JOBS)]
    endless = {"source": "SELECT price FROM trades", "python": "def map(table):\n    while True: pass"}
    jobs = stream([resource("Job", name, mapReduce=endless, parallelism=CORES) for name in names])
    with (
        trades(setting) as data,
        serve(setting.programs / "dorsal", data, jobs) as server,
        server.connect() as query,
    ):
        busy = "SELECT count(*) AS n FROM system.jobs WHERE state = 'Running' AND cpu_seconds > 1"
        until("the busy Jobs", lambda: server.rows(busy) == [{"n": BUSY_JOBS}])
        query(LOOKUP)
        beside = look_up(query, right, 10)
        server.run("cancel", *names)
        until_working(server, 0)
        idle = look_up_idle(query, right, 10)
    most = 2 * idle.p95 + 30
    yield Figure("A lookup's p95, idle", str(idle))
    yield Figure(f"Beside {BUSY_JOBS} endless Python Jobs", str(beside), f"{most:.1f} ms", beside.p95 <= most)
