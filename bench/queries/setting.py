"""What every case starts from."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data import TICKS, Ticks
from ..report import require
from ..server import CORES, ROOT, Server, serve
from .answers import difference
from .timing import Times, time_all

QUERIES = {path.stem: path.read_text() for path in sorted(TICKS.glob("queries/*.sql"))}
VWAP = QUERIES["vwap_by_symbol"]


@dataclass(frozen=True)
class Setting:
    programs: Path
    folder: Path
    trades: int
    peers: list[str]
    chart: Path | None

    def ticks(self, share: int = 1) -> Ticks:
        """With that many times fewer trades."""
        ticks = Ticks(self.folder / f"{self.trades // share}-trades/ticks", self.trades // share)
        ticks.generate()
        return ticks

    def in_cluster(self, module: str, *arguments: str) -> Any:
        """Run the module in a new test cluster, and return the JSON on its last line."""
        command = [str(ROOT / "scripts/cluster-test"), "--release", "--bench", module, *arguments]
        env = os.environ | {"CARGO": "true", "CARGO_TARGET_DIR": str(self.programs.parent)}
        return json.loads(subprocess.check_output(command, env=env).splitlines()[-1])

    @contextmanager
    def serve(self, ticks: Ticks, *flags: str) -> Iterator[Server]:
        """Give a server that has the ticks and has done nothing else."""
        setup = self.programs / "dorsal", ticks.folder.with_name("data"), (TICKS / "tables.yaml").read_text()
        is_new = not setup[1].exists()
        with serve(*setup) as server:
            for table in ("trades", "quotes", "symbols"):
                ticks.load(server, table)
            if is_new:
                server.until_quiet()
        with serve(*setup, *flags) as server:
            yield server


def time_dorsal(server: Server, queries: dict[str, str]) -> Times:
    with server.connect(parallelism=CORES) as query:
        return time_all(query, queries)


def check(got: Times, right: Times) -> None:
    for name, timed in got.items():
        wrong = difference(timed.rows, right[name].rows)
        require(wrong is None, f"{name} gave {wrong}")
