"""The series that pods serve: they are the documented ones, and only tables and pools add to them."""

import re

from support import ROOT, metrics
from support.commands import run
from support.manifests import insert, job, resource, table
from support.waiting import until, until_equal


def documented() -> set[str]:
    return set(re.findall(r"`(dorsal_\w+)`", (ROOT / "docs/metrics.md").read_text()))


def test_the_manual_lists_every_metric_and_no_other(shared_pool, operators):
    shared_pool.apply(
        resource("ScheduledJob", "rare", schedule="@yearly", jobTemplate={"spec": {"sql": "SELECT 1"}})
    )
    shared_pool.apply(resource("Backup", "paused", destination="vault", suspend=True))
    shared_pool.until_ready("sjob", "rare")
    pods = [shared_pool.items("pods")[0], operators.leader()]
    served = {
        name for pod in pods for name in re.findall(r"^# TYPE (\w+)", metrics.scrape(pod), re.MULTILINE)
    }
    assert served == documented()


def test_promtool_finds_no_fault(shared_pool, operators):
    for pod in [shared_pool.items("pods")[0], operators.leader()]:
        assert run("promtool", "check", "metrics", stdin=metrics.scrape(pod)) == b""


def test_jobs_and_partitions_add_no_series_and_a_deleted_table_takes_its_own(pool, operators):
    pods = [*pool.items("pods"), operators.leader()]

    def series(**labels):
        return {
            (pod["metadata"]["name"], sample.name, *sorted(sample.labels.items()))
            for pod in pods
            for sample in metrics.samples(pod, pool_namespace=pool.name, **labels)
        }

    without_table = series()
    pool.create_tables(table("wide", {"n": "BIGINT"}, partitionBy=[{"column": "n", "type": "Value"}]))
    with_table = series()
    assert with_table - without_table == series(table="wide") != set()

    pool.run_job(job("write", insert("wide", range(200)), priority=9))
    pool.run_job(job("read", "SELECT sum(n) FROM wide", priority=0))
    pool.apply(job("wrong", "SELECT 1 / 0"), job("waiting", "SELECT * FROM missing"))
    pool.until_ended("wrong")
    pool.until_reason("waiting", "WaitingForTables")
    wide = {"pool_namespace": pool.name, "table": "wide"}
    until("the partitions", lambda: metrics.metric(pods[-1], "dorsal_table_partitions", **wide) == 200)
    assert series() == with_table

    pool.kubectl("delete", "ptable", "wide")
    until_equal("the series", series, without_table)
