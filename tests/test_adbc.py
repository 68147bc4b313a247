"""pandas and polars read, write and bind parameters through the stock ADBC driver."""

import json
import threading
from contextlib import nullcontext
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from adbc_driver_flightsql import DatabaseOptions, dbapi
from adbc_driver_manager import AdbcStatusCode

from support import flight
from support.client import serving
from support.manifests import ENDLESS, table
from support.waiting import until, until_equal

VALUES = {
    "BOOLEAN": True,
    "SMALLINT": -7,
    "INTEGER": 2**31 - 1,
    "BIGINT": -(2**63),
    "REAL": 0.5,
    "DOUBLE": 0.1 + 0.2,
    "DECIMAL(38,2)": Decimal("123456789012345678901234567890123456.78"),
    "VARCHAR": "it's'); DELETE FROM ticks; -- ? $1 \\ 東京",
    "BYTEA": b"\x00\xff'",
    "DATE": date(2024, 2, 29),
    "TIME": time(23, 59, 59, 999999),
    "TIMESTAMP": datetime(2024, 3, 1, 9, 30, 0, 1),
    "TIMESTAMPTZ": datetime(2024, 3, 1, 9, 30, tzinfo=UTC),
}
TYPES = {f"c{at}": name for at, name in enumerate(VALUES)}
TICKS = {"ts": "TIMESTAMP", "symbol": "VARCHAR", "size": "INTEGER"}
ALL = "SELECT * FROM ticks ORDER BY ts"
LARGEST_FRAME = """
    SELECT max(n) FROM (SELECT count(*) OVER (ORDER BY value RANGE ? PRECEDING) AS n
    FROM generate_series(TIMESTAMP '2024-03-01', TIMESTAMP '2024-03-09', INTERVAL '1 day'))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adbc")
    by_symbol = [{"column": "symbol", "type": "Value"}]
    for manifest in (table("every-type", TYPES), table("ticks", TICKS, partitionBy=by_symbol)):
        (folder / f"{manifest['metadata']['name']}.json").write_text(json.dumps(manifest))
    with serving(folder, folder) as server:
        yield server


@pytest.fixture
def db(server):
    with flight.connect(server.url, server.token, {}) as connection:
        flight.execute(connection, "DELETE FROM ticks; DELETE FROM every_type")
        yield connection


@pytest.fixture
def cursor(db):
    with db.cursor() as cursor:
        yield cursor


def ticks(*sizes: float) -> pa.Table:
    times = pa.array([1709285400_000000001 + at for at in range(len(sizes))], pa.timestamp("ns"))
    return pa.table({"ts": times, "symbol": ["A"] * len(sizes), "size": sizes})


def sizes(db) -> list[int]:
    return [size for (size,) in flight.execute(db, "SELECT size FROM ticks ORDER BY size")]


def test_pandas_writes_reads_and_binds(db, cursor):
    frame = ticks(1, 2, 3).to_pandas().astype({"symbol": "category"})
    assert frame[["size", "symbol", "ts"]].to_sql("ticks", db, if_exists="append", index=False) == 3
    read = pd.read_sql_table("ticks", db).sort_values("ts")
    assert read.to_dict("list") == frame.to_dict("list")
    # pandas' own `params` is not for ADBC. Each row is a nanosecond or more past the time.
    cursor.execute("SELECT size FROM ticks WHERE ts > ? AND size < ?", (datetime(2024, 3, 1, 9, 30), 1.5))
    assert cursor.fetch_df()["size"].tolist() == [1]


def test_polars_writes_reads_and_binds(db):
    frame = pl.from_arrow(ticks(1, 2, 3))
    assert frame.write_database("ticks", db, engine="adbc", if_table_exists="append") == 3
    assert pl.read_database(ALL, db).equals(frame.cast({"size": pl.Int32}))
    found = pl.read_database(
        "SELECT size FROM ticks WHERE size = $1", db, execute_options={"parameters": [2]}
    )
    assert found["size"].to_list() == [2]


@pytest.mark.parametrize("copies", [1, 3])
def test_every_type_is_bound_exactly(cursor, copies):
    row, nulls = tuple(VALUES.values()), (None,) * len(VALUES)
    insert = f"INSERT INTO every_type VALUES ({', '.join('?' * len(row))})"
    cursor.executemany(insert, [row] * copies)
    assert cursor.rowcount == copies
    cursor.execute(insert, nulls)
    cursor.execute(f"SELECT * FROM every_type WHERE {' AND '.join(f'{name} = ?' for name in TYPES)}", row)
    assert cursor.fetchall() == [row] * copies
    cursor.execute("SELECT * FROM every_type WHERE c0 IS NULL")
    assert cursor.fetchall() == [nulls]


@pytest.mark.parametrize(
    ("sql", "values", "expected"),
    [
        ("SELECT ?, ?, '?'", (1, 1), (1, 1, "?")),
        ("SELECT $2 - $1, $2", (1, 5), (4, 5)),
        ("SELECT $a - $b", pa.record_batch({"b": [1], "a": [5]}), (4,)),
        ("SELECT value FROM range(9) ORDER BY ?, value DESC LIMIT ?", (1, 1), (8,)),
        ("SELECT 'b' = ANY(?), sqrt(?)", (["a", "b"], 4), (True, 2.0)),
        ("SELECT TIMESTAMP '2024-03-01' - ?", (timedelta(hours=1),), (datetime(2024, 2, 29, 23),)),
        ("SELECT CAST(? AS VARCHAR)", ticks(0).select(["ts"]), ("2024-03-01T09:30:00.000000001",)),
        (
            "SELECT ? > 1e308, ?",
            pa.record_batch({"a": [float("inf")], "b": pa.array([2**64 - 1], "uint64")}),
            (True, 2**64 - 1),
        ),
        ("SELECT count(*), min(value) FROM range(9) GROUP BY ? ORDER BY (?)", (2, -1.5), (9, 0)),
        ("SELECT ? + ?, CAST('0.07' AS DECIMAL(9,2)) = ?, - ?", (0.06, 0.01, 0.07, -2), (0.07, True, 2)),
        ("SELECT ?, ?, ?", (0.1 + 0.2, 1e-300, -(2**63)), (0.1 + 0.2, 1e-300, -(2**63))),
        ("SELECT count(*) FROM range(?, ?)", (2, 5), (3,)),
        (
            "SELECT TIMESTAMP '2024-03-01' - INTERVAL ? HOUR, INTERVAL ? DAY",
            (1, None),
            (datetime(2024, 2, 29, 23), None),
        ),
        ("SELECT DATE '2024-03-01' + INTERVAL ?", (timedelta(hours=-1),), (datetime(2024, 2, 29, 23),)),
        ("SELECT now() < ?, now() < ?", (datetime.max, datetime(9999, 1, 1, tzinfo=UTC)), (True, True)),
        (LARGEST_FRAME, (timedelta(days=1),), (2,)),
        (LARGEST_FRAME, ("2 days",), (3,)),
        ("CREATE TEMPORARY VIEW v AS SELECT ? AS n; SELECT n + ? FROM v", (1, 2), (3,)),
    ],
)
def test_parameters_go_wherever_a_value_can(cursor, sql, values, expected):
    cursor.execute(sql, values)
    assert cursor.fetchall() == [expected]


def test_many_rows_of_values_are_one_commit_with_few_files(db, cursor):
    rows = [(datetime(2024, 3, 1), "AB"[at % 2], at) for at in range(5000)]
    cursor.executemany("INSERT INTO ticks VALUES (?, ?, ?)", rows)
    last = "SELECT rows_added, segments_added FROM system.commits WHERE rows_added = 5000"
    assert flight.execute(db, last) == [(5000, 2)]
    cursor.executemany("DELETE FROM ticks WHERE size >= ?", [(4000,), (2,)])
    assert (cursor.rowcount, sizes(db)) == (4998, [0, 1])
    with pytest.raises(dbapi.Error, match="Divide by zero"):
        cursor.executemany("DELETE FROM ticks WHERE size = 0 / ?", [(1,), (0,)])
    assert sizes(db) == [0, 1]


@pytest.mark.parametrize("copies", [1, 3])
def test_a_fraction_is_not_cut_off_to_fit_an_integer_column(db, cursor, copies):
    insert = "INSERT INTO ticks (symbol, size) VALUES ('A', ?)"
    with pytest.raises(dbapi.Error, match=r"1\.9"):
        cursor.executemany(insert, [(1.9,)] * copies)
    cursor.executemany(insert, [(2.0,)] * copies)
    assert sizes(db) == [2] * copies


@pytest.mark.parametrize(
    "column",
    ["t", "[t]", "{'t': t}", "[arrow_cast(t, 'Utf8View')]", "arrow_cast(t, 'Dictionary(Int32, Utf8)')"],
)
def test_a_few_long_rows_do_not_make_a_message_too_large(cursor, column):
    texts = "SELECT repeat('x', CASE WHEN value < 40 THEN 500000 ELSE 1 END) AS t FROM range(8000)"
    batches = cursor.execute(f"SELECT {column} FROM ({texts})").fetch_arrow_table().to_batches()
    assert sum(batch.num_rows for batch in batches) == 8000
    assert len(batches) < 40
    assert max(batch.nbytes for batch in batches) < 4 << 20


def test_slices_of_a_large_aggregate_are_sent_whole(cursor):
    groups = "SELECT repeat('x', 100) || value, count(*) FROM range(200000) GROUP BY 1"
    assert len(cursor.execute(groups).fetch_arrow_table().to_batches()) <= 30


def test_a_results_columns_have_their_precision_and_scale(cursor):
    sql = "SELECT c6, c2, c11 FROM every_type"
    for schema in (cursor.adbc_execute_schema(sql), cursor.execute(sql).fetch_arrow_table().schema):
        keys = [b"ARROW:FLIGHT:SQL:" + key for key in (b"TYPE_NAME", b"PRECISION", b"SCALE")]
        notes = [b" ".join(field.metadata[key] for key in keys) for field in schema]
        assert notes == [b"DECIMAL(38,2) 38 2", b"INTEGER 10 0", b"TIMESTAMP 29 9"]


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [("schema", "public", None), ("schema", "other", "invalid value"), ("colour", "red", "invalid name")],
)
def test_each_session_option_has_its_own_error(db, name, value, error):
    with pytest.raises(dbapi.Error, match=f"{name}.*{error}") if error else nullcontext():
        db.adbc_connection.set_options(**{f"adbc.flight.sql.session.option.{name}": value})
    assert db.adbc_current_db_schema == "public"


def test_an_empty_ingest_is_done_unless_the_driver_keeps_its_mode_secret(db, cursor):
    cursor.adbc_ingest("ticks", ticks(1), mode="append")
    with pytest.raises(dbapi.Error, match=r"empty frame.*from_pylist"):
        cursor.adbc_ingest("ticks", ticks(1).slice(0, 0), mode="replace")
    no_rows = pa.RecordBatch.from_pylist([], ticks(1).schema)
    assert (cursor.adbc_ingest("ticks", no_rows, mode="append"), sizes(db)) == (0, [1])
    assert (cursor.adbc_ingest("ticks", no_rows, mode="replace"), sizes(db)) == (0, [])


def test_a_frame_over_the_drivers_default_limit_is_ingested_as_the_docs_say(server, db):
    frame = pa.table({"c7": ["x" * (1 << 20)] * 20})
    options = {DatabaseOptions.WITH_MAX_MSG_SIZE.value: str(512 << 20)}
    with flight.connect(server.url, server.token, options) as large, large.cursor() as cursor:
        assert cursor.adbc_ingest("every_type", frame, mode="append") == 20
    assert flight.execute(db, "SELECT sum(length(c7)) FROM every_type") == [(20 << 20,)]


def test_a_write_has_happened_when_execute_returns(db):
    with db.cursor() as cursor:
        cursor.execute("INSERT INTO ticks (symbol, size) VALUES ('A', ?)", (7,))
    assert sizes(db) == [7]


def test_ingest_replaces_all_rows_or_none(db, cursor):
    cursor.adbc_ingest("ticks", ticks(1), mode="create_append")
    with pytest.raises(dbapi.Error, match=r'row 2, column size: cannot load "2\.5"'):
        cursor.adbc_ingest("ticks", ticks(2, 2.5), mode="replace")
    assert sizes(db) == [1]
    assert cursor.adbc_ingest("ticks", ticks(2, 3), mode="replace") == 2
    assert sizes(db) == [2, 3]


@pytest.mark.parametrize("how", ["fails", "times out"])
def test_an_ingest_that_breaks_off_writes_nothing(server, db, how):
    loads = "SELECT count(*) FROM system.jobs WHERE kind = 'Load' AND state = 'Running'"

    def batches():
        yield from ticks(*range(100_000)).to_batches()
        until_equal("the loads", lambda: flight.execute(db, loads), [(1,)])
        if how == "fails":
            raise OSError("the source broke")
        until_equal("the loads", lambda: flight.execute(db, loads), [(0,)])

    options = {DatabaseOptions.TIMEOUT_UPDATE.value: "3"} if how == "times out" else {}
    with (
        flight.connect(server.url, server.token, options) as other,
        other.cursor() as cursor,
        pytest.raises(dbapi.Error),
    ):
        cursor.adbc_ingest(
            "ticks", pa.RecordBatchReader.from_batches(ticks(0).schema, batches()), mode="append"
        )
    until_equal("the loads", lambda: flight.execute(db, loads), [(0,)])
    assert sizes(db) == []


@pytest.mark.parametrize(
    ("call", "code", "cause"),
    [
        (lambda c: c.execute("SELEC 1"), "INVALID_ARGUMENT", "Line: 1, Column: 1"),
        (lambda c: c.execute("SELECT\n  prise FROM ticks"), "INVALID_ARGUMENT", "Line: 2, Column: 3"),
        (lambda c: c.execute("SELECT * FROM tick"), "NOT_FOUND", "Line: 1, Column: 15"),
        (lambda c: c.execute("SELECT ?"), "INVALID_ARGUMENT", "has no value"),
        (lambda c: c.execute("SELECT ?", (1, 2)), "INVALID_ARGUMENT", "the bound values is 2"),
        (lambda c: c.execute("SELECT ?, $1", (1,)), "INVALID_ARGUMENT", "use one kind"),
        (
            lambda c: c.execute("SELECT ?", pa.record_batch({"a": [1, 2]})),
            "INVALID_ARGUMENT",
            "one row of values",
        ),
        (
            lambda c: c.execute("SELECT $a, $b", pa.record_batch({"b": [1], "c": [2]})),
            "INVALID_ARGUMENT",
            "by name",
        ),
        (lambda c: c.adbc_ingest("ticks", ticks(1)), "ALREADY_EXISTS", "append to it, or replace it"),
        (lambda c: c.adbc_ingest("tocks", ticks(1), mode="append"), "NOT_FOUND", "tocks does not exist"),
        (lambda c: c.adbc_ingest("ticks", ticks(1), temporary=True), "NOT_IMPLEMENTED", "temporary"),
    ],
)
def test_an_error_has_its_code_and_its_cause(cursor, call, code, cause):
    with pytest.raises(dbapi.Error, match=cause) as refused:
        call(cursor)
    assert refused.value.status_code == getattr(AdbcStatusCode, code)


def test_the_catalogue_and_sql_list_the_same_columns(db, cursor):
    assert db.adbc_get_info()["vendor_name"] == "Dorsal"
    assert (db.adbc_current_catalog, db.adbc_current_db_schema) == ("dorsal", "public")
    assert db.adbc_get_table_types() == ["SYSTEM TABLE", "TABLE", "VIEW"]
    [catalog] = db.adbc_get_objects().read_all().to_pylist()
    listed = {
        (
            schema["db_schema_name"],
            found["table_name"],
            column["column_name"],
            column["ordinal_position"],
            column["xdbc_type_name"],
        )
        for schema in catalog["catalog_db_schemas"]
        for found in schema["db_schema_tables"]
        for column in found["table_columns"]
    }
    columns = "table_schema, table_name, column_name, ordinal_position, data_type"
    assert listed == set(flight.execute(db, f"SELECT {columns} FROM information_schema.columns"))
    assert ("system", "jobs", "id", 1, "VARCHAR") in listed

    assert flight.execute(db, "SHOW TABLES") == [("every_type",), ("ticks",)]
    for sql in ("DESCRIBE every_type", "SHOW COLUMNS FROM public.every_type"):
        assert flight.execute(db, sql) == [(name, type_, "YES") for name, type_ in TYPES.items()]
    assert cursor.adbc_execute_schema(ALL) == db.adbc_get_table_schema("ticks")


def test_the_token_may_be_a_password(server):
    with dbapi.connect(
        server.url, db_kwargs={"username": "me", "password": server.token}, autocommit=True
    ) as db:
        assert flight.execute(db, "SELECT 1") == [(1,)]


def test_cancelling_stops_the_job(server, cursor):
    running = "SELECT count(*) FROM system.jobs WHERE state = 'Running' AND NOT is_self AND cpu_seconds > 0.1"

    def cancel():
        until("the query", lambda: server.dorsal.sql(running) == [(1,)])
        cursor.adbc_cancel()

    threading.Thread(target=cancel).start()
    with pytest.raises((dbapi.Error, OSError), match=r"(?i)cancel"):
        cursor.execute(ENDLESS).fetchall()
    until_equal("the running jobs", lambda: server.dorsal.sql(running), [(0,)])
