"""The latency of a point lookup on a warm connection, idle and beside 20 busy jobs."""

import math
import multiprocessing
import os
import random
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pyarrow as pa

from ..data import Ticks
from ..report import Figure, require
from ..server import Connect, Query, Server, until
from . import peers
from .setting import Bench, busy_job, until_working, warm, working
from .workload import BUSY, BUSY_SCRIPT, LOOKUP, check, right_answer

BUSY_JOBS = 20
# Below this many, the 95th percentile is just the slowest.
ENOUGH_LOOKUPS = 20


def percentile(samples: list[float], percent: int) -> float:
    """By nearest rank."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


@dataclass(frozen=True)
class Latency:
    lookups_ms: list[float]
    gil_ms: list[float]

    @property
    def p95(self) -> float:
        return percentile(self.lookups_ms, 95)

    def __str__(self) -> str:
        median, gil = percentile(self.lookups_ms, 50), percentile(self.gil_ms, 95)
        return f"{self.p95:.1f} ms (median {median:.1f}, GIL {gil:.2f}, n = {len(self.lookups_ms)})"


def look_up(query: Query, right: pa.Table, seconds: float) -> Latency:
    """Look up for `seconds`, or for up to twice that if there are too few lookups by then."""
    latency, pauses, started = Latency([], []), random.Random(0), time.monotonic()
    while time.monotonic() - started < seconds * (2 if len(latency.lookups_ms) < ENOUGH_LOOKUPS else 1):
        # Without a pause each lookup would come at the same point of a time slice.
        time.sleep(pauses.uniform(0.01, 0.03))
        asked = time.perf_counter()
        got = query(LOOKUP)
        answered = time.perf_counter()
        # This call lets go of the GIL and never sleeps, so it shows what getting the GIL back costs.
        os.access("/", os.F_OK)
        latency.gil_ms.append((time.perf_counter() - answered) * 1000)
        latency.lookups_ms.append((answered - asked) * 1000)
        check(got, right)
    return latency


def look_up_idle(query: Query, right: pa.Table, seconds: float) -> Latency:
    check(query(LOOKUP), right)
    return look_up(query, right, seconds / 3)


@contextmanager
def _looping_clients(connect: Connect, right: pa.Table) -> Iterator[None]:
    """Threads that repeat the busy query. They hold the GIL only between queries, and check later."""
    stop, connected = threading.Event(), threading.Semaphore(0)

    def loop() -> list[pa.Table]:
        answers = []
        with ExitStack() as stack:
            try:
                query = stack.enter_context(connect())
            finally:
                connected.release()
            while not stop.is_set():
                answers.append(query(BUSY))
        return answers

    with ThreadPoolExecutor(BUSY_JOBS) as threads:
        clients = [threads.submit(loop) for _ in range(BUSY_JOBS)]
        try:
            for _ in clients:
                connected.acquire()
            time.sleep(1)
            yield
        finally:
            stop.set()
    for client in clients:
        for answer in client.result():
            check(answer, right)


@contextmanager
def _long_queries(server: Server) -> Iterator[None]:
    with ExitStack() as clients:
        for _ in range(BUSY_JOBS):
            client = clients.enter_context(server.start("sql", stdin=subprocess.PIPE))
            clients.callback(client.kill)
            assert client.stdin
            client.stdin.write(BUSY_SCRIPT.encode())
            client.stdin.close()
        yield
    until_working(server, 0)


def _beside_jobs(server: Server, query: Query, right: pa.Table, seconds: float) -> Latency:
    """Measure once every job is past the first 250 ms of CPU, in which a query is favoured."""

    def settled() -> bool:
        return sum(used > 0.25 for used in working(server).values()) == BUSY_JOBS

    until(f"{BUSY_JOBS} busy jobs", settled)
    check(query(LOOKUP), right)
    latency = look_up(query, right, seconds)
    require(settled(), "a busy job ended during the measurement")
    return latency


def dorsal(bench: Bench) -> Iterator[Figure]:
    right, busy_answer = right_answer(bench.ticks, LOOKUP), right_answer(bench.ticks, BUSY)
    names = [f"busy-{number}" for number in range(BUSY_JOBS)]
    with bench.serve(jobs=[busy_job(name, 4, 2) for name in names]) as server, server.connect() as query:
        warm(server, busy_answer)
        beside = _beside_jobs(server, query, right, bench.seconds)
        server.run("cancel", *names)
        until_working(server, 0)

        idle = look_up_idle(query, right, bench.seconds)
        yield Figure("p95 of the lookup in Dorsal, idle", str(idle))
        most = idle.p95 + 15
        target = f"at most {most:.1f} ms: idle, plus 15"
        yield Figure(f"Beside {BUSY_JOBS} busy Jobs at priority 4", str(beside), target, beside.p95 <= most)

        with _long_queries(server):
            beside = _beside_jobs(server, query, right, bench.seconds)
        yield Figure(f"Beside {BUSY_JOBS} long queries at priority 4", str(beside))
        with _looping_clients(server.connect, busy_answer):
            beside = look_up(query, right, bench.seconds)
        case = f"Beside {BUSY_JOBS} clients that repeat the busy query"
        yield Figure(case, str(beside), target, beside.p95 <= most)


Open = Callable[[Ticks], tuple[str, Connect]]


def _peer(bench: Bench, open_peer: Open) -> list[Figure]:
    right, busy_answer = right_answer(bench.ticks, LOOKUP), right_answer(bench.ticks, BUSY)
    name, connect = open_peer(bench.ticks)
    with connect() as query:
        idle = look_up_idle(query, right, bench.seconds)
        with _looping_clients(connect, busy_answer):
            beside = look_up(query, right, bench.seconds)
    return [
        Figure(f"p95 of the lookup in {name}, idle", str(idle)),
        Figure(f"Beside {BUSY_JOBS} clients that repeat the busy query", str(beside)),
    ]


def _in_own_process(bench: Bench, open_peer: Open) -> Iterator[Figure]:
    """A peer's threads and memory must be gone before the next case."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield from process.submit(_peer, bench, open_peer).result()


def duckdb(bench: Bench) -> Iterator[Figure]:
    return _in_own_process(bench, peers.open_duckdb)


def datafusion(bench: Bench) -> Iterator[Figure]:
    return _in_own_process(bench, peers.open_datafusion)
