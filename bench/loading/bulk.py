"""Loads of many rows at once."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from ..data import TICKS, Ticks
from ..queries.answers import difference, rows
from ..queries.setting import Setting
from ..report import Figure, require
from ..server import serve

MIB = 1 << 20
TRIALS = 3
LIMIT_MIB = 256
TOTALS = (
    "SELECT symbol, count(*), count(condition), sum(size), sum(price), max(ts) FROM {} GROUP BY 1 ORDER BY 1"
)
# Dorsal's table has the same days, buckets, order and compression.
COPY = """
    COPY (SELECT *, hash(symbol) % 12 AS bucket FROM read_parquet($files)
          ORDER BY trade_date, bucket, symbol, ts)
    TO '{}' (FORMAT parquet, COMPRESSION zstd, PARTITION_BY (trade_date, bucket))
"""


def _load(setting: Setting, files: list[str], *flags: str) -> tuple[float, int]:
    """Return the seconds that the command took, and the server's peak memory by then."""
    with (
        tempfile.TemporaryDirectory(dir=setting.folder) as folder,
        serve(
            setting.programs / "dorsal", Path(folder), (TICKS / "tables.yaml").read_text(), *flags
        ) as server,
        server.connect() as query,
    ):
        started = time.perf_counter()
        server.run("load", "trades", *files)
        measured = time.perf_counter() - started, server.memory_bytes("VmHWM")
        got = rows(query(TOTALS.format("trades")))
    with duckdb.connect() as db:
        right = db.execute(TOTALS.format("read_parquet($files)"), {"files": files}).to_arrow_table()
    wrong = difference(got, rows(right))
    require(wrong is None, f"the loaded table gave {wrong}")
    return measured


def _copy(setting: Setting, data: Ticks) -> float:
    with tempfile.TemporaryDirectory(dir=setting.folder) as folder, duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        started = time.perf_counter()
        db.execute(COPY.format(folder.replace("'", "''")), {"files": data.files()})
        seconds = time.perf_counter() - started
    os.sync()
    return seconds


def speed(setting: Setting) -> Iterator[Figure]:
    data = setting.ticks()
    pairs = [(_load(setting, data.files())[0], _copy(setting, data)) for _ in range(TRIALS)]
    ours, theirs = map(min, zip(*pairs, strict=True))
    yield Figure(
        f"Loading {data.trades:,} trades",
        f"{ours:.1f} s, and DuckDB {theirs:.1f} s",
        "No slower",
        ours <= theirs,
    )


def memory(setting: Setting) -> Iterator[Figure]:
    """Three copies of the trades, in one commit."""
    with tempfile.TemporaryDirectory(dir=setting.folder) as folder:
        files = [
            shutil.copy(file, f"{folder}/{at}.parquet") for at, file in enumerate(setting.ticks().files() * 3)
        ]
        size = sum(pq.read_table(file).nbytes for file in files) // MIB
        require(size >= 10 * LIMIT_MIB, f"the rows have only {size} MiB")
        seconds, peak = _load(setting, files, f"--memory={LIMIT_MIB}MiB")
    case = f"Loading {size:,} MiB with `--memory {LIMIT_MIB}MiB`"
    yield Figure(case, f"Peak {peak // MIB} MiB, in {seconds:.0f} s", "Within that", peak <= LIMIT_MIB * MIB)
