"""How much CPU busy Jobs get, by their priority and by their parallelism."""

import time
from collections.abc import Iterator

from ..report import Figure, require
from ..server import CORES
from .setting import Bench, busy_job, until_working, warm, working
from .workload import BUSY, right_answer

WEIGHTS = {9: 10, 4: 5, 0: 1}


def _shares(case: str, used: list[float]) -> Figure:
    """Scale the shares to add up as the weights do, so that no one job's error is the yardstick."""
    shares = [seconds / sum(used) * sum(WEIGHTS.values()) for seconds in used]
    error = max(abs(share / weight - 1) for share, weight in zip(shares, WEIGHTS.values(), strict=True))
    measured = " : ".join(f"{share:.2f}" for share in shares)
    measured += f" of {sum(used):.1f} CPU s, at most {error:.1%} off"
    return Figure(case, measured, "within 15% of 10 : 5 : 1", error <= 0.15)


def priorities(bench: Bench) -> Iterator[Figure]:
    right = right_answer(bench.ticks, BUSY)
    jobs = {f"priority-{priority}": priority for priority in WEIGHTS}
    with bench.serve(jobs=[busy_job(name, priority, CORES) for name, priority in jobs.items()]) as server:
        until_working(server, len(jobs))
        warm(server, right)
        before = working(server)
        time.sleep(bench.seconds)
        after = working(server)
    require(after.keys() == jobs.keys(), "a Job ended during the measurement")
    yield _shares("CPU shares of Jobs at 9, 4 and 0, since their start", [after[job] for job in jobs])
    yield _shares("The same, once the cache is full", [after[job] - before[job] for job in jobs])


def _cores(bench: Bench, threads: int, seconds: float) -> float:
    right = right_answer(bench.ticks, BUSY)
    with bench.serve(jobs=[busy_job("alone", 4, threads)]) as server:
        until_working(server, 1)
        warm(server, right)
        started, before = time.monotonic(), server.cpu_seconds()
        time.sleep(seconds)
        cores = (server.cpu_seconds() - before) / (time.monotonic() - started)
        require("alone" in working(server), "the Job ended during the measurement")
    return cores


def parallelism(bench: Bench) -> Iterator[Figure]:
    one = _cores(bench, 1, bench.seconds)
    yield Figure(
        "The server's cores, for a Job with parallelism 1", f"{one:.2f}", "at most 1.15", one <= 1.15
    )
    # The first figure means something only if the Job could have used more.
    every = _cores(bench, CORES, bench.seconds / 3)
    yield Figure(f"The same with parallelism {CORES}", f"{every:.2f}", "above 1.15", every > 1.15)
