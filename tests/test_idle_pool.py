"""A pool that nobody uses writes nothing to the API server, by that server's own audit log."""

import json
import time

import pytest

from support import lab
from support.metrics import metric
from support.waiting import until

# A leader judges nothing for 5 s, and then looks at all of a pool's objects every 30 s.
WATCHED_SECONDS = 40


def writes(since: int) -> list[dict]:
    lines = (lab.state() / "log/audit.log").read_bytes()[since:].split(b"\n")[1:-1]
    return list(map(json.loads, lines))


def is_counted(table: dict) -> bool:
    return sum(worker["replicas"] for worker in table["workers"]) == 2 * table["partitions"] > 0


@pytest.mark.long
def test_a_new_leader_and_idle_workers_write_only_the_lease(pool, operators):
    pool.until_healed()
    until("the table's status", lambda: pool.status("ptable", "numbers"), is_counted)
    start = (lab.state() / "log/audit.log").stat().st_size
    operators.restart_leader()
    operators.leader()
    time.sleep(WATCHED_SECONDS)
    leader = operators.leader()
    assert metric(leader, "dorsal_reconcile_duration_seconds_count", controller="pool") > 0
    operators.until_all_run()
    ours = (f"system:serviceaccount:{pool.name}:", f"system:serviceaccount:{operators.name}:")
    written = {
        write["objectRef"]["resource"]
        for write in writes(start)
        if write["user"]["username"].startswith(ours)
        # The operator may still be tidying up after other tests.
        and (
            pool.name in write["requestURI"] + write["user"]["username"]
            or operators.name in write["requestURI"]
        )
    }
    assert written == {"leases"}
