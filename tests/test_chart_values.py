"""What the chart renders for each value, and what it refuses. These tests need no cluster."""

import json

import pytest
import yaml

from support.chart import CHART, render, rendered
from support.commands import CommandFailed

DIGEST = "sha256:" + "ab" * 32


def operator_pod(**values) -> dict:
    [deployment] = rendered("Deployment", **values)
    return deployment["spec"]["template"]


def setting(pod: dict, name: str) -> dict:
    [value] = [found["value"] for found in pod["spec"]["containers"][0]["env"] if found["name"] == name]
    return json.loads(value)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"watchNamespace": "a"}, "watchNamespace"),
        ({"watchNamespaces": ["Not A Name"]}, "watchNamespaces"),
        ({"logFormat": "xml"}, "logFormat"),
        ({"operator": {"replicas": "two"}}, "replicas"),
        ({"worker": {"image": {"digest": "abc"}}}, "digest"),
        ({"defaultPool": {"workers": 0}}, "workers"),
        ({"defaultPool": {"resources": {"limits": {"memory": "512m"}}}}, "memory"),
        ({"podSecurityContext": {"runAsUser": 0}}, "runAsUser"),
        ({"monitoring": {"podMonitors": {"interval": "often"}}}, "interval"),
        ({"monitoring": {"alerts": {"enabled": True, "disabled": ["DorsalTypo"]}}}, "no alert DorsalTypo"),
    ],
)
def test_a_wrong_value_is_refused_by_name(values, named):
    with pytest.raises(CommandFailed, match=named):
        render(**values)


def test_the_schema_covers_every_value():
    def unlisted(values, schema, path):
        while "$ref" in schema:
            schema = root["definitions"][schema["$ref"].rpartition("/")[2]]
        if isinstance(values, dict) and "properties" in schema:
            for name, value in values.items():
                inner = schema["properties"].get(name, schema.get("additionalProperties") or None)
                yield from [f"{path}.{name}"] if inner is None else unlisted(value, inner, f"{path}.{name}")

    root = json.loads((CHART / "values.schema.json").read_text())
    assert list(unlisted(yaml.safe_load((CHART / "values.yaml").read_text()), root, "")) == []


def test_a_private_registry():
    def part(name):
        image = {"repository": f"example.com:5000/{name}", "tag": 7, "digest": DIGEST}
        return {"image": image, "imagePullSecrets": [{"name": f"{name}-pull"}]}

    values = {"operator": part("operator"), "worker": part("worker")}
    pod, [test] = operator_pod(**values), rendered("Pod", **values)
    for spec in [pod["spec"], test["spec"]]:
        assert spec["containers"][0]["image"] == f"example.com:5000/operator:7@{DIGEST}"
        assert spec["imagePullSecrets"] == [{"name": "operator-pull"}]
    workers = setting(pod, "DORSAL_WORKERS")
    assert workers["image"] == f"example.com:5000/worker:7@{DIGEST}"
    assert workers["imagePullSecrets"] == [{"name": "worker-pull"}]


def test_the_crds_outlive_the_release_and_can_be_left_out():
    kept = [crd["metadata"]["annotations"] for crd in rendered("CustomResourceDefinition")]
    assert kept == [{"helm.sh/resource-policy": "keep"}] * 7
    assert rendered("CustomResourceDefinition", crds={"install": False}) == []


def test_a_plain_install_needs_no_prometheus_operator():
    assert [found["kind"] for found in render() if "monitoring" in found["apiVersion"]] == []


def test_pod_monitors_follow_the_watched_namespaces_and_take_labels():
    monitors = {"podMonitors": {"enabled": True, "labels": {"release": "stack"}, "interval": "15s"}}

    def namespaces(**values):
        found = rendered("PodMonitor", monitoring=monitors, **values)
        assert {monitor["metadata"]["labels"]["release"] for monitor in found} == {"stack"}
        assert {monitor["spec"]["podMetricsEndpoints"][0]["interval"] for monitor in found} == {"15s"}
        return [monitor["spec"]["namespaceSelector"] for monitor in found]

    assert namespaces() == [{"matchNames": ["dorsal-system"]}, {"any": True}]
    assert namespaces(watchNamespaces=["a", "b"])[1] == {"matchNames": ["a", "b"]}


def test_the_dashboard_goes_to_grafanas_namespace():
    [found] = rendered("ConfigMap", monitoring={"dashboard": {"namespace": "grafana"}})
    assert found["metadata"]["namespace"] == "grafana"
    assert rendered("ConfigMap", monitoring={"dashboard": {"enabled": False}}) == []


def test_a_users_labels_cannot_break_the_selector():
    pod = operator_pod(operator={"podLabels": {"team": "data", "app.kubernetes.io/name": "mine"}})
    labels = pod["metadata"]["labels"]
    assert (labels["team"], labels["app.kubernetes.io/name"]) == ("data", "dorsal-operator")


def test_openshift_chooses_the_user_and_gets_a_monitor_for_each_pool():
    found = render("--api-versions=security.openshift.io/v1", monitoring={"podMonitors": {"enabled": True}})
    [pod] = [each["spec"]["template"] for each in found if each["kind"] == "Deployment"]
    [test] = [each for each in found if each["kind"] == "Pod"]
    workers = setting(pod, "DORSAL_WORKERS")["podSecurityContext"]
    for context in [pod["spec"]["securityContext"], test["spec"]["securityContext"], workers]:
        assert context == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    assert [each["metadata"]["name"] for each in found if each["kind"] == "PodMonitor"] == ["dorsal-operator"]
    assert setting(pod, "DORSAL_POD_MONITOR")["labels"] == {}
    assert setting(operator_pod(), "DORSAL_WORKERS")["podSecurityContext"]["fsGroup"] == 65532
