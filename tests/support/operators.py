"""The chart's release, and the operators that it runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from support.chart import CHART
from support.commands import run
from support.namespace import Namespace
from support.waiting import until

DEPLOYMENT = "deployment/dorsal-operator"
KINDS = ["backups", "jobs", "partitiontables", "scheduledjobs", "sessions", "views", "workerpools"]


def delete_crds() -> None:
    run("kubectl", "delete", "crd", *(f"{kind}.dorsal.dev" for kind in KINDS))


class Operators(Namespace):
    def __init__(self) -> None:
        super().__init__("dorsal-system")

    def helm(self, *arguments: object, stdin: str = "") -> str:
        return run("helm", "--namespace", self.name, *arguments, stdin=stdin).decode()

    def set_worker_tag(self, tag: str) -> None:
        self.helm("upgrade", "dorsal", CHART, "--reuse-values", "--wait", f"--set=worker.image.tag={tag}")

    @contextmanager
    def upgraded(self, *settings: str) -> Iterator[None]:
        """Change the release's values for a while."""
        values = self.helm("get", "values", "dorsal", "--output=json")
        try:
            self.helm("upgrade", "dorsal", CHART, "--reuse-values", "--wait", f"--set={','.join(settings)}")
            yield
        finally:
            self.helm("upgrade", "dorsal", CHART, "--wait", "--values=-", stdin=values)

    @contextmanager
    def uninstalled(self) -> Iterator[str]:
        """Give the values that the release had, and gets again."""
        values = self.helm("get", "values", "dorsal", "--output=json")
        try:
            self.helm("uninstall", "dorsal", "--wait")
            yield values
        finally:
            self.helm("install", "dorsal", CHART, "--wait", "--take-ownership", "--values=-", stdin=values)

    @contextmanager
    def installed_from(self, chart: Path, *settings: str) -> Iterator[Callable[[], object]]:
        """Install another chart and its CRDs afresh. Give a function that upgrades to this chart."""
        values = self.helm("get", "values", "dorsal", "--output=json")
        upgrade = partial(
            self.helm, "upgrade", "dorsal", CHART, "--install", "--wait", "--values=-", stdin=values
        )
        try:
            self.helm("uninstall", "dorsal", "--wait")
            delete_crds()
            self.helm(
                "install",
                "dorsal",
                chart,
                "--wait",
                "--values=-",
                f"--set={','.join(settings)}",
                stdin=values,
            )
            yield upgrade
        finally:
            upgrade()

    def holder(self) -> str | None:
        return self.get("lease", "dorsal-operator")["spec"].get("holderIdentity")

    def leader(self) -> dict:
        return until("a leader", lambda: (name := self.holder()) and self.get("pod", name))

    def until_all_run(self) -> None:
        self.kubectl("rollout", "status", DEPLOYMENT)

    def restart_leader(self) -> None:
        self.kubectl("delete", "pod", self.leader()["metadata"]["name"])

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.kubectl("scale", DEPLOYMENT, "--replicas=0")
        try:
            self.until_no_pods()
            yield
        finally:
            self.kubectl("scale", DEPLOYMENT, "--replicas=2")
            self.until_all_run()
