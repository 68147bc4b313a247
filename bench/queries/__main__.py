"""Measure queries beside other engines, check every answer, and print the figures as one table.

All cases together take about an hour on two cores, and need 20 GiB and a machine that
does nothing else. Spark needs Java, and the cases traffic and exchanges need root. The exit status is 1 if a
figure misses its target or a case cannot be measured.
"""

import argparse
from pathlib import Path

from ..report import finish, measure
from ..server import CORES, ROOT, build
from . import exchanges, scale, shapes, speed, tpch, traffic
from .setting import Setting

CASES = {
    "ticks": speed.ticks,
    "others": speed.others,
    "asof": scale.as_of,
    "tsbs": shapes.tsbs,
    "h2o": shapes.h2o,
    "tpch": tpch.speed,
    "tpch10": tpch.large,
    "clients": scale.clients,
    "growth": scale.growth,
    "partitions": scale.partitions,
    "traffic": traffic.between_workers,
    "exchanges": exchanges.on_cluster,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="bench/run queries", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"[default: all of {', '.join(CASES)}]")
    add("--programs", type=Path, metavar="DIR", help="a folder named release [default: build one]")
    add("--work", type=Path, metavar="DIR", help="keeps the data between runs [default: target/bench]")
    add("--trades", type=int, default=20_000_000, metavar="N", help="[default: %(default)s]")
    beside = "beside DuckDB; with no name, only DuckDB runs [default: all]"
    add("--peers", nargs="*", choices=speed.PEERS, default=[*speed.PEERS], help=beside)
    add("--chart", type=Path, metavar="FILE", help="draw the tick queries' times, such as docs/ticks.svg")
    args = parser.parse_args()
    if unknown := [case for case in args.cases if case not in CASES]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(CASES)}")
    if args.trades < 100_000:
        parser.error("--trades must be at least 100000")
    programs, folder = (args.programs or build()).resolve(), (args.work or ROOT / "target/bench").resolve()
    setting = Setting(programs, folder, args.trades, args.peers, args.chart)
    figures = measure({case: CASES[case] for case in args.cases or CASES}, setting)
    finish(f"{args.trades:,} trades, {CORES} cores", figures)


if __name__ == "__main__":
    main()
