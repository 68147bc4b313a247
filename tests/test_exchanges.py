"""Work that does not follow the partitioning, on a pool with its default settings."""

import pytest

from support import WORKERS, lab
from support.manifests import PARTITIONS, job, map_reduce, numbers, table
from support.namespace import Namespace
from support.waiting import until

ROWS, KEYS = 600_000, 150_000
# Each row has this many partners, so the join's own subtasks are as good as endless.
ENDLESS_JOIN = "SELECT sum(a.n * b.n % 7) FROM many a JOIN many b ON a.n % 3 = b.n % 3"
WHOLE_KEYS = """
    from collections import Counter
    def map(table): return Counter(Counter(table["k"].to_pylist()).values()) + Counter(calls=1)
    def reduce(a, b): return a + b
    def final(sizes): return {"split": sizes.pop("calls") > 1, "sizes": str(dict(sizes))}
"""


@pytest.fixture(scope="module")
def many(namespace: Namespace) -> Namespace:
    levels = [{"column": "k", "type": "Hash", "buckets": PARTITIONS}]
    namespace.create_tables(
        numbers("many"), table("dealt", {"k": "BIGINT", "n": "BIGINT"}, partitionBy=levels)
    )
    namespace.edit_pool(python={"enabled": True})
    namespace.until_ready("dpool", "default")
    namespace.dorsal.sql(f"INSERT INTO many SELECT value FROM range({ROWS})")
    return namespace


def test_all_workers_share_a_join_on_no_partition_key(many):
    sql = f"SELECT count(*), sum(a.n + b.n) FROM many a JOIN many b ON a.n + 0 = {ROWS - 1} - b.n"
    counts = many.run_job(job("mirror", sql))["subtasks"]
    assert many.dorsal.result("mirror") == [(ROWS, ROWS * (ROWS - 1))]
    assert counts["completed"] > 2 * PARTITIONS
    assert sorted(counts["byWorker"]) == WORKERS


def test_an_insert_deals_its_rows_into_other_partitions(many):
    many.dorsal.sql(f"INSERT INTO dealt SELECT n % {KEYS}, n FROM many")
    assert many.dorsal.sql("SELECT count(*), count(DISTINCT n) FROM dealt") == [(ROWS, ROWS)]
    assert many.dorsal.sql("SELECT n FROM dealt WHERE k = 7 ORDER BY n") == [
        (n,) for n in range(7, ROWS, KEYS)
    ]


def test_keep_together_gives_each_call_whole_keys(many):
    many.run_job(map_reduce("keys", WHOLE_KEYS, f"SELECT n % {KEYS} AS k FROM many", keepTogether=["k"]))
    assert many.dorsal.result("keys") == [(True, str({ROWS // KEYS: KEYS}))]


def test_the_next_attempt_takes_over_the_scans_of_the_workers_that_live(many):
    def until_scanned(attempt: int) -> dict:
        def has_scanned(status: dict) -> bool:
            scans = status.get("subtasks", {}).get("completed", 0)
            return status.get("attempts") == attempt and scans >= 2 * PARTITIONS

        return until(f"the scans of attempt {attempt}", lambda: many.status("djob", "endless"), has_scanned)

    many.apply(job("endless", ENDLESS_JOIN))
    first = until_scanned(1)
    lab.kill(many.get("pod", first["coordinator"]), "worker")
    kept = 2 * PARTITIONS - first["subtasks"]["byWorker"][first["coordinator"]]
    assert until_scanned(2)["subtasks"]["takenOver"] == kept
    many.kubectl("delete", "djob", "endless")
