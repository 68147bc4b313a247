"""A stream follows corrections and edits, and goes on when its coordinator is killed or drained."""

import json

import pytest

from support import lab, streams
from support.commands import CommandFailed, run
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

    pool.dorsal.sql(f"{streams.append(0, 7)}; DELETE FROM ticks WHERE price > 100")
    streams.until_equal_to_the_query(pool)
    pool.dorsal.sql("INSERT INTO ticks VALUES (NULL, 'S1', 1)")
    until("the late row", lambda: streams.progress_of(pool)["lateRows"] == 1)
    pool.patch("djob", "bars", cancel=True)
    ended = pool.until_ended("bars")
    assert (ended["phase"], ended["stream"]["lateRows"]) == ("Cancelled", 1)
    assert pool.dorsal.sql("SELECT name FROM system.streams") == []


def test_a_stream_is_edited_suspended_and_applied_again(pool):
    job = streams.stream("0s")
    job["spec"]["stream"]["window"]["idle"] = "100ms"
    streams.start(pool, job)
    pool.dorsal.sql(streams.append(0, 5000))
    streams.until_equal_to_the_query(pool)
    with pytest.raises(CommandFailed, match="correct table ticks"):
        pool.dorsal.sql("DELETE FROM bars")
    with pytest.raises(CommandFailed, match="cannot change"):
        pool.patch("djob", "bars", stream={"into": "other"})

    pool.patch("djob", "bars", stream={"sql": "SELECT misspelt FROM ticks"})
    until("the edit to be refused", lambda: "misspelt" in pool.status("djob", "bars")["message"])
    pool.patch("djob", "bars", stream={"sql": job["spec"]["stream"]["sql"], "window": {"size": "2s"}})
    streams.until_equal_to_the_query(pool, size="2 seconds")

    pool.patch("djob", "bars", suspend=True)
    until("the pause", lambda: streams.progress_of(pool).get("suspended"))
    pool.dorsal.sql(streams.append(5000, 10))
    until("the lag", lambda: streams.progress_of(pool)["lagRows"] == 10)
    pool.patch("djob", "bars", suspend=False)
    streams.until_equal_to_the_query(pool, size="2 seconds")

    pool.kubectl("delete", "djob", "bars")
    pool.dorsal.sql("DELETE FROM ticks WHERE symbol = 'S1'")
    pool.apply(job)
    streams.until_equal_to_the_query(pool)


@pytest.mark.long
def test_every_node_is_drained_in_turn_again_and_again(pool):
    pool.edit_pool(podLabels={"drained": pool.name})
    streams.start(pool, streams.stream("2s", "Append", backoffLimit=0))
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
