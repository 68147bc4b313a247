"""Runs a statement on Dorsal or on DuckDB, and leaves the tables as they were."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
from adbc_driver_flightsql import DatabaseOptions, dbapi

from judge.answers import Row, rows_of
from judge.statements import Statement
from judge.tables import Table
from support import flight
from support.client import serving

_DRIVER_WORDS = re.compile(r"^.*?\[FlightSQL\] | \(InvalidArgument; .*$")
_TIMEOUTS = {DatabaseOptions.TIMEOUT_QUERY.value: "60", DatabaseOptions.TIMEOUT_FETCH.value: "60"}


@dataclass(frozen=True)
class Refusal:
    message: str


# The answer to a DELETE is its count, and then the rows that are left.
Outcome = list[Row] | Refusal


class Dorsal:
    """Fills tables that exist and are empty."""

    def __init__(self, connection: dbapi.Connection, tables: Sequence[Table]) -> None:
        self._connection, self._tables = connection, {table.name: table for table in tables}
        for table in tables:
            self._fill(table)

    def run(self, statement: Statement) -> Outcome:
        try:
            rows = self._rows(statement.sql.spell("dorsal"))
            return rows + self._rows(f"SELECT * FROM {statement.changes}") if statement.changes else rows
        except (dbapi.Error, OSError, pa.ArrowException) as error:
            return Refusal(_DRIVER_WORDS.sub("", str(error)))
        finally:
            if statement.changes:
                self._rows(f"DELETE FROM {statement.changes}")
                self._fill(self._tables[statement.changes])

    def _rows(self, query: str) -> list[Row]:
        with self._connection.cursor() as cursor:
            # A cursor would prepare the statement first, and so plan it twice.
            cursor.adbc_statement.set_sql_query(query)
            stream, _ = cursor.adbc_statement.execute_query()
            return rows_of(pa.RecordBatchReader.from_stream(stream).read_all())

    def _fill(self, table: Table) -> None:
        with self._connection.cursor() as cursor:
            for write in filter(len, table.writes):
                cursor.adbc_ingest(table.name, write, mode="append")


@contextmanager
def embedded(tables: Sequence[Table], exchanges: bool) -> Iterator[Dorsal]:
    """Give a `dorsal serve` that has these tables. With `exchanges`, it uses one for however few rows."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for table in tables:
            (folder / f"{table.name}.json").write_text(json.dumps(table.manifest()))
        with (
            serving(folder, folder, *(["--exchange-rows=1"] if exchanges else [])) as server,
            flight.connect(server.url, server.token, _TIMEOUTS) as connection,
        ):
            yield Dorsal(connection, tables)


class DuckDb:
    def __init__(self, tables: Sequence[Table]) -> None:
        self._connection = duckdb.connect(config={"threads": 1})
        self._connection.execute("SET TimeZone = 'UTC'")
        self._connection.execute("SET default_null_order = 'nulls_last_on_asc_first_on_desc'")
        # A plan that runs as it was written has fewer faults of its own, but its windows take quadratic time.
        if all(table.rows < 1000 for table in tables):
            self._connection.execute("PRAGMA disable_optimizer")
        for table in tables:
            self._connection.from_arrow(pa.concat_tables(table.writes)).create(table.name)

    def run(self, statement: Statement) -> Outcome:
        self._connection.begin()
        try:
            if not statement.changes:
                return self._rows(statement.sql.spell("duckdb"))
            count = self._connection.execute(statement.sql.spell("duckdb")).fetchall()
            return count + self._rows(f"SELECT * FROM {statement.changes}")
        except (duckdb.Error, OSError) as error:
            return Refusal(str(error))
        finally:
            self._connection.rollback()

    def _rows(self, query: str) -> list[Row]:
        return rows_of(self._connection.sql(query).to_arrow_table())
