"""The health checks for Argo CD, run in the Lua that it embeds, on resources from the cluster."""

from lupa.lua51 import LuaRuntime

from support import chart
from support.manifests import job, resource, table
from support.waiting import until_equal

CHECKS = chart.file("argocd-cm.yaml")["data"]


def health(found: dict) -> tuple[str, str]:
    lua = LuaRuntime()
    lua.globals().obj = lua.table_from(found, recursive=True)
    answer = lua.execute(CHECKS[f"resource.customizations.health.dorsal.dev_{found['kind']}"])
    return answer.status, answer.message.partition(":")[0]


def test_each_state_has_its_health(shared_pool):
    applied = [
        job("argo-done", "SELECT 1"),
        job("argo-failed", "SELECT 1 / 0"),
        job("argo-waiting", "SELECT * FROM missing"),
        table("argo-homeless", {"n": "BIGINT"}, pool="missing"),
        resource("View", "argo-view", sql="SELECT n FROM numbers"),
        resource("Backup", "argo-nowhere", destination="missing"),
        resource("WorkerPool", "argo-suspended", workers=1, suspend=True),
        resource("ScheduledJob", "argo-daily", schedule="@yearly", jobTemplate={"spec": {"sql": "SELECT 1"}}),
    ]
    expected = {
        ("djob", "argo-done"): ("Healthy", "Succeeded"),
        ("djob", "argo-failed"): ("Degraded", "SqlError"),
        ("djob", "argo-waiting"): ("Progressing", "WaitingForTables"),
        ("ptable", "numbers"): ("Healthy", "Serving"),
        ("ptable", "argo-homeless"): ("Progressing", "PoolNotFound"),
        ("dview", "argo-view"): ("Healthy", "Serving"),
        ("sjob", "argo-daily"): ("Healthy", "Scheduled"),
        ("dbackup", "argo-nowhere"): ("Progressing", "BackupWaiting"),
        ("dpool", "default"): ("Healthy", "Serving"),
        ("dpool", "argo-suspended"): ("Suspended", "Suspended"),
    }
    shared_pool.apply(*applied)
    try:
        until_equal("the health", lambda: {key: health(shared_pool.get(*key)) for key in expected}, expected)
    finally:
        shared_pool.kubectl("delete", *(f"{kind}/{name}" for kind, name in expected if "argo" in name))


def test_an_edit_that_the_operator_has_not_seen_is_progressing(shared_pool):
    found = shared_pool.get("ptable", "numbers")
    found["metadata"]["generation"] += 1
    assert health(found)[0] == "Progressing"
