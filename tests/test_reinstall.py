"""No step of removing Dorsal removes a volume, and every row comes back with it."""

import pytest

from support import ledger
from support.chart import CHART
from support.commands import run
from support.manifests import ANSWER, SUMMARY, job, numbers
from support.traffic import traffic

CRDS = [f"{plural}.dorsal.dev" for plural in ["jobs", "partitiontables", "scheduledjobs", "workerpools"]]


def resources(pool) -> set[str]:
    return {found["metadata"]["uid"] for found in pool.items("dorsal,pods")}


@pytest.mark.long
def test_upgrade_uninstall_delete_the_crds_and_install_again(pool, operators):
    values = operators.helm("get", "values", "dorsal", "--output=json")
    pool.run_job(job("read", SUMMARY))
    with traffic(pool, pool.dorsal):
        claims, before = pool.claims(), resources(pool)
        operators.helm("upgrade", "dorsal", CHART, "--reuse-values", "--wait", "--set=operator.logLevel=warn")
        try:
            operators.helm("uninstall", "dorsal", "--wait")
            assert resources(pool) == before
            run("kubectl", "delete", "crd", *CRDS)
            pool.until_no_pods()
            assert pool.claims() == claims
        finally:
            operators.helm("install", "dorsal", CHART, "--wait", "--values=-", stdin=values)
        pool.create_tables(numbers(), ledger.TABLE)
    assert pool.dorsal.sql(SUMMARY) == ANSWER
    assert pool.claims() == claims
