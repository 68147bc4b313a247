"""A full volume refuses new rows and nothing else, and its claim grows in place."""

import json
from contextlib import contextmanager

import pytest

from support import WORKERS, lab
from support.commands import CommandFailed, run
from support.manifests import ANSWER, NUMBERS, SUMMARY, insert, summary_of
from support.traffic import traffic
from support.volumes import suspended
from support.waiting import until, until_equal

SHRINK = 'cp -a "$0" /run/v && mount -t tmpfs -o size=32m tmpfs "$0" && cp -a /run/v/. "$0" && rm -r /run/v'
# It leaves 1.5 MiB, which is within the reserve.
FILL = 'fallocate --length $(($(stat -f -c "%a * %S" "$0") - (3 << 19))) "$0/ballast"'


@contextmanager
def expansion_allowed():
    def allow(allowed):
        run(
            "kubectl",
            "patch",
            "storageclass",
            "local",
            "--patch",
            json.dumps({"allowVolumeExpansion": allowed}),
        )

    allow(True)
    try:
        yield
    finally:
        allow(False)


def requests(pool) -> set[str]:
    return {claim["spec"]["resources"]["requests"]["storage"] for claim in pool.items("pvc")}


@pytest.mark.long
def test_writes_fail_naming_the_disk_until_it_has_grown(pool):
    claims = pool.claims()
    # With one full disk the third worker would stand in.
    disks = [(lab.node_of(pool.get("pod", worker)), pool.volume(worker)) for worker in WORKERS[:2]]
    with suspended(pool):
        for node, volume in disks:
            lab.on(node, "bash", "-c", SHRINK, volume)
    pool.until_healed()

    with traffic(pool):
        for node, volume in disks:
            lab.on(node, "bash", "-c", FILL, volume)
        with pytest.raises(CommandFailed, match=r"default-worker-[01]: the disk is full"):
            pool.dorsal.sql(insert("numbers", range(1)))
        assert pool.dorsal.sql(SUMMARY) == ANSWER
        assert pool.dorsal.sql("DELETE FROM numbers WHERE n > 900") == [(100,)]

        pool.edit_pool(storage={"size": "20Gi"}, podAnnotations={"restarted": "once"})
        assert "storageclass" in pool.until_pool_is("ResizeRefused")
        with expansion_allowed():
            until_equal("the claims' requests", lambda: requests(pool), {"20Gi"})
        assert "has yet to grow to 20Gi" in pool.until_pool_is("Resizing")
        # The lab has no driver that would do this.
        for claim in claims:
            grown = '{"status": {"capacity": {"storage": "20Gi"}}}'
            pool.kubectl("patch", "pvc", claim, "--subresource=status", "--type=merge", "--patch", grown)
        for node, volume in disks:
            lab.on(node, "mount", "-o", "remount,size=64m", volume)
    assert pool.dorsal.sql(SUMMARY) == summary_of(NUMBERS[:900])
    assert pool.claims() == claims


@pytest.mark.long
def test_history_goes_before_a_write_fails_and_an_event_says_so(pool):
    nodes = {worker: lab.node_of(pool.get("pod", worker)) for worker in WORKERS}
    with suspended(pool):
        for worker, node in nodes.items():
            lab.on(node, "bash", "-c", SHRINK, pool.volume(worker))
    pool.until_healed()
    pool.dorsal.sql("CREATE TABLE noise (x DOUBLE) WITH (replication_factor = 3)")
    [(empty,)] = pool.dorsal.sql("SELECT max(sequence) FROM system.commits")

    # Each round leaves about 5 MiB of history on a volume of 32 MiB.
    for _ in range(10):
        pool.dorsal.sql("INSERT OVERWRITE noise SELECT random() FROM range(700000)")
    until("the Event", lambda: ("Warning", "HistoryGivenUp") in pool.events("default"))
    with pytest.raises(CommandFailed, match="the earliest time that is kept is"):
        pool.dorsal.sql(f"SELECT count(*) FROM noise FOR SYSTEM_TIME AS OF {empty + 1}")
    assert pool.dorsal.sql("SELECT count(*) FROM noise") == [(700_000,)]


@pytest.mark.long
def test_the_claim_of_a_pod_that_is_down_grows_too(pool):
    claims = pool.claims()
    with lab.cordoned(lab.node_of(pool.get("pod", WORKERS[0]))), expansion_allowed():
        pool.delete_pod(WORKERS[0])
        pool.until_pool_is("Unschedulable")
        pool.edit_pool(storage={"size": "20Gi"})
        until_equal("the claims' requests", lambda: requests(pool), {"20Gi"})
    assert pool.claims() == claims
