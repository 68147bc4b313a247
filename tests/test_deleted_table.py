"""Deleting a PartitionTable keeps its rows for the next one of that name, unless its policy is Delete."""

import pytest

from support import WORKERS
from support.manifests import ANSWER, NUMBERS, SUMMARY, job, numbers, summary, summary_of, table
from support.namespace import condition
from support.waiting import until, until_equal


def test_applying_it_again_adopts_its_rows(pool):
    pool.kubectl("delete", "ptable", "numbers")
    until_equal("the replicas", lambda: pool.dorsal.sql("SELECT table_name FROM system.replicas"), [])
    pool.apply(job("read", SUMMARY))
    pool.until_reason("read", "WaitingForTables")

    pool.apply(numbers())
    assert pool.until_ready("ptable", "numbers")["rows"] == len(NUMBERS)
    pool.until_succeeded("read")
    assert pool.dorsal.result("read") == ANSWER


@pytest.mark.long
def test_a_different_table_of_that_name_is_stalled_and_harms_nothing(pool):
    pool.kubectl("delete", "ptable", "numbers")
    pool.apply(table("numbers", {"n": "VARCHAR"}))
    stalled = until(
        "the table to stall",
        lambda: condition(pool.status("ptable", "numbers"), "Stalled"),
        lambda seen: seen.get("status") == "True",
    )
    assert stalled["reason"] == "Conflict"

    pool.kubectl("delete", "ptable", "numbers")
    pool.create_tables(numbers())
    assert pool.dorsal.sql(SUMMARY) == ANSWER


def test_with_the_policy_delete_its_rows_go_and_a_purge_takes_its_files(pool):
    [(written,)] = pool.dorsal.sql("SELECT max(sequence) FROM system.commits")
    pool.patch("ptable", "numbers", deletionPolicy="Delete")
    until("the finalizer", lambda: pool.get("ptable", "numbers")["metadata"].get("finalizers"))
    pool.kubectl("delete", "ptable", "numbers")
    assert pool.dorsal.sql(summary(f"numbers FOR SYSTEM_TIME AS OF {written}")) == ANSWER
    assert pool.dorsal.sql("PURGE TABLE numbers") == []
    until_equal("the segments", lambda: [path for worker in WORKERS for path in pool.segments(worker)], [])

    pool.create_tables(numbers())
    assert pool.dorsal.sql(SUMMARY) == summary_of(range(0))
