"""DuckDB, which every answer is checked against.

It is quicker from its own database file for some queries, and from tables in memory for others. So it is
timed both ways, and the quicker counts for each query.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
import yaml

from ..data import Ticks
from ..report import note
from ..server import Query
from .peers import ORDER
from .setting import check
from .timing import Times, time_peer

Load = Callable[[duckdb.DuckDBPyConnection], None]


@dataclass(frozen=True)
class Tables:
    load: Load
    # The database file is kept here between runs.
    folder: Path


def _load_ticks(data: Ticks, db: duckdb.DuckDBPyConnection) -> None:
    for table, order in ORDER.items():
        db.execute(f"CREATE TABLE {table} AS FROM read_parquet(?) LIMIT 0", [data.files(table)[0]])
        for day in data.files(table):
            db.execute(f"INSERT INTO {table} FROM read_parquet(?) ORDER BY {order}", [day])


def _load_tpch(folder: Path, manifests: Path, db: duckdb.DuckDBPyConnection) -> None:
    for table in yaml.safe_load_all(manifests.read_text()):
        name = table["metadata"]["name"]
        columns = ", ".join(
            f"{column['name']} {column['type']} NOT NULL" for column in table["spec"]["columns"]
        )
        db.execute(f"CREATE TABLE {name} ({columns})")
        db.execute(f"INSERT INTO {name} FROM read_csv(?, all_varchar = true)", [str(folder / f"{name}.csv")])


def ticks(data: Ticks) -> Tables:
    """By day and then in Dorsal's order."""
    return Tables(partial(_load_ticks, data), data.folder.parent)


def tpch(folder: Path, manifests: Path) -> Tables:
    """In the order of the keys, with Dorsal's types."""
    return Tables(partial(_load_tpch, folder, manifests), folder)


def _connect(database: str | Path = ":memory:", read_only: bool = False) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(database, read_only=read_only)
    db.execute("SET enable_progress_bar = false")
    return db


def _in_memory(load: Load) -> Query:
    db = _connect()
    load(db)
    return lambda sql: db.sql(sql).to_arrow_table()


def _from_file(tables: Tables) -> Query:
    """The file gets its name only once it is whole."""
    file = tables.folder / f"tables-{duckdb.__version__}.duckdb"
    if not file.exists():
        unfinished = file.with_suffix(".partial")
        for leftover in tables.folder.glob(f"{unfinished.name}*"):
            leftover.unlink()
        with _connect(unfinished) as writer:
            tables.load(writer)
            writer.execute("CHECKPOINT")
        unfinished.rename(file)
    db = _connect(file, read_only=True)
    return lambda sql: db.sql(sql).to_arrow_table()


def time_both_ways(tables: Tables, queries: dict[str, str]) -> dict[str, Times]:
    """Give the times of each way, by its name."""
    ways = {
        "DuckDB, file": partial(_from_file, tables),
        "DuckDB, memory": partial(_in_memory, tables.load),
    }
    times = {}
    for way, start in ways.items():
        note(f"  {way}")
        times[way] = time_peer(start, queries)
    check(*times.values())
    return times


def from_file(tables: Tables, queries: dict[str, str]) -> Times:
    return time_peer(partial(_from_file, tables), queries)


def answers(data: Ticks, queries: dict[str, str]) -> Times:
    """For a case that compares no times with DuckDB's."""
    return from_file(ticks(data), queries)
