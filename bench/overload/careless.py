"""Lookups beside statements that used to take every thread or all memory, and very wide rows."""

import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
from adbc_driver_manager import Error

from ..queries.setting import Setting
from ..report import Figure, require
from ..scheduling.lookups import percentile
from ..server import Query, Server, until
from .setting import MEMORY_MIB, limited, peak_mib
from .statements import CARELESS, FILL_T, FOUND, LOOKUP, WIDE

SECONDS = 3
COPIES = 2
OTHERS = "SELECT id FROM system.jobs WHERE state = 'Running' AND kind = 'Query' AND NOT is_self"


def _value(query: Query, sql: str) -> int | None:
    """None if the statement fails for lack of memory."""
    try:
        return int(query(sql)[0][0].as_py())
    except (Error, pa.ArrowException, OSError) as error:
        if "memory" in str(error):
            return None
        raise


def _repeat(server: Server, sql: str, stop: threading.Event) -> None:
    with server.connect(priority=0) as query:
        while not stop.is_set():
            try:
                _value(query, sql)
            except (Error, pa.ArrowException, OSError) as error:
                require("cancelled" in str(error), str(error))


def _p99_ms(query: Query) -> float:
    times, end = [], time.monotonic() + SECONDS
    while time.monotonic() < end:
        time.sleep(0.007)
        start = time.perf_counter()
        found = query(LOOKUP)
        times.append((time.perf_counter() - start) * 1000)
        require([tuple(row.values()) for row in found.to_pylist()] == FOUND, "the lookup gave a wrong answer")
    return percentile(times, 99)


def _cancel_all(server: Server, query: Query) -> float:
    """Return the seconds until the server's threads are at rest and its jobs hold no memory."""
    start = time.monotonic()
    for job in query(OTHERS)["id"].to_pylist():
        # It may have ended meanwhile.
        server.start("cancel", job).communicate()

    def is_at_rest() -> bool:
        before = server.cpu_seconds()
        time.sleep(0.05)
        is_idle = server.cpu_seconds() - before < 0.015
        return is_idle and query("SELECT job_bytes FROM system.workers")[0][0].as_py() == 0

    until("the cancelled statements to stop", is_at_rest)
    return time.monotonic() - start


def lookups(setting: Setting) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as data:
        with limited(setting, Path(data)) as server:
            server.rows(FILL_T)
        for case, (sql, right) in CARELESS.items():
            with limited(setting, Path(data)) as server, server.connect(priority=9) as query:
                start = time.monotonic()
                require(_value(query, sql) == right, f"{case} gave a wrong answer")
                seconds, stop = time.monotonic() - start, threading.Event()
                with ThreadPoolExecutor(COPIES) as threads:
                    copies = [threads.submit(_repeat, server, sql, stop) for _ in range(COPIES)]
                    try:
                        p99 = _p99_ms(query)
                    finally:
                        stop.set()
                        cancel = _cancel_all(server, query)
                for copy in copies:
                    copy.result()
                peak = peak_mib(server)
            yield Figure(
                case,
                f"{seconds:.2f} s alone; a lookup's p99 {p99:.0f} ms; cancelled in {cancel:.2f} s; "
                f"peak {peak} MiB",
                f"100 ms, 1 s and {MEMORY_MIB} MiB",
                p99 < 100 and cancel < 1 and peak <= MEMORY_MIB,
            )


def wide(setting: Setting) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as data:
        for case, (sql, right) in WIDE.items():
            with limited(setting, Path(data)) as server, server.connect() as query:
                start = time.monotonic()
                require(query(sql)[0][0].as_py() == right, f"{case} gave a wrong answer")
                seconds, peak = time.monotonic() - start, peak_mib(server)
            yield Figure(case, f"{seconds:.2f} s; peak {peak} MiB", f"{MEMORY_MIB} MiB", peak <= MEMORY_MIB)
