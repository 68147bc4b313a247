"""Jobs and drivers read the past of a pool, and a mistake is undone."""

from datetime import UTC, datetime

from support.flight import Application
from support.manifests import ANSWER, NUMBERS, insert, job, numbers, summary, summary_of
from support.waiting import until, until_equal


def test_a_result_is_made_again_and_a_delete_is_undone(shared_pool):
    pool, query = shared_pool, summary("regretted")
    pool.create_tables(numbers("regretted"))
    pool.dorsal.sql(insert("regretted", NUMBERS))
    snapshot, time = pool.run_job(job("study", query))["snapshot"], datetime.now(UTC)
    pool.dorsal.sql("DELETE FROM regretted")
    until("the history's size", lambda: pool.status("ptable", "regretted").get("historyBytes"))
    until("the pool's too", lambda: pool.status("dpool", "default").get("historyBytes"))

    for name, moment in [("by-number", snapshot), ("by-time", time.isoformat())]:
        pool.run_job(job(f"study-{name}", query, asOf=moment))
        assert pool.dorsal.result(f"study-{name}") == ANSWER
    assert pool.status("djob", "study-by-number")["snapshot"] == snapshot
    with Application(pool).connect() as connection, connection.cursor() as cursor:
        for moment in [snapshot, time]:
            cursor.execute(summary("regretted FOR SYSTEM_TIME AS OF ?"), [moment])
            assert cursor.fetchall() == ANSWER
    pool.apply(job("study-too-early", query, asOf="2020-01-01T00:00:00Z"))
    assert "the earliest time that is kept is" in pool.until_ended("study-too-early")["message"]

    assert pool.dorsal.sql(query) == summary_of(range(0))
    culprit = "SELECT user_name FROM system.commits WHERE tables = 'regretted' AND rows_removed > 0"
    assert pool.dorsal.sql(culprit) == pool.dorsal.sql("SELECT user_name FROM system.jobs WHERE is_self")
    pool.dorsal.sql(f"RESTORE TABLE regretted TO {snapshot}")
    assert pool.dorsal.sql(query) == ANSWER
    until_equal("the rows in status", lambda: pool.status("ptable", "regretted")["rows"], len(NUMBERS))
