"""The workloads that are shaped like H2O's and TSBS's, beside other engines."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa

from ..report import Figure, note
from ..server import Query, Server, serve
from ..shapes.h2o import H2O
from ..shapes.tsbs import TSBS
from ..shapes.workload import Workload
from . import duck
from .setting import Setting, time_dorsal
from .speed import Goal, against_duckdb

Files = dict[str, Path]
FEW_TEXTS = {"id1", "id2", "hostname", "medium_name"}


def _load(files: Files, db: duckdb.DuckDBPyConnection) -> None:
    for table, file in files.items():
        db.execute(f"CREATE TABLE {table} AS FROM read_parquet(?)", [str(file)])


def _clickhouse(files: Files, orders: dict[str, str]) -> Query:
    """In MergeTree tables in Dorsal's order, with dictionaries for the texts that have few values."""
    from chdb import session

    folder = tempfile.TemporaryDirectory(dir=next(iter(files.values())).parent)
    db = session.Session(folder.name)
    db.query("SET schema_inference_make_columns_nullable = 0, join_use_nulls = 1, session_timezone = 'UTC'")
    for table, file in files.items():
        names = re.findall(
            r'^"(\w+)"', db.query("DESCRIBE file({f:String})", params={"f": str(file)}).data(), re.M
        )
        columns = ", ".join(f"toLowCardinality({n}) AS {n}" if n in FEW_TEXTS else n for n in names)
        rows = f"SELECT {columns} FROM file({{f:String}})"
        db.query(
            f"CREATE TABLE {table} ENGINE MergeTree ORDER BY ({orders[table]}) AS {rows}",
            params={"f": str(file)},
        )
        db.query(f"OPTIMIZE TABLE {table} FINAL")

    def query(sql: str, _kept: object = folder) -> pa.Table:
        sql = re.sub(r"median\((\w+)\)", r"quantileExactInclusive(0.5)(\1)", sql)
        sql = re.sub(r"(date_trunc\('\w+', ts\))", r"toDateTime64(\1, 0)", sql)
        return pa.ipc.open_file(db.query(sql, "Arrow").bytes()).read_all()

    return query


def _polars(files: Files, _orders: dict[str, str]) -> Query:
    """In memory, through its SQL interface."""
    import polars

    context = polars.SQLContext({table: polars.read_parquet(file).rechunk() for table, file in files.items()})
    return lambda sql: context.execute(sql).collect().to_arrow()


PEERS = {"ClickHouse": _clickhouse, "Polars": _polars}


@contextmanager
def serving(workload: Workload, setting: Setting) -> Iterator[Server]:
    folder = setting.folder / workload.name
    with serve(setting.programs / "dorsal", folder / "data", "") as server:
        present = {
            row["table_name"] for row in server.rows("SELECT table_name FROM information_schema.tables")
        }
        for name, file in workload.files(folder).items():
            if name not in present:
                note(f"loading {name}")
                server.run("load", "--create", f"{name}_read", str(file))
                options = workload.tables[name].options
                server.run("sql", f"CREATE TABLE {name} {options} AS SELECT * FROM {name}_read")
                server.run("sql", f"DROP TABLE {name}_read")
        if not present.issuperset(workload.tables):
            server.until_quiet()
        yield server


def _measure(workload: Workload, goal: Goal, setting: Setting) -> Iterator[Figure]:
    folder, queries = setting.folder / workload.name, workload.queries()
    with serving(workload, setting) as server:
        ours = time_dorsal(server, queries)
    files, orders = workload.files(folder), {name: table.order for name, table in workload.tables.items()}
    peers = {name: partial(start, files, orders) for name, start in PEERS.items() if name in setting.peers}
    yield from against_duckdb(ours, queries, duck.Tables(partial(_load, files), folder), peers, goal)


def h2o(setting: Setting) -> Iterator[Figure]:
    return _measure(H2O, Goal("Queries like H2O's", 0.8, 2), setting)


def tsbs(setting: Setting) -> Iterator[Figure]:
    return _measure(TSBS, Goal("Queries like TSBS's", 0.4, 2), setting)
