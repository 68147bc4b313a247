"""Dorsal's times beside those of other engines."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..data import TICKS
from ..report import Figure, note
from ..server import Query
from . import duck, peers
from .answers import difference
from .chart import draw
from .setting import QUERIES, Setting, check, time_dorsal
from .timing import Times, compare, mean, print_table, quickest, ratios, time_peer

PEERS = {
    "ClickHouse": peers.clickhouse,
    "DataFusion": peers.datafusion,
    "Spark": peers.spark,
    "Polars": peers.polars,
}


@dataclass(frozen=True)
class Goal:
    """The most of DuckDB's time that some queries may take, together and each."""

    name: str
    mean: float
    worst: float

    def figures(self, ours: Times, right: Times) -> Iterator[Figure]:
        of = ratios(ours, right)
        yield Figure(
            f"{self.name}, of DuckDB's time", compare(ours, right), f"{self.mean}", mean(of) <= self.mean
        )
        worst = max(of, key=lambda name: of[name])
        yield Figure(
            "The worst of them", f"{of[worst]:.2f}, `{worst}`", f"{self.worst}", of[worst] <= self.worst
        )


def against_duckdb(
    ours: Times,
    queries: dict[str, str],
    tables: duck.Tables,
    others: Mapping[str, Callable[[], Query]],
    goal: Goal,
    chart: Path | None = None,
) -> Iterator[Figure]:
    """Check our answers, and compare our times with DuckDB's and then with each other engine's."""
    ways = duck.time_both_ways(tables, queries)
    right = quickest(ways)
    check(ours, right)
    engines = {"Dorsal": ours, "DuckDB": right}
    yield from goal.figures(ours, right)
    for name, start in others.items():
        note(f"  {name}")
        engines[name] = _right_only(time_peer(start, queries, may_fail=True), right)
        measured = f"Over the {len(engines[name])} that it answers alike, {compare(ours, engines[name])}"
        yield Figure(f"{goal.name}, of {name}'s time", measured)
    print_table(engines | ways)
    if chart:
        draw(engines, chart)


def ticks(setting: Setting) -> Iterator[Figure]:
    data = setting.ticks()
    with setting.serve(data) as server:
        ours = time_dorsal(server, QUERIES)
    others = {name: partial(start, data) for name, start in PEERS.items() if name in setting.peers}
    return against_duckdb(
        ours, QUERIES, duck.ticks(data), others, Goal("Tick queries", 0.25, 1.2), setting.chart
    )


def _right_only(times: Times, right: Times) -> Times:
    wrong = {name: how for name in times if (how := difference(times[name].rows, right[name].rows))}
    for name, how in wrong.items():
        note(f"    {name} is left out, as it gave {how}")
    return {name: timed for name, timed in times.items() if name not in wrong}


def others(setting: Setting) -> Iterator[Figure]:
    """More queries of the same kinds, to show that the gains are not those of the tick queries alone."""
    data, queries = (
        setting.ticks(),
        {path.stem: path.read_text() for path in sorted(TICKS.glob("more/*.sql"))},
    )
    with setting.serve(data) as server:
        ours = time_dorsal(server, queries)
    ways = duck.time_both_ways(duck.ticks(data), queries)
    right = quickest(ways)
    check(ours, right)
    print_table({"Dorsal": ours, "DuckDB": right} | ways)
    yield Figure(f"{len(ours)} other queries on the ticks, of DuckDB's time", compare(ours, right))
