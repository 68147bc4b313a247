"""Keys and corrections on the cluster."""

import re
from collections import Counter

from support import WORKERS, corrections
from support.flight import Application
from support.manifests import table
from support.namespace import condition
from support.traffic import running
from support.waiting import until


def test_a_key_waits_for_its_duplicates_and_then_holds(pool):
    columns = {"id": "BIGINT", "price": "BIGINT"}
    pool.create_tables(table("quotes", columns))
    pool.dorsal.sql("INSERT INTO quotes VALUES (1, 10), (1, 11), (1, 12), (2, 20)")
    pool.apply(table("quotes", columns, key={"columns": ["id"]}))

    status = until(
        "the check",
        lambda: pool.status("ptable", "quotes"),
        lambda seen: condition(seen, "Ready")["reason"] == "DuplicateKeys",
    )
    assert status["duplicateRows"] == 2
    assert pool.dorsal.sql(re.search("SELECT.*", condition(status, "Ready")["message"])[0]) == [(1, 3)]

    pool.dorsal.sql("DELETE FROM quotes WHERE price < 12")
    pool.until_ready("ptable", "quotes")
    pool.dorsal.sql("INSERT INTO quotes VALUES (2, 21)")
    assert pool.dorsal.sql("FROM quotes ORDER BY id") == [(1, 12), (2, 21)]
    assert "duplicateRows" not in pool.status("ptable", "quotes")


def test_corrections_from_several_clients_outlive_a_worker(pool):
    pool.create_tables(corrections.TABLE)
    with running(corrections.Corrections(Application(pool, timeout_seconds=15)), writers=3) as flow:

        def until_flowing():
            before, more = flow.counts.copy(), Counter(increments=8, reads=3)
            until("corrections to succeed", lambda: flow.counts - before, lambda done: done >= more)

        until_flowing()
        pool.delete_pod(WORKERS[0])
        until_flowing()
    pool.until_healed()
