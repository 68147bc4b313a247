"""Generated tables, in the order in which every engine is given them, and the queries on them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..report import note


@dataclass(frozen=True)
class Table:
    make: Callable[[], pa.Table]
    # What follows the columns in Dorsal's CREATE TABLE.
    options: str
    # The rows come sorted by these columns.
    order: str


@dataclass(frozen=True)
class Workload:
    name: str
    tables: dict[str, Table]

    def queries(self) -> dict[str, str]:
        """Each query in the file follows a comment with its name."""
        text = Path(__file__).with_name(f"{self.name}.sql").read_text()
        return dict(re.findall(r"(?ms)^-- (\w+)\n(.*?);$", text))

    def files(self, folder: Path) -> dict[str, Path]:
        """Write the tables that are not there. A file gets its name only once it is whole."""
        files = {name: folder / f"{name}.parquet" for name in self.tables}
        folder.mkdir(parents=True, exist_ok=True)
        for name, file in files.items():
            if not file.exists():
                note(f"generating {name}")
                pq.write_table(self.tables[name].make(), file.with_suffix(".partial"))
                file.with_suffix(".partial").rename(file)
        return files
