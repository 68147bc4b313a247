"""Measure loads, check every answer, and print the figures as one table.

All cases together take about ten minutes on two cores, and need a machine that does nothing else.
The case appends needs root. The exit status is 1 if a figure misses its target or a case cannot be
measured.
"""

import argparse
from pathlib import Path

from ..queries.setting import Setting
from ..report import finish, measure
from ..server import CORES, ROOT, build
from . import bulk, small

CASES = {"bulk": bulk.speed, "memory": bulk.memory, "compaction": small.compaction, "appends": small.appends}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="bench/run loading", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"[default: all of {', '.join(CASES)}]")
    add("--programs", type=Path, metavar="DIR", help="a folder named release [default: build one]")
    add("--work", type=Path, metavar="DIR", help="keeps the data between runs [default: target/bench]")
    args = parser.parse_args()
    if unknown := [case for case in args.cases if case not in CASES]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(CASES)}")
    programs, folder = (args.programs or build()).resolve(), (args.work or ROOT / "target/bench").resolve()
    setting = Setting(programs, folder, 20_000_000, [], None)
    finish(f"{CORES} cores", measure({case: CASES[case] for case in args.cases or CASES}, setting))


if __name__ == "__main__":
    main()
