"""With every worker dead, a client gets an error, and a Job waits for them or for its deadline."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from adbc_driver_flightsql import dbapi
from adbc_driver_manager import AdbcStatusCode

from support import lab
from support.commands import CommandFailed
from support.flight import Application
from support.manifests import ANSWER, ENDLESS, SUMMARY, job
from support.namespace import reason
from support.stall import holding
from support.traffic import traffic
from support.waiting import until


def lose_all(pool, faults: ExitStack) -> None:
    """None can come back until `faults` is closed."""
    pods = pool.items("pods")
    faults.enter_context(lab.cordoned(*map(lab.node_of, pods)))
    with ExitStack() as freezes:
        for pod in pods:
            freezes.enter_context(lab.frozen(pod))
        pool.kubectl("delete", "pods", "--all", "--now")


@pytest.mark.long
def test_while_subtasks_run(pool):
    with ExitStack() as load, ExitStack() as faults, ThreadPoolExecutor(1) as thread:
        with holding(pool, job("patient", SUMMARY)):
            load.enter_context(traffic(pool))
            query = thread.submit(pool.dorsal.sql, ENDLESS)
            busy = "SELECT id FROM system.jobs WHERE kind = 'Query' AND end_time IS NULL AND cpu_seconds > 1"
            until("the query to run", lambda: pool.dorsal.sql(busy))
            lose_all(pool, faults)
        with pytest.raises(
            CommandFailed, match=r"no running worker|cannot reach any worker|lost the connection"
        ):
            query.result()

        assert "no worker is serving" in pool.until_reason("patient", "CoordinatorLost")["message"]
        pool.apply(job("hasty", SUMMARY, activeDeadlineSeconds=1))
        assert reason(pool.until_ended("hasty")) == "DeadlineExceeded"

        faults.close()
        pool.until_succeeded("patient")
    assert pool.dorsal.result("patient") == ANSWER


@pytest.mark.long
def test_while_subtasks_are_being_sent(pool):
    coordinator, *peers = pool.items("pods")
    client = Application(pool, coordinator["metadata"]["name"], timeout_seconds=120)
    with traffic(pool), ExitStack() as faults, ThreadPoolExecutor(1) as thread:
        with ExitStack() as freezes:
            for peer in peers:
                freezes.enter_context(lab.frozen(peer))
            query = thread.submit(client.sql, SUMMARY)
            sent = "SELECT id FROM system.jobs WHERE subtasks_total = 12 AND end_time IS NULL"
            until("the subtasks to be waiting for a worker", lambda: client.sql(sent))
            lose_all(pool, faults)
        with pytest.raises(dbapi.Error) as lost:
            query.result()
        assert lost.value.status_code != AdbcStatusCode.TIMEOUT
    client.disconnect()
