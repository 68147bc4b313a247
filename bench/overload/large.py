"""Queries whose state is larger than the memory, beside DuckDB with the same limit."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import duckdb
import pyarrow as pa

from ..queries.setting import Setting
from ..report import Figure, note, require
from ..server import CORES
from .setting import MEMORY_MIB, limited, peak_mib
from .statements import large, trades

ROWS = 10_000_000
LAST_JOB = """SELECT longest_slice_seconds, spilled_bytes FROM system.jobs
    WHERE kind = 'Query' AND NOT is_self ORDER BY start_time DESC LIMIT 1"""


@dataclass(frozen=True)
class Run:
    answer: list[tuple[object, ...]]
    seconds: float
    peak_mib: int
    slice_ms: float
    spilled_mib: int

    def __str__(self) -> str:
        memory = f"peak {self.peak_mib} MiB; spilled {self.spilled_mib} MiB"
        return f"{self.seconds:.2f} s; {memory}; longest slice {self.slice_ms:.0f} ms"


def _rows(table: pa.Table) -> list[tuple[object, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


@cache
def _dorsal(programs: Path, folder: Path, rows: int, sql: str) -> Run:
    """One run on a new server, so with a cold cache."""
    setting, data = Setting(programs, folder, rows, [], None), folder / f"overload-{rows}/data"
    if not data.exists():
        note(f"generating {rows:,} trades")
        with limited(setting, data) as server:
            server.rows(f"INSERT INTO trades {trades(rows)}")
            server.until_quiet()
    with limited(setting, data) as server, server.connect(parallelism=CORES) as query:
        start = time.monotonic()
        answer = _rows(query(sql))
        seconds, peak = time.monotonic() - start, peak_mib(server)
        [job] = server.rows(LAST_JOB)
    return Run(answer, seconds, peak, job["longest_slice_seconds"] * 1000, job["spilled_bytes"] >> 20)


def _duckdb(folder: Path, rows: int, sql: str, memory: str) -> tuple[list[tuple[object, ...]], float]:
    """One run on a newly opened database file."""
    file = folder / f"overload-{rows}/trades.duckdb"
    if not file.exists():
        with duckdb.connect(file) as db:
            db.execute(f"CREATE TABLE trades AS {trades(rows)}")
    sql = sql.replace(
        "ASOF JOIN trades b MATCH_CONDITION (a.ts > b.ts) ON", "ASOF LEFT JOIN trades b ON a.ts > b.ts AND"
    )
    with duckdb.connect(file, config={"memory_limit": memory, "threads": CORES}) as db:
        db.execute("SET enable_progress_bar = false")
        start = time.monotonic()
        answer = db.execute(sql).fetchall()
        return answer, time.monotonic() - start


def beside_duckdb(setting: Setting) -> Iterator[Figure]:
    for case, sql in large(ROWS).items():
        run = _dorsal(setting.programs, setting.folder, ROWS, sql)
        right, seconds = _duckdb(setting.folder, ROWS, sql, f"{MEMORY_MIB}MiB")
        require(run.answer == right, f"{case} gave {run.answer[:3]} in place of {right[:3]}")
        yield Figure(
            case,
            f"{run}; {run.seconds / seconds:.1f} times DuckDB's {seconds:.2f} s",
            f"{MEMORY_MIB} MiB, and twice DuckDB's time",
            run.peak_mib <= MEMORY_MIB and run.seconds <= 2 * seconds,
        )


def tenfold(setting: Setting) -> Iterator[Figure]:
    """DuckDB only gives the right answers here, so it gets more memory."""
    for (case, sql), before in zip(large(10 * ROWS).items(), large(ROWS).values(), strict=True):
        once = _dorsal(setting.programs, setting.folder, ROWS, before)
        run = _dorsal(setting.programs, setting.folder, 10 * ROWS, sql)
        right, _ = _duckdb(setting.folder, 10 * ROWS, sql, "12GiB")
        require(run.answer == right, f"{case} gave {run.answer[:3]} in place of {right[:3]}")
        yield Figure(
            f"{case}, at ten times the rows",
            f"{run}; {run.seconds / once.seconds:.1f} times as long",
            f"{MEMORY_MIB} MiB, and 15 times as long",
            run.peak_mib <= MEMORY_MIB and run.seconds <= 15 * once.seconds,
        )
