"""What time slices cost, and how long the longest ones are."""

import os
import shutil
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pyarrow as pa

from ..data import DAYS
from ..report import Figure
from ..server import CORES, Query, Server
from .setting import Bench
from .workload import BUSY, check, right_answer

ENDLESS_QUANTUM = "--quantum-ms=3600000"
FEWEST_PAIRS = 6

ONE_DAY = "(SELECT * FROM trades WHERE trade_date = DATE '2024-02-29')"
SCAN = """SELECT max(ts) AS a, max(symbol) AS b, max(exchange) AS c, sum(price * size) AS d,
    sum(trade_id) AS e, max(condition) AS f FROM trades WHERE size % 7 <> 0"""


def _timed(clients: list[Query], right: pa.Table) -> float:
    """Return how long it takes until each client has run the busy query once."""
    with ThreadPoolExecutor(len(clients)) as threads:
        started = time.perf_counter()
        answers = list(threads.map(lambda query: query(BUSY), clients))
        seconds = time.perf_counter() - started
    for answer in answers:
        check(answer, right)
    return seconds


def _compare(servers: tuple[Server, Server], at_once: int, right: pa.Table, seconds: float) -> Figure:
    """Run on each server in turn, swapping which goes first, so that drift falls on both alike."""
    with ExitStack() as stack:
        clients = [
            [stack.enter_context(server.connect(parallelism=CORES)) for _ in range(at_once)]
            for server in servers
        ]
        for side in clients:
            _timed(side, right)
        times: list[list[float]] = [[], []]
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline or len(times[0]) < FEWEST_PAIRS:
            for at in (0, 1, 1, 0):
                times[at].append(_timed(clients[at], right))
    costs = [sliced / endless - 1 for sliced, endless in zip(*times, strict=True)]
    low, median, high = statistics.quantiles(costs, n=4)
    measured = f"{median:+.1%} on {statistics.median(times[1]) * 1000:.0f} ms"
    measured += f" (quartiles {low:+.1%} and {high:+.1%}, {len(costs)} pairs)"
    case = "one query" if at_once == 1 else f"{at_once} queries at once"
    return Figure(f"Cost of slicing, {case}", measured, "under 5%", median < 0.05)


def cost(bench: Bench) -> Iterator[Figure]:
    right = right_answer(bench.ticks, BUSY)
    with bench.scratch() as scratch:
        # A folder has one server at a time. The copy must be on disk before anything is timed.
        copy = shutil.copytree(bench.data, scratch / "data")
        os.sync()
        with bench.serve() as sliced, bench.serve(ENDLESS_QUANTUM, data=copy) as endless:
            for at_once in (1, 4):
                yield _compare((sliced, endless), at_once, right, bench.seconds)


def _longest_slice(server: Server, case: str) -> Figure:
    """Of the job that ended last."""
    [job] = server.rows(
        "SELECT longest_slice_seconds, cpu_seconds FROM system.jobs "
        "WHERE state = 'Succeeded' ORDER BY start_time DESC LIMIT 1"
    )
    measured = f"{job['longest_slice_seconds'] * 1000:.1f} ms, in {job['cpu_seconds']:.1f} CPU s"
    return Figure(f"Longest slice of {case}", measured, "25 ms", job["longest_slice_seconds"] <= 0.025)


def _drop_from_page_cache(bench: Bench) -> None:
    for segment in bench.data.rglob("*.parquet"):
        with segment.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def longest(bench: Bench) -> Iterator[Figure]:
    rows = bench.ticks.trades // DAYS
    queries = {
        f"a scan of {bench.ticks.trades:,} rows from disk": SCAN,
        f"a join of {rows:,} rows with as many": f"""SELECT count(*) AS n, sum(a.price - b.price) AS moved
            FROM {ONE_DAY} a JOIN {ONE_DAY} b ON a.trade_id = b.trade_id + 1""",
        f"a sort of {rows:,} rows": f"""SELECT trade_id, symbol, price
            FROM {ONE_DAY} t ORDER BY price, trade_id OFFSET {rows - 10}""",
        f"a GROUP BY with {rows:,} groups": f"""SELECT count(*) AS n, sum(volume) AS volume
            FROM (SELECT ts, sum(size) AS volume FROM {ONE_DAY} t GROUP BY ts) g""",
        f"a window over {rows:,} rows": f"""SELECT sum(abs(price - earlier)) AS moved FROM (
            SELECT price, lag(price) OVER (PARTITION BY symbol ORDER BY ts) AS earlier FROM {ONE_DAY} t) w""",
    }
    answers = {case: right_answer(bench.ticks, sql) for case, sql in queries.items()}
    _drop_from_page_cache(bench)
    with bench.serve() as server, server.connect() as query:
        for case, sql in queries.items():
            check(query(sql), answers[case])
            yield _longest_slice(server, case)

    loaded = right_answer(bench.ticks, BUSY.replace("trades", f"{ONE_DAY} t"))
    with bench.scratch() as empty, bench.serve(data=empty) as server, server.connect() as query:
        server.run("load", "trades", bench.ticks.files()[0])
        figure = _longest_slice(server, f"a load of {rows:,} rows")
        check(query(BUSY), loaded)
        yield figure
