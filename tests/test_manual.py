"""The manifests in the manual run, and its links lead somewhere."""

import re

import pytest
import yaml

from support import QUICKSTART, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
CODE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def manifests() -> list[dict]:
    blocks = [
        code for page in PAGES for language, code in CODE.findall(page.read_text()) if language == "yaml"
    ]
    return [found for code in blocks for found in yaml.safe_load_all(code) if "kind" in found]


def test_every_manifest_becomes_ready_or_succeeds(namespace):
    shown = manifests()
    assert {found["kind"] for found in shown} == {"WorkerPool", "PartitionTable", "View", "Job", "ConfigMap"}
    namespace.apply(*shown)
    namespace.kubectl("apply", "-f", QUICKSTART)
    for found in shown:
        if found["kind"] == "Job":
            assert namespace.until_succeeded(found["metadata"]["name"])["result"]["rows"] > 0
        elif found["kind"] != "ConfigMap":
            namespace.until_ready(f"{found['kind']}.dorsal.dev", found["metadata"]["name"])


def test_kubectl_explains_a_field(namespace):
    assert "threads" in namespace.kubectl("explain", "djob.spec.parallelism")


def anchors(text: str) -> set[str]:
    headings = re.findall(r"^#+ (.*)", CODE.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target.read_text()))

    links = re.findall(r"\]\((?!https:)([^)]+)\)", CODE.sub("", page.read_text()))
    assert [link for link in links if not leads_somewhere(link)] == []
