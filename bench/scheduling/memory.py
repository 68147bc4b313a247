"""Queries that need ten times the server's memory, beside small ones."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
from adbc_driver_manager import Error

from ..report import Figure, note
from .setting import Bench
from .workload import LOOKUP, check, right_answer

ID_DIGITS = 12


def _queries(bench: Bench) -> dict[str, str]:
    """Both must hold a distinct key for each trade, and the keys alone are ten times the memory.

    Trade ids count from 1, so both give the number of trades.
    """
    trades = bench.ticks.trades
    padding = max(0, math.ceil(10 * bench.memory_bytes / trades) - ID_DIGITS)
    key = f"lpad(CAST(trade_id AS VARCHAR), {ID_DIGITS}, '0') || repeat('x', {padding})"
    keyed = f"WITH keyed AS (SELECT trade_id, {key} AS k FROM trades)"
    return {
        "sort": f"""{keyed} SELECT count(*) FROM (
            SELECT trade_id, CAST(row_number() OVER (ORDER BY k DESC) AS BIGINT) AS place FROM keyed
        ) WHERE trade_id + place = {trades + 1}""",
        "hash join": f"{keyed} SELECT count(*) FROM keyed a JOIN keyed b ON a.k = b.k",
    }


def outgrown(bench: Bench) -> Iterator[Figure]:
    right, mib = right_answer(bench.ticks, LOOKUP), bench.memory_bytes >> 20
    for kind, sql in _queries(bench).items():
        with (
            bench.serve(f"--memory={mib}MiB") as server,
            server.connect() as large,
            server.connect() as small,
            ThreadPoolExecutor(1) as thread,
        ):
            started, lookups, errors = time.monotonic(), 0, 0
            running = thread.submit(large, sql)
            while not running.done():
                lookups += 1
                try:
                    check(small(LOOKUP), right)
                except (Error, pa.ArrowException, OSError) as error:
                    note(f"  a lookup failed: {error}")
                    errors += 1
                time.sleep(0.02)
            seconds = time.monotonic() - started
            check(small(LOOKUP), right)
            peak = server.memory_bytes("VmHWM")

        check(running.result(), pa.table({"n": [bench.ticks.trades]}))
        yield Figure(
            f"A {kind} of {10 * mib:,} MiB with `--memory {mib}MiB`",
            f"{seconds:.1f} s, with a peak of {peak >> 20} MiB; {errors} of {lookups} lookups failed",
            f"right, within {mib} MiB",
            errors == 0 and peak <= bench.memory_bytes,
        )
