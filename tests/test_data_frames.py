"""pandas, polars and ADBC's ingest make tables of their own."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from adbc_driver_flightsql import DatabaseOptions, dbapi

from support.client import serving
from support.flight import execute

FIRST, OTHER = pa.table({"n": [1, 2]}), pa.table({"label": ["a"]})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("frames"), None) as server:
        yield server


@pytest.fixture(params=[True, False], ids=["autocommit", "transactions"])
def db(server, request):
    server.dorsal.sql("DROP TABLE IF EXISTS saved")
    header = {DatabaseOptions.AUTHORIZATION_HEADER.value: f"Bearer {server.token}"}
    with dbapi.connect(server.url, db_kwargs=header, autocommit=request.param) as connection:
        yield connection


@pytest.fixture
def saved(server):
    """Reads the table through another connection, which sees only what has committed."""
    return lambda: server.dorsal.table("sql", "SELECT * FROM saved").to_pydict()


def test_pandas_makes_appends_to_and_replaces_a_table(db, saved):
    times = pd.to_datetime(["2024-03-01 09:30:00.000000001", None]).tz_localize("America/New_York")
    frame = pd.DataFrame({"ts": times, "Close Price": [1.5, None], "tag": pd.Categorical(["a", "b"])})
    assert frame.to_sql("saved", db) == 2
    # pandas sends its index under this name.
    index = {"__index_level_0__": [0, 1]}
    assert saved() == {"ts": [times[0], None], "Close Price": [1.5, None], "tag": ["a", "b"]} | index
    with pytest.raises(ValueError, match="already exists"):
        frame.to_sql("saved", db)
    frame.to_sql("saved", db, if_exists="append")
    assert len(pd.read_sql_table("saved", db)) == 4
    OTHER.to_pandas().to_sql("saved", db, if_exists="replace", index=False)
    assert saved() == OTHER.to_pydict()


def test_polars_makes_appends_to_and_replaces_a_table(db, saved):
    values = {
        "ts": [datetime(2024, 3, 1, tzinfo=UTC)],
        "day": [date(2024, 3, 1)],
        "price": [Decimal("1.25")],
        "tag": ["a"],
        "count": [2**32 - 1],
    }
    frame = pl.DataFrame(values, schema_overrides={"count": pl.UInt32})
    assert frame.write_database("saved", db, engine="adbc") == 1
    assert saved() == values
    frame.write_database("saved", db, engine="adbc", if_table_exists="append")
    assert saved()["tag"] == ["a", "a"]
    pl.from_arrow(OTHER).write_database("saved", db, engine="adbc", if_table_exists="replace")
    assert saved() == OTHER.to_pydict()


@pytest.mark.parametrize(
    ("mode", "if_missing", "if_present"),
    [
        ("create", [1, 2], "exists"),
        ("append", "does not exist", [0, 1, 2]),
        ("create_append", [1, 2], [0, 1, 2]),
        ("replace", [1, 2], [1, 2]),
    ],
)
def test_each_mode_of_ingest(db, mode, if_missing, if_present):
    for before, expected in [
        ("DROP TABLE IF EXISTS saved", if_missing),
        ("CREATE OR REPLACE TABLE saved AS SELECT 0 AS n", if_present),
    ]:
        execute(db, before)
        with db.cursor() as cursor:
            if isinstance(expected, str):
                with pytest.raises(dbapi.Error, match=expected):
                    cursor.adbc_ingest("saved", FIRST, mode=mode)
                if not db._autocommit:
                    db.rollback()
            else:
                assert cursor.adbc_ingest("saved", FIRST, mode=mode) == 2
                assert execute(db, "SELECT n FROM saved ORDER BY n") == [(n,) for n in expected]


def test_a_replacement_that_fails_leaves_the_table(server, db, saved):
    server.dorsal.sql("CREATE TABLE saved AS SELECT 1 AS n")
    too_late = pa.table({"ts": [datetime(9999, 1, 1)]})
    with db.cursor() as cursor, pytest.raises(dbapi.Error, match="ts"):
        cursor.adbc_ingest("saved", too_late, mode="replace")
    assert saved() == {"n": [1]}
