"""A worker that is lost inside a subtask costs a retry on the other replica, and nothing else."""

from contextlib import ExitStack

import pytest

from support import WORKERS, lab
from support.manifests import ANSWER, NUMBERS, PARTITIONS, SUMMARY, job, numbers, summary
from support.stall import holding

COPY = job("copy", f"INSERT INTO copies SELECT n FROM numbers; {summary('copies')}")


@pytest.mark.parametrize(
    "lose",
    [
        pytest.param(lambda pool, worker: lab.kill(pool.get("pod", worker)), id="killed"),
        pytest.param(lambda pool, worker: pool.delete_pod(worker), id="pod-deleted", marks=pytest.mark.long),
    ],
)
def test_its_subtasks_run_again_and_count_once(pool, lose):
    pool.create_tables(numbers("copies"))
    with holding(pool, COPY) as held:
        lose(pool, next(worker for worker in WORKERS if worker != held["coordinator"]))

    status = pool.until_succeeded("copy")
    assert (status["attempts"], status["coordinator"]) == (1, held["coordinator"])
    assert status["subtasks"]["retried"] > 0
    assert status["subtasks"]["completed"] == status["subtasks"]["total"] == 2 * PARTITIONS
    assert pool.dorsal.result("copy") == ANSWER

    pool.until_workers_are_up()
    assert pool.dorsal.sql(summary("copies")) == ANSWER
    assert pool.dorsal.sql("SELECT rows_added FROM system.commits WHERE job_name = 'copy'") == [
        (len(NUMBERS),)
    ]


def test_a_silent_worker_is_not_waited_for(pool):
    with ExitStack() as faults:
        with holding(pool, job("read", SUMMARY)) as held:
            victim = next(worker for worker in WORKERS if worker != held["coordinator"])
            faults.enter_context(lab.frozen(pool.get("pod", victim)))
        status = pool.until_succeeded("read")

    assert status["attempts"] == 1
    assert status["subtasks"]["retried"] > 0
    assert status["subtasks"]["completed"] == status["subtasks"]["total"] == PARTITIONS
    assert pool.dorsal.result("read") == ANSWER
