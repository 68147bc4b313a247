"""Replicas follow a change of `workers` or `replicationFactor`, and clients see nothing of it."""

import pytest

from support import WORKERS
from support.manifests import ANSWER, SUMMARY
from support.scaling import grow_by_one
from support.traffic import traffic
from support.waiting import until_equal


def copies_on_disks(pool) -> int:
    return sum(len(pool.segments(worker)) for worker in pool.claims())


def test_a_fourth_worker_takes_its_share_and_nothing_else_moves(pool):
    growth = grow_by_one(pool, rows=48_000)
    assert 0 < growth.moved <= 1.2 * growth.share
    assert growth.fullest <= 1.2 * growth.share


@pytest.mark.long
def test_workers_come_and_go_under_load(pool):
    with traffic(pool, pool.dorsal) as flow:
        pool.kubectl("scale", "dpool", "default", "--replicas=5")
        pool.until_healed()
        pool.kubectl("scale", "dpool", "default", "--replicas=2")
        until_equal("the claims", lambda: sorted(pool.claims()), WORKERS[:2])
    assert (flow.failures, flow.failed_reads) == ([], [])
    assert pool.dorsal.sql(SUMMARY) == ANSWER


@pytest.mark.long
def test_copies_follow_the_replication_factor_and_hold_up_a_scale_in(pool):
    segments = copies_on_disks(pool) // 2
    pool.patch("ptable", "numbers", replicationFactor=3)
    until_equal("the copies", lambda: copies_on_disks(pool), 3 * segments)

    pool.edit_pool(workers=2)
    assert "table numbers needs 3 workers" in pool.until_pool_is("CannotScaleIn")
    assert copies_on_disks(pool) == 3 * segments

    pool.patch("ptable", "numbers", replicationFactor=1)
    until_equal("the claims", lambda: sorted(pool.claims()), WORKERS[:2])
    until_equal("the copies", lambda: copies_on_disks(pool), segments)
    assert pool.dorsal.sql(SUMMARY) == ANSWER
