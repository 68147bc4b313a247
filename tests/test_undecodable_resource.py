"""A resource that an older CRD let in, and that the code cannot decode, harms only itself."""

import json
from contextlib import contextmanager

import pytest

from support import WORKERS
from support.commands import CommandFailed, run
from support.manifests import ANSWER, SUMMARY, job, numbers
from support.namespace import condition
from support.traffic import traffic
from support.waiting import until

SPEC = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties"


@contextmanager
def with_no_minimum(plural: str, field: str):
    def set_minimum(value):
        patch = [{"op": "replace", "path": f"{SPEC}/{field}/minimum", "value": value}]
        run("kubectl", "patch", "crd", f"{plural}.dorsal.dev", "--type=json", "--patch", json.dumps(patch))

    path = f"{SPEC}/{field}/minimum".replace("/0", "[0]").replace("/", ".")
    minimum = int(run("kubectl", "get", "crd", f"{plural}.dorsal.dev", f"--output=jsonpath={{{path}}}"))
    set_minimum(-1)
    try:
        yield
    finally:
        set_minimum(minimum)


def is_accepted(pool, manifest) -> bool:
    try:
        pool.apply(manifest)
    except CommandFailed:
        return False
    return True


@pytest.mark.long
def test_only_it_is_reported_also_after_restarts(pool, operators):
    table = numbers("odd")
    table["spec"]["replicationFactor"] = -1
    with traffic(pool):
        with with_no_minimum("jobs", "priority"), with_no_minimum("partitiontables", "replicationFactor"):
            until("the Job to be stored", lambda: is_accepted(pool, job("odd", SUMMARY, priority=-1)))
            until("the table to be stored", lambda: is_accepted(pool, table))
            for kind in ["djob", "ptable"]:
                stalled = until(
                    f"{kind} odd to stall", lambda k=kind: condition(pool.status(k, "odd"), "Stalled")
                )
                assert stalled["reason"] == "Undecodable"

        operators.restart_leader()
        pool.delete_pod(WORKERS[0])
        pool.until_healed()
        pool.run_job(job("even", SUMMARY))
        assert pool.dorsal.result("even") == ANSWER
        pool.kubectl("delete", "djob,ptable", "odd")
    operators.until_all_run()
