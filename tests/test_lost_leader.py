"""The standby operator takes over from a lost leader, and disturbs nothing that is running."""

import pytest

from support import lab
from support.manifests import ANSWER, SUMMARY, job
from support.metrics import metric
from support.stall import holding
from support.traffic import traffic


@pytest.mark.long
def test_jobs_go_on_and_no_worker_restarts(pool, operators):
    workers, leader, holder = pool.processes(), operators.leader(), operators.holder
    [standby] = [pod for pod in operators.items("pods") if pod["metadata"]["name"] != holder()]
    assert metric(standby, "dorsal_operator_leader") == 0

    with holding(pool, job("during", SUMMARY)) as held:
        # Frozen, it is killed before it can release the lease, which the standby must wait out.
        # Its replacement fits on no node, so that the standby is the only one who can take over.
        with lab.cordoned(*(node["metadata"]["name"] for node in operators.items("nodes"))):
            with lab.frozen(leader):
                operators.delete_pod(leader["metadata"]["name"])
            assert pool.run_job(job("after", "SELECT 1"))["attempts"] == 1
        assert holder() == standby["metadata"]["name"]
        assert metric(standby, "dorsal_operator_leader") == 1

    status = pool.until_succeeded("during")
    assert (status["attempts"], status["coordinator"]) == (1, held["coordinator"])
    assert status["subtasks"]["retried"] == 0
    assert pool.dorsal.result("during") == ANSWER
    assert pool.processes() == workers
    operators.until_all_run()


@pytest.mark.long
def test_the_standby_takes_over_when_the_leaders_node_crashes(pool, operators):
    operators.kubectl("rollout", "restart", "deployment/dorsal-operator")
    operators.until_all_run()
    with traffic(pool) as flow, lab.crashed(lab.node_of(operators.leader())):
        pool.run_job(job("after", SUMMARY))
        assert pool.dorsal.result("after") == ANSWER
        flow.until_flowing()
