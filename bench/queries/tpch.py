"""TPC-H: its times beside DuckDB's, and ten times the data in little memory."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..report import Figure, note, require
from ..server import ROOT, Server, serve
from . import duck
from .answers import difference_from_published
from .setting import Setting, check, time_dorsal
from .speed import Goal
from .timing import Times, print_table, quickest, total

MANIFESTS = ROOT / "bench/tpch/tables.yaml"
TABLES = ["region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem"]


def _generate(setting: Setting, scale: int) -> tuple[Path, dict[str, str]]:
    folder = setting.folder / f"tpch-{scale}"
    if not (folder / "q22.answer").exists():
        subprocess.run([setting.programs / "dorsal-tpch", folder, f"--scale-factor={scale}"], check=True)
    queries = {path.stem: path.read_text() for path in sorted(folder.glob("q*.sql"))}
    # The specification divides this query's fraction by the scale factor.
    return folder, queries | {"q11": queries["q11"].replace("0.0001", f"{0.0001 / scale:.6f}")}


@contextmanager
def _serving(setting: Setting, folder: Path, *flags: str) -> Iterator[Server]:
    setup = setting.programs / "dorsal", folder / "data", MANIFESTS.read_text()
    with serve(*setup) as server:
        empty = [table for table in TABLES if server.rows(f"SELECT count(*) AS n FROM {table}") == [{"n": 0}]]
        for table in empty:
            note(f"loading {table}")
            server.run("load", table, str(folder / f"{table}.csv"))
        if empty:
            server.until_quiet()
    with serve(*setup, *flags) as server:
        yield server


def _check_published(times: Times, folder: Path) -> None:
    for name, timed in times.items():
        wrong = difference_from_published(timed.rows, folder / f"{name}.answer")
        require(wrong is None, f"{name} gave {wrong}")


def speed(setting: Setting) -> Iterator[Figure]:
    folder, queries = _generate(setting, 1)
    with _serving(setting, folder) as server:
        ours = time_dorsal(server, queries)
    ways = duck.time_both_ways(duck.tpch(folder, MANIFESTS), queries)
    theirs = quickest(ways)
    for times in (ours, theirs):
        _check_published(times, folder)
    print_table({"Dorsal": ours, "DuckDB": theirs} | ways)
    return Goal("TPC-H at scale factor 1", 1.0, 2).figures(ours, theirs)


def large(setting: Setting) -> Iterator[Figure]:
    """Both scales have 2 GiB. The larger has no published answers, so DuckDB gives them."""
    times = []
    for scale in (1, 10):
        folder, queries = _generate(setting, scale)
        with _serving(setting, folder, "--memory=2GiB") as server:
            times.append(time_dorsal(server, queries))
            peak = server.memory_bytes("VmHWM") >> 20
    check(times[1], duck.from_file(duck.tpch(folder, MANIFESTS), queries))
    print_table({"Scale factor 1": times[0], "Scale factor 10": times[1]})
    small, big = map(total, times)
    measured = f"All right; {big / small:.1f} times as long: {big:.1f} s against {small:.2f} s; "
    measured += f"a peak of {peak} MiB"
    yield Figure("TPC-H at scale factor 10 with 2 GiB, against factor 1", measured, "12", big <= 12 * small)
