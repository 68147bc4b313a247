"""Times queries, warm, and compares engines by their times."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

from ..report import note
from ..server import Query
from .answers import Row, comparable

# ClickBench adds this to both sides of a ratio, so that the quickest queries do not decide it.
ALLOWANCE_SECONDS = 0.010
MOST_RUNS = 5
ENOUGH_SECONDS = 2


@dataclass(frozen=True)
class Timed:
    seconds: float
    rows: list[Row]


Times = dict[str, Timed]


def time_all(query: Query, queries: dict[str, str], may_fail: bool = False) -> Times:
    """The least of up to five runs after a first, which is not timed."""
    times = {}
    for name, sql in queries.items():
        try:
            query(sql)
            runs: list[float] = []
            while len(runs) < MOST_RUNS and sum(runs) < ENOUGH_SECONDS:
                started = time.perf_counter()
                answer = query(sql)
                runs.append(time.perf_counter() - started)
            times[name] = Timed(min(runs), comparable(answer, sql))
            note(f"    {name}: {min(runs) * 1000:.1f} ms")
        except Exception as error:
            if not may_fail:
                raise
            note(f"    {name} failed: {str(error)[:200]}")
    return times


def _time_peer(start: Callable[[], Query], queries: dict[str, str], may_fail: bool) -> Times:
    return time_all(start(), queries, may_fail)


def time_peer(start: Callable[[], Query], queries: dict[str, str], may_fail: bool = False) -> Times:
    """In a process of its own, which gives back all its memory before the next engine starts."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_time_peer, start, queries, may_fail).result()


def quickest(ways: dict[str, Times]) -> Times:
    """For each query, the way that took least time."""
    names = next(iter(ways.values()))
    return {name: min((way[name] for way in ways.values()), key=lambda one: one.seconds) for name in names}


def ratios(ours: Times, theirs: Times) -> dict[str, float]:
    return {
        name: (ours[name].seconds + ALLOWANCE_SECONDS) / (timed.seconds + ALLOWANCE_SECONDS)
        for name, timed in theirs.items()
    }


def mean(of: dict[str, float]) -> float:
    return statistics.geometric_mean(of.values())


def total(times: Times) -> float:
    return sum(timed.seconds for timed in times.values())


def compare(ours: Times, theirs: Times) -> str:
    """The geometric mean, the plain totals and our losses, over the queries that the other engine has."""
    of, our_total = ratios(ours, theirs), total({name: ours[name] for name in theirs})
    totals = (
        f"{our_total:.2f} s against {total(theirs):.2f} s in all, which is {our_total / total(theirs):.2f}"
    )
    lost = ", ".join(f"`{name}` ({ratio:.2f})" for name, ratio in of.items() if ratio > 1)
    return f"{mean(of):.2f}; {totals}" + (f"; slower on {lost}" if lost else "")


def print_table(engines: dict[str, Times]) -> None:
    """Print milliseconds as Markdown. The first engine has all the queries."""
    print(f"\n| Query | {' | '.join(engines)} |\n|---|{'--:|' * len(engines)}")
    names = next(iter(engines.values()))
    for name in names:
        cells = (f"{times[name].seconds * 1000:,.0f}" if name in times else "" for times in engines.values())
        print(f"| `{name}` | {' | '.join(cells)} |")
    cells = (f"{total(times) * 1000:,.0f}" if len(times) == len(names) else "" for times in engines.values())
    print(f"| Total | {' | '.join(cells)} |", flush=True)
