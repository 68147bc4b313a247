"""The last release upgrades to this commit with nothing lost, and refuses data in a newer format."""

import pytest

from support import streams
from support.client import Client
from support.commands import CommandFailed
from support.manifests import ANSWER, NUMBERS, SUMMARY, insert, job, numbers, summary
from support.namespace import temporary_namespace
from support.releases import LAST_RELEASE, Release
from support.traffic import traffic
from support.waiting import until

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def release():
    return Release(LAST_RELEASE)


@pytest.fixture
def upgrade(release, operators):
    with operators.installed_from(release.source / "charts/dorsal", *release.load_images()) as upgrade:
        yield upgrade


@pytest.fixture
def old_pool(release, upgrade):
    with temporary_namespace() as pool:
        pool.dorsal = Client("--namespace", pool.name, program=release.programs / "dorsal")
        yield pool


@pytest.mark.last
def test_helm_upgrade_under_writes_queries_and_a_stream(old_pool, upgrade):
    pool, fill = old_pool, job("fill", insert("numbers", NUMBERS))
    pool.create_tables(numbers(), numbers("later"))
    pool.run_job(fill)
    pool.run_job(job("before", SUMMARY))
    streams.start(pool, streams.stream("2s"))
    claims = pool.claims()

    # The application keeps the token that the old `dorsal` gave it.
    with traffic(pool) as flow, streams.ticking(pool, 0.3):
        streams.until_advancing(pool)
        until("a delete", lambda: flow.counts["deletes"])
        assert pool.image_tags() == [LAST_RELEASE] * 3
        upgrade()
        pool.dorsal = Client("--namespace", pool.name)
        until("the first new pod", lambda: "test" in pool.image_tags())
        pool.apply(job("meanwhile", insert("later", NUMBERS)))
        until("every pod to be new", lambda: pool.image_tags() == ["test"] * 3)
        pool.until_ready("dpool", "default")
        pool.until_succeeded("meanwhile")
        streams.until_advancing(pool)

    assert streams.progress_of(pool)["mode"] == "Append"
    pool.patch("djob", "bars", stream={"mode": "Update"})
    streams.until_equal_to_the_query(pool)

    pool.run_job(fill)
    assert pool.dorsal.sql(SUMMARY) == pool.dorsal.sql(summary("later")) == ANSWER
    assert pool.dorsal.result("before") == ANSWER
    assert pool.claims() == claims
    print(f"\n{dict(flow.counts)}; {len(flow.failures)} writes and {len(flow.failed_reads)} reads failed")


def test_the_last_release_refuses_a_newer_folder_by_name_and_changes_nothing(release, tmp_path):
    def files() -> dict:
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    arguments = [
        "run",
        "-f",
        release.source / "examples/quickstart.yaml",
        "--data",
        tmp_path,
        "--job",
        "vwap",
    ]
    answer = Client().table(*arguments)
    before = files()
    with pytest.raises(CommandFailed, match="has format 2, which needs a newer Dorsal"):
        Client(program=release.programs / "dorsal")(*arguments)
    assert files() == before
    assert Client().table(*arguments) == answer
