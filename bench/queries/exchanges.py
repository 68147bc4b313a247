"""How a pool shares the work of an exchange, and what a lost coordinator costs, on the test cluster."""

from collections.abc import Iterator

from ..report import Figure
from .setting import Setting


def on_cluster(setting: Setting) -> Iterator[Figure]:
    found = setting.in_cluster("bench.queries.exchanges_cluster")
    for size, workers in found["joins"].items():
        seconds, sent = ([worker[at] for worker in workers] for at in (0, 1))
        share = max(seconds) / sum(seconds)
        measured = f"{sum(seconds):.2f} s of CPU, at most {max(seconds):.2f} s ({share:.0%}) on one; "
        measured += f"{sum(sent) / 1e6:.0f} MB between workers, at most {max(sent) / 1e6:.0f} MB for one"
        case = f"A join of two tables of 20 million rows on no partition key, with {size} workers"
        yield Figure(case, measured, "45%", share <= 0.45) if size == "3" else Figure(case, measured)
    lost = found["coordinator"]
    case = f"A {lost['usual']:.0f} s Job whose coordinator is killed at {lost['struck']:.0f} s"
    measured = f"{lost['taken_over']} subtasks taken over, of the {lost['finished']:.0f} that other workers "
    measured += f"had finished; it ended at {lost['ended']:.0f} s"
    yield Figure(case, measured, "All", lost["taken_over"] >= lost["finished"])
