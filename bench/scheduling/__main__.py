"""Measure how one `dorsal serve` shares threads and memory, and print the figures as one table.

All cases together take about five minutes on two cores, and need a machine that does nothing
else. The exit status is 1 if a figure misses its target or a case cannot be measured.
"""

import argparse
import os
from pathlib import Path

from ..data import DAYS, Ticks
from ..report import finish, measure, note
from ..server import CORES, ROOT, build
from . import lookups, memory, shares, slices
from .setting import Bench

CASES = {
    "shares": shares.priorities,
    "lookup": lookups.dorsal,
    "lookup-duckdb": lookups.duckdb,
    "lookup-datafusion": lookups.datafusion,
    "parallelism": shares.parallelism,
    "slicing": slices.cost,
    "memory": memory.outgrown,
    "slices": slices.longest,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="bench/run scheduling", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"[default: all of {', '.join(CASES)}]")
    add("--dorsal", type=Path, metavar="PATH", help="the program to measure [default: build a release]")
    add("--work", type=Path, metavar="DIR", help="keeps the data between runs [default: target/bench]")
    add("--trades", type=int, default=20_000_000, metavar="N", help="[default: %(default)s]")
    add("--seconds", type=float, default=10, metavar="S", help="of each measurement [default: %(default)s]")
    add("--memory-mib", type=int, default=256, metavar="N", help="for case memory [default: %(default)s]")
    args = parser.parse_args()
    if unknown := [case for case in args.cases if case not in CASES]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(CASES)}")
    if args.trades < 1000 * DAYS or args.seconds <= 0 or args.memory_mib <= 0:
        parser.error(f"--trades must be at least {1000 * DAYS}, and --seconds and --memory-mib above 0")
    if args.dorsal and not args.dorsal.is_file():
        parser.error(f"--dorsal: {args.dorsal} is not a file")

    note(f"the load average is {os.getloadavg()[0]:.1f}")
    folder = (args.work or ROOT / "target/bench").resolve() / f"{args.trades}-trades"
    ticks = Ticks(folder / "ticks", args.trades)
    bench = Bench(
        (args.dorsal or build() / "dorsal").resolve(), folder, ticks, args.seconds, args.memory_mib << 20
    )
    ticks.generate()
    with bench.serve() as server:
        ticks.load(server)

    figures = measure({case: CASES[case] for case in args.cases or CASES}, bench)
    finish(f"{args.trades:,} trades, {CORES} cores", figures)


if __name__ == "__main__":
    main()
