"""A writing Job whose coordinator is lost writes all its rows once, or none of them."""

import pytest

from support import lab
from support.manifests import NUMBERS, insert, job, numbers, summary, summary_of
from support.namespace import reason
from support.stall import holding
from support.waiting import until, until_equal

# The Job is held in its second statement, when the rows of the first are on the workers' disks.
EXTRA = range(NUMBERS.stop, NUMBERS.stop + 500)
ALL = range(NUMBERS.start, EXTRA.stop)
SCRIPT = f"{insert('copies', EXTRA)}; INSERT INTO copies SELECT n FROM numbers; {summary('copies')}"
COMMITS = "SELECT outcome, rows_added FROM system.commits WHERE job_name = 'copy'"


@pytest.fixture(autouse=True)
def _copies(pool):
    pool.create_tables(numbers("copies"))


def assert_written_once(pool):
    status = pool.until_succeeded("copy")
    assert status["attempts"] == 2
    pool.until_workers_are_up()
    assert pool.dorsal.result("copy") == summary_of(ALL)
    assert pool.dorsal.sql(summary("copies")) == summary_of(ALL)
    assert pool.dorsal.sql(COMMITS) == [("Committed", len(ALL))]
    assert ("Warning", "Rebound") in pool.events("copy")
    until_equal(
        "the replicas of copies",
        lambda: pool.dorsal.sql("SELECT DISTINCT state FROM system.replicas WHERE table_name = 'copies'"),
        [("Present",)],
    )


def test_its_process_is_killed(pool):
    with holding(pool, job("copy", SCRIPT)) as held:
        lab.kill(pool.get("pod", held["coordinator"]))
    assert_written_once(pool)


@pytest.mark.long
def test_its_pod_is_deleted(pool):
    with holding(pool, job("copy", SCRIPT)) as held:
        pool.delete_pod(held["coordinator"])
    assert_written_once(pool)


def test_it_wakes_up_after_its_successor_has_committed(pool):
    with holding(pool, job("copy", SCRIPT)) as held, lab.frozen(pool.get("pod", held["coordinator"])):
        succeeded = pool.until_succeeded("copy")
    assert succeeded["coordinator"] != held["coordinator"]

    pool.until_workers_are_up()
    attempts = "SELECT coordinator, end_time IS NOT NULL FROM system.jobs WHERE name = 'copy'"
    until("the old attempt to end", lambda: (held["coordinator"], True) in pool.dorsal.sql(attempts))
    assert pool.status("djob", "copy") == succeeded
    assert_written_once(pool)


@pytest.mark.long
def test_its_node_crashes(pool):
    with holding(pool, job("copy", SCRIPT)) as held:
        node = pool.get("pod", held["coordinator"])["spec"]["nodeName"]
        with lab.crashed(node):
            assert pool.until_succeeded("copy")["coordinator"] != held["coordinator"]
            assert pool.dorsal.sql(summary("copies")) == summary_of(ALL)
    assert_written_once(pool)


def test_past_its_backoff_limit_it_fails_with_nothing_written(pool):
    with holding(pool, job("copy", SCRIPT, backoffLimit=0)) as held:
        lab.kill(pool.get("pod", held["coordinator"]))

    status = pool.until_ended("copy")
    assert (status["phase"], reason(status), status["attempts"]) == ("Failed", "BackoffLimitExceeded", 1)
    pool.until_workers_are_up()
    assert pool.dorsal.sql(summary("copies")) == summary_of(range(0))
    assert pool.dorsal.sql(COMMITS) == [("Aborted", 0)]
