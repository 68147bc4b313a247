"""Measure how soon a new table is there and what many tables cost, and print the figures as one table.

The cases take about five minutes on two cores, and need root and a machine that does nothing else.
The exit status is 1 if a figure misses its target or a case cannot be measured.
"""

from collections.abc import Iterator

from ..command import run
from ..queries.setting import Setting
from ..report import Figure


def cluster(setting: Setting) -> Iterator[Figure]:
    found = setting.in_cluster("bench.tables.cluster")
    median, worst = found["create"]
    measured = f"a median of {median:.0f} ms, and {worst:.0f} ms at worst"
    yield Figure("A small `CREATE TABLE … AS`", measured, "1 s", worst <= 1000)
    for what, (one, many) in found["statements"].items():
        measured = f"{many / one:.2f}: {many:.1f} ms against {one:.1f} ms"
        yield Figure(f"{what} among 5,000 tables, of the time with one", measured, "1.2", many <= 1.2 * one)


if __name__ == "__main__":
    run("tables", __doc__, {"cluster": cluster})
