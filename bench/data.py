"""The generated trades and quotes."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .report import note, require
from .server import ROOT, Server

TICKS = ROOT / "bench/ticks"
DAYS, SYMBOLS = 5, 500


@dataclass(frozen=True)
class Ticks:
    folder: Path
    trades: int

    def generate(self) -> None:
        """Make the files unless they are there. They get their folder's name only once all are whole."""
        if self.folder.exists():
            return
        note(f"generating {self.trades:,} trades")
        partial = self.folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        sizes = [f"--trades={self.trades}", f"--days={DAYS}", f"--symbols={SYMBOLS}"]
        subprocess.run([sys.executable, str(TICKS / "ticks.py"), str(partial), *sizes], check=True)
        partial.rename(self.folder)

    def files(self, table: str = "trades") -> list[str]:
        """Return a file for each day, in order."""
        return sorted(map(str, self.folder.glob(f"{table}/*.parquet")))

    def load(self, server: Server, table: str = "trades") -> None:
        """Load the table unless an earlier run did. A load commits all its rows or none."""
        if server.rows(f"SELECT count(*) AS n FROM {table}") == [{"n": 0}]:
            note(f"loading the {table}")
            server.run("load", table, *self.files(table))
        loaded = server.rows("SELECT count(*) AS n FROM trades")
        require(loaded == [{"n": self.trades}], f"the data beside {self.folder} has other rows; remove it")
