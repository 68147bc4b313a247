"""One user sends every harmful statement, while another user's lookups and writes go on."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.overload import statements
from support import WORKERS
from support.commands import CommandFailed
from support.manifests import ENDLESS, insert, job, numbers, resource, summary, summary_of
from support.metrics import metric
from support.namespace import reason, temporary_namespace
from support.users import User
from support.waiting import until_equal

REPEAT, _ = statements.CARELESS["`repeat` to 1 GB"]


@pytest.fixture
def namespace():
    """Each test has a pool of its own, with its own limits."""
    with temporary_namespace() as namespace:
        yield namespace


def start(namespace, memory: str, **limits: object) -> tuple[User, User]:
    careless, careful = (User(namespace, name, "dorsal-edit") for name in ("careless", "careful"))
    pool = {"resources": {"limits": {"memory": memory}}, "scheduler": {"shareBy": "User"}}
    namespace.apply(resource("WorkerPool", "default", users=[{"user": careless.name, **limits}], **pool))
    tables = (resource("PartitionTable", name, **spec) for name, spec in statements.TABLES.items())
    namespace.create_tables(numbers(), *tables)
    namespace.dorsal.sql(statements.FILL_T)
    return careless, careful


def beside_lookups_and_writes(namespace, careful: User, harm) -> None:
    before, written = namespace.processes(), 0
    with ThreadPoolExecutor(1) as thread:
        harming = thread.submit(harm)
        while not harming.done():
            assert careful.dorsal.sql(statements.LOOKUP) == statements.FOUND
            careful.dorsal.sql(insert("numbers", range(written, written + 10)))
            written += 10
    harming.result()
    assert careful.dorsal.sql(summary("numbers")) == summary_of(range(written))
    assert namespace.processes() == before


def test_a_value_larger_than_a_worker_fails_once(namespace):
    careless, careful = start(namespace, "384Mi", maxRunningQueries=1)

    def harm():
        with pytest.raises(CommandFailed, match="memory"):
            careless.dorsal.sql(REPEAT)
        namespace.apply(job("huge", REPEAT))
        status = namespace.until_ended("huge")
        assert (status["phase"], reason(status), status["attempts"]) == ("Failed", "OutOfMemory", 1)
        assert "memory" in status["message"]

    beside_lookups_and_writes(namespace, careful, harm)
    sent = "SELECT count(*) FROM system.jobs WHERE state = 'Failed' AND kind = 'Query'"
    assert careless.dorsal.sql(sent) == [(1,)]


def test_a_second_query_queues_and_a_long_one_times_out(namespace):
    careless, _ = start(namespace, "384Mi", maxRunningQueries=1, queryTimeoutSeconds=6)
    with ThreadPoolExecutor(2) as threads:
        endless = threads.submit(careless.dorsal.sql, ENDLESS)
        careless.dorsal.until_running(1)
        waiting = threads.submit(careless.dorsal.sql, statements.LOOKUP)
        queued = "SELECT count(*) FROM system.jobs WHERE state = 'Queued'"
        until_equal("the queued queries", lambda: careless.dorsal.sql(queued), [(1,)])
    assert "queryTimeoutSeconds" in str(endless.exception())
    assert waiting.result() == statements.FOUND


@pytest.mark.long
def test_every_statement_is_answered_and_no_pod_restarts(namespace):
    """The debug build is slow, so the trades are fewer, and their user has less memory to match.

    Its code also takes more of the pod than a release build does, so the pod is larger than in the benchmark.
    """
    rows = 400_000
    careless, careful = start(namespace, "640Mi", maxRunningQueries=1)
    tight = User(namespace, "tight", "dorsal-edit")
    namespace.edit_pool(users=[{"user": tight.name, "maxMemory": "16Mi"}])
    namespace.dorsal.sql(f"INSERT INTO trades {statements.trades(rows)}")

    def harm():
        for sql, right in [*statements.CARELESS.values(), *statements.WIDE.values()]:
            if right is None:
                with pytest.raises(CommandFailed, match="memory"):
                    careless.dorsal.sql(sql)
            else:
                assert careless.dorsal.sql(sql) == [(right,)], sql[:100]
        for sql in statements.large(rows).values():
            assert tight.dorsal.sql(sql) == namespace.dorsal.sql(sql), sql

    beside_lookups_and_writes(namespace, careful, harm)
    assert sum(metric(namespace.get("pod", worker), "dorsal_spilled_bytes_total") for worker in WORKERS) > 0
