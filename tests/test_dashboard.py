"""The dashboard is what Grafana's SDK makes and reads, and a real Prometheus answers all its queries."""

import json
import math
import re

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from monitoring import dashboard
from support import WORKERS, chart
from support.manifests import ANSWER, SUMMARY, insert, job, numbers, resource
from support.prometheus import scraping
from support.s3 import serving_s3
from support.waiting import until, until_equal

TEXT = (chart.CHART / "files/dashboard.json").read_text()
BOARD = json.loads(TEXT)
PANELS = [panel for panel in BOARD["panels"] if panel["type"] != "row"]
QUERIES = {f"{panel['title']} {target['refId']}": target for panel in PANELS for target in panel["targets"]}


def test_the_file_is_up_to_date():
    assert dashboard.text() + "\n" == TEXT, dashboard.__doc__


def test_grafanas_models_read_it_with_nothing_lost():
    register_default_plugins()
    assert json.loads(JSONEncoder().encode(Dashboard.from_json(BOARD))) == BOARD


def test_the_sidecar_gets_the_same_file():
    [shipped] = chart.rendered("ConfigMap")
    assert shipped["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert json.loads(shipped["data"]["dorsal.json"]) == BOARD


def test_panels_need_only_dorsal_and_explain_themselves():
    for panel in PANELS:
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"]
        assert panel["datasource"]["uid"] == "${datasource}"
    for target in QUERIES.values():
        assert not re.search(r'\bjob\s*[=!]|="\$', target["expr"])


@pytest.fixture(scope="module")
def prometheus(namespace, tmp_path_factory):
    """It has seen the pool idle, and then a write, a Job and queries. The pool has a backup."""
    with serving_s3(tmp_path_factory.mktemp("s3")) as s3:
        namespace.apply(*s3.vault())
        namespace.create_tables(numbers())
        namespace.apply(resource("Backup", "first", destination="vault"))
        namespace.until_ready("dbackup", "first")
    with scraping(tmp_path_factory.mktemp("prometheus")) as server:
        ours = f'dorsal_jobs_ended_total{{pool_namespace="{namespace.name}"}}'
        until_equal("the pods scraped", lambda: server.query(f"count(count by (pod) ({ours}))"), [({}, 4)])
        namespace.run_job(job("write", insert("numbers", range(1, 1001))))
        for _ in range(3):
            assert namespace.dorsal.sql(SUMMARY) == ANSWER
        yield server


def filled(expression: str, namespace: str, pool: str = "default") -> str:
    return (
        expression.replace("$namespace", namespace).replace("$pool", pool).replace("$__rate_interval", "5m")
    )


@pytest.mark.parametrize("name", QUERIES)
def test_every_query_has_data_for_its_legend(prometheus, namespace, name):
    target = QUERIES[name]
    found = until(
        "a number",
        lambda: prometheus.query(filled(target["expr"], namespace.name)),
        lambda seen: any(math.isfinite(value) for _, value in seen),
    )
    legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
    assert [set(labels) >= legend for labels, _ in found] == [True] * len(found)


def test_panels_show_the_right_values(prometheus, namespace):
    def shown(name, pool="default"):
        return [value for _, value in prometheus.query(filled(QUERIES[name]["expr"], namespace.name, pool))]

    until_equal("the rows", lambda: shown("Rows A"), [1000])
    until_equal("the serving workers", lambda: shown("Workers A"), [len(WORKERS)])
    assert shown("Workers down A") == shown("Unavailable partitions A") == shown("Damaged files A") == [0]
    assert shown("Rows A", pool="another") == []


def test_the_variables_offer_the_namespace_and_the_pool(prometheus, namespace):
    def choices(variable):
        [query] = [found["query"] for found in BOARD["templating"]["list"] if found["name"] == variable]
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", filled(query, namespace.name)).groups()
        return prometheus.get(f"label/{label}/values", **{"match[]": series})

    assert namespace.name in choices("namespace")
    assert choices("pool") == ["default"]


def test_a_failed_job_raises_its_alert_and_no_other(prometheus, namespace):
    def alerts():
        firing = prometheus.query(f'ALERTS{{pool_namespace=~"{namespace.name}|"}}')
        # The volumes are folders of this machine's disk, however full that is.
        return {labels["alertname"] for labels, _ in firing} - {"DorsalVolumeFillingUp"}

    until_equal("the alerts", alerts, set())
    namespace.apply(job("wrong", "SELECT 1 / 0"))
    until_equal("the alerts", alerts, {"DorsalJobsFailing"})
