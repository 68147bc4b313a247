"""A stream goes on from its last batch when its coordinator is killed or drained."""

import json

import pytest

from support import lab, streams
from support.commands import run
from support.manifests import job
from support.waiting import until


def test_killed_coordinators_lose_no_row_and_do_not_add_up_to_the_backoff_limit(pool):
    pool.edit_pool(scheduler={"maxRunningJobs": 1})
    streams.start(pool, streams.stream("2s", backoffLimit=1))
    pool.run_job(job("beside", "SELECT 1"))
    with streams.ticking(pool, 0.3):
        for _ in range(2):
            streams.kill_coordinator(pool)
        assert streams.until_advancing(pool)["attempts"] == 3

    pool.dorsal.sql(streams.append(0, 7))
    until("the late rows", lambda: streams.progress_of(pool)["lateRows"] == 7)
    pool.patch("djob", "bars", cancel=True)
    ended = pool.until_ended("bars")
    assert (ended["phase"], ended["stream"]["lateRows"]) == ("Cancelled", 7)
    assert pool.dorsal.sql("SELECT name FROM system.streams") == []


@pytest.mark.long
def test_every_node_is_drained_in_turn_again_and_again(pool):
    pool.edit_pool(podLabels={"drained": pool.name})
    streams.start(pool, streams.stream("2s", backoffLimit=0))
    nodes = [lab.node_of(pod) for pod in pool.items("pods")]
    with streams.ticking(pool, 0.3):
        first = streams.until_advancing(pool)
        for node in nodes * 2:
            with lab.cordoned(node):
                run("kubectl", "drain", node, f"--pod-selector=drained={pool.name}")
        pool.until_ready("dpool", "default")
        last = streams.until_advancing(pool)
    assert last["attempts"] == 1
    assert ("Normal", "Moved") in pool.events("bars")
    assert len(json.dumps(last)) < len(json.dumps(first)) + 200
