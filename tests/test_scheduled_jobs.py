"""A ScheduledJob makes each run once, follows edits, and says why it makes none."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from support.commands import CommandFailed
from support.manifests import ENDLESS, resource
from support.metrics import metric
from support.namespace import condition
from support.waiting import until, until_equal

# No test waits for it to come round.
YEARLY = "0 0 1 1 *"


def scheduled(name: str, schedule: str, sql: str, template: dict | None = None, **spec) -> dict:
    template = {"spec": {"sql": sql} | (template or {})}
    return resource("ScheduledJob", name, schedule=schedule, jobTemplate=template, **spec)


def runs(pool, name: str) -> list[dict]:
    return pool.items("djob", f"--selector=dorsal.dev/scheduled-job={name}")


def until_state(pool, name: str, reason: str) -> dict:
    def has_it(found):
        ready = condition(found["status"], "Ready")
        return (ready.get("reason"), ready.get("observedGeneration")) == (
            reason,
            found["metadata"]["generation"],
        )

    return until(f"{name} to be {reason}", lambda: pool.get("sjob", name), has_it)["status"]


def backdate(pool, name: str) -> None:
    """Make it look as if no operator had run for two years."""
    since = (datetime.now(UTC) - timedelta(days=730)).strftime("%FT%TZ")
    patch = json.dumps({"status": {"scheduleSince": since}})
    pool.kubectl("patch", "sjob", name, "--subresource=status", "--type=merge", "--patch", patch)


def test_a_wrong_schedule_is_corrected_and_its_latest_missed_time_runs(shared_pool, operators):
    pool = shared_pool
    pool.apply(
        scheduled("yearly", "0 25 * * *", "SELECT $scheduled_time, $scheduled_date", timeZone="Asia/Tokyo")
    )
    assert "spec.schedule" in condition(until_state(pool, "yearly", "InvalidSchedule"), "Stalled")["message"]
    assert metric(operators.leader(), "dorsal_scheduled_jobs", pool_namespace=pool.name, state="Stalled") == 1
    pool.patch("sjob", "yearly", schedule=YEARLY)
    year = int(until_state(pool, "yearly", "Scheduled")["nextScheduleTime"][:4])
    assert runs(pool, "yearly") == []

    backdate(pool, "yearly")
    status = until(
        "a success", lambda: pool.status("sjob", "yearly"), lambda seen: "lastSuccessfulTime" in seen
    )
    [run] = runs(pool, "yearly")
    name = run["metadata"]["name"]
    assert status["lastRun"] == {"name": name, "phase": "Succeeded"}
    assert pool.dorsal.result(name) == [(status["lastScheduleTime"], f"{year}-01-01")]
    assert status["lastScheduleTime"] == f"{year - 1}-12-31T15:00:00Z"
    with pytest.raises(CommandFailed, match="always have priority 4"):
        pool.patch("djob", name, priority=9)

    pool.patch("sjob", "yearly", successfulJobsHistoryLimit=1)
    triggered = pool.dorsal("trigger", "yearly", "--time", "2024-03-02").decode().strip()
    pool.until_succeeded(triggered)
    assert pool.dorsal.result(triggered) == [("2024-03-01T15:00:00Z", "2024-03-02")]
    until_equal("the runs", lambda: [run["metadata"]["name"] for run in runs(pool, "yearly")], [triggered])
    pool.kubectl("delete", "sjob", "yearly")
    until_equal("the runs", lambda: runs(pool, "yearly"), [])


@pytest.mark.long
def test_each_minute_runs_once_while_the_operator_restarts(pool, operators):
    record = "INSERT INTO numbers SELECT -to_unixtime(CAST($scheduled_time AS TIMESTAMP))"
    pool.apply(
        scheduled("minutely", YEARLY, record, {"ttlSecondsAfterFinished": 0}),
        scheduled("replaced", "* * * * *", ENDLESS, {"parallelism": 1}, concurrencyPolicy="Replace"),
    )
    until_state(pool, "minutely", "Scheduled")
    pool.patch("sjob", "minutely", schedule="* * * * *")
    for second in [-0.5, 0, 0.2]:
        # The leader goes as a run is due, or just after it has made one.
        time.sleep((second - time.time()) % 60)
        operators.restart_leader()
        time.sleep(5)
    query = "SELECT -n FROM numbers WHERE n < 0 ORDER BY 1 LIMIT 3"
    times = until("three runs", lambda: pool.dorsal.sql(query), lambda seen: len(seen) == 3)
    assert times == [(times[0][0] + 60 * minute,) for minute in range(3)]
    operators.until_all_run()

    def phases():
        return sorted(run["status"].get("phase", "") for run in runs(pool, "replaced"))

    until_equal("the replaced runs", phases, ["Cancelled", "Running"])
