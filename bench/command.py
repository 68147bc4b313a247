"""The command line that suites share whose cases need only a Setting."""

import argparse
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NoReturn

from .queries.setting import Setting
from .report import Figure, finish, measure
from .server import CORES, ROOT, build


def run(
    suite: str, description: str | None, cases: Mapping[str, Callable[[Setting], Iterable[Figure]]]
) -> NoReturn:
    parser = argparse.ArgumentParser(
        prog=f"bench/run {suite}", description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"[default: all of {', '.join(cases)}]")
    add("--programs", type=Path, metavar="DIR", help="a folder named release [default: build one]")
    add("--work", type=Path, metavar="DIR", help="keeps the data between runs [default: target/bench]")
    args = parser.parse_args()
    if unknown := [case for case in args.cases if case not in cases]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(cases)}")
    programs, folder = (args.programs or build()).resolve(), (args.work or ROOT / "target/bench").resolve()
    setting = Setting(programs, folder, 20_000_000, [], None)
    finish(f"{CORES} cores", measure({case: cases[case] for case in args.cases or cases}, setting))
