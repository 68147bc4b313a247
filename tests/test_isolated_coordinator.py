"""A coordinator that only its clients can reach changes nothing, and misleads none of them."""

from contextlib import ExitStack

import pytest
from adbc_driver_flightsql import dbapi

from support import lab
from support.flight import Application
from support.manifests import ANSWER, insert, job, numbers, summary
from support.stall import holding
from support.traffic import traffic
from support.waiting import until

COPY = job("copy", "INSERT INTO copies SELECT n FROM numbers")


@pytest.mark.long
def test_the_job_commits_once_and_the_worker_acknowledges_nothing(pool):
    pool.create_tables(numbers("copies"))
    with ExitStack() as load:
        with ExitStack() as isolation:
            with holding(pool, COPY) as held:
                load.enter_context(traffic(pool))
                victim = held["coordinator"]
                client = Application(pool, victim)
                assert client.sql("SELECT 1") == [(1,)]
                isolation.enter_context(lab.isolated(pool.get("pod", victim)))

            succeeded = pool.until_succeeded("copy")
            assert succeeded["coordinator"] != victim
            with pytest.raises(dbapi.Error, match="Kubernetes API"):
                client.sql(insert("copies", range(1)))
            with pytest.raises(dbapi.Error, match=f"{victim} cannot tell which rows are current"):
                client.sql(summary("copies"))

        pool.until_workers_are_up()
        attempts = "SELECT coordinator, end_time IS NOT NULL FROM system.jobs WHERE name = 'copy'"
        until("the old attempt to end", lambda: (victim, True) in pool.dorsal.sql(attempts))
    assert pool.status("djob", "copy") == succeeded
    assert pool.dorsal.sql(summary("copies")) == ANSWER
