"""Transactions through the stock ADBC driver, which turns autocommit off by default."""

import json

import pandas as pd
import pyarrow as pa
import pytest
from adbc_driver_flightsql import DatabaseOptions, dbapi

from support.client import serving
from support.flight import execute
from support.manifests import table
from support.waiting import until_equal

ALL = "SELECT id, price FROM quotes ORDER BY id"
ROWS = pa.table({"id": [1, 2], "price": [10, 20]})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("transactions")


@pytest.fixture(scope="module")
def server(folder):
    quotes = table("quotes", {"id": "BIGINT", "price": "BIGINT"}, key={"columns": ["id"]}, history="0s")
    (folder / "quotes.json").write_text(json.dumps(quotes))
    with serving(folder, folder / "quotes.json") as server:
        yield server


@pytest.fixture
def connect(server):
    server.dorsal.sql("DELETE FROM quotes")
    header = {DatabaseOptions.AUTHORIZATION_HEADER.value: f"Bearer {server.token}"}
    return lambda: dbapi.connect(server.url, db_kwargs=header)


def test_a_rollback_takes_back_statements_and_ingests(server, connect):
    with connect() as db, db.cursor() as cursor:
        for end, left in [(db.rollback, []), (db.commit, [(1, 10), (2, 21), (3, 30)])]:
            cursor.adbc_ingest("quotes", ROWS, mode="append")
            cursor.executemany("INSERT INTO quotes VALUES (?, ?)", [(3, 29), (3, 30)])
            cursor.execute("UPDATE quotes SET price = price + ? WHERE id = ?", (1, 2))
            assert execute(db, ALL) == [(1, 10), (2, 21), (3, 30)]
            assert server.dorsal.sql(ALL) == []
            end()
            assert server.dorsal.sql(ALL) == execute(db, ALL) == left


def test_a_statement_that_is_used_again_joins_the_next_transaction(server, connect):
    with connect() as db, db.cursor() as cursor:
        for id_, end in [(1, db.commit), (2, db.rollback), (3, db.commit)]:
            cursor.execute("INSERT INTO quotes VALUES (?, 0)", (id_,))
            end()
    assert server.dorsal.sql(ALL) == [(1, 0), (3, 0)]


def test_a_lost_update_fails_the_commit(server, connect):
    server.dorsal.sql("INSERT INTO quotes VALUES (1, 10)")
    with connect() as first, connect() as second:
        for db, [(_, price)] in [(db, execute(db, ALL)) for db in (first, second)]:
            execute(db, f"UPDATE quotes SET price = {price + 1}")
        first.commit()
        with pytest.raises(dbapi.Error, match="Aborted"):
            second.commit()
    assert server.dorsal.sql(ALL) == [(1, 11)]


def test_closing_the_connection_drops_its_writes_and_their_files(server, connect, folder):
    with connect() as db:
        execute(db, "INSERT INTO quotes VALUES (1, 10)")
    until_equal("the files to go", lambda: list(folder.glob("data/segments/*")), [])
    assert server.dorsal.sql(ALL) == []


def test_pandas_commits_by_itself(server, connect):
    with connect() as db:
        for _ in range(2):
            ROWS.to_pandas().to_sql("quotes", db, if_exists="append", index=False)
        assert pd.read_sql(ALL, db).equals(ROWS.to_pandas())
    assert server.dorsal.sql(ALL) == [(1, 10), (2, 20)]
