"""The part of the exchanges case that runs inside the test cluster."""

import json
import time

from support import WORKERS, lab
from support.manifests import job, resource, table
from support.metrics import metric
from support.namespace import Namespace, temporary_namespace

from ..report import note, require

ROWS, BUCKETS, RUNS = 20_000_000, 48, 3
JOIN = "SELECT count(*), sum(a.n - b.n) FROM a JOIN b ON a.k = b.k"
# Its first stage takes nearly all the time.
SLOW = """
    SELECT count(*) AS n, max(digest) AS most FROM (
      SELECT k % 1000000, max(md5(md5(md5(md5(md5(md5(CAST(n AS VARCHAR)))))))) AS digest FROM a GROUP BY 1)
"""


def fill(pool: Namespace, workers: int) -> None:
    """In each table, `k` is the row numbers in another order."""
    levels = [{"column": "n", "type": "Hash", "buckets": BUCKETS}]
    columns, copies = {"n": "BIGINT", "k": "BIGINT"}, min(workers, 2)
    pool.apply(resource("WorkerPool", "default", workers=workers))
    pool.create_tables(*(table(name, columns, partitionBy=levels, replicationFactor=copies) for name in "ab"))
    for name, prime in [("a", 7919), ("b", 104729)]:
        pool.dorsal.sql(f"INSERT INTO {name} SELECT value, value * {prime} % {ROWS} FROM range({ROWS})")
    # Compaction would count as the join's work.
    commits = None
    while commits != (commits := pool.dorsal.sql("SELECT count(*) FROM system.commits")):
        time.sleep(20)


def join_work(pool: Namespace, workers: int) -> list[list[float]]:
    """Each worker's CPU seconds and bytes for one warm join."""
    pods = [pool.get("pod", f"default-worker-{at}") for at in range(workers)]

    def used() -> list[tuple[float, float]]:
        return [
            (
                metric(pod, "dorsal_process_cpu_seconds_total"),
                metric(pod, "dorsal_peer_bytes_total", purpose="Subtasks"),
            )
            for pod in pods
        ]

    pool.dorsal.sql(JOIN)
    before = used()
    for _ in range(RUNS):
        require(pool.dorsal.sql(JOIN) == [(ROWS, 0)], "the join is wrong")
    return [[(b - a) / RUNS for a, b in zip(*pair, strict=True)] for pair in zip(before, used(), strict=True)]


def lose_coordinator(pool: Namespace) -> dict[str, float]:
    """The fault strikes after two thirds of the Job's usual time."""
    started = time.monotonic()
    right = pool.run_job(job("undisturbed", SLOW, previewRows=1))["result"]
    usual, pods = time.monotonic() - started, {name: pool.get("pod", name) for name in WORKERS}
    before = {name: metric(pod, "dorsal_subtasks_total") for name, pod in pods.items()}
    started = time.monotonic()
    pool.apply(job("disturbed", SLOW, previewRows=1))
    time.sleep(usual * 2 / 3)
    coordinator = pods.pop(pool.status("djob", "disturbed")["coordinator"])
    finished = sum(metric(pod, "dorsal_subtasks_total") - before[name] for name, pod in pods.items())
    lab.kill(coordinator)
    struck = time.monotonic() - started
    status = pool.until_succeeded("disturbed")
    require(status["result"] == right and status["attempts"] == 2, f"the Job ended with {status}")
    times = {"usual": usual, "struck": struck, "ended": time.monotonic() - started}
    return times | {"finished": finished, "taken_over": status["subtasks"].get("takenOver", 0)}


def main() -> None:
    joins = {}
    for workers in (1, 2, 3, 4, 8):
        note(f"  {workers} workers")
        with temporary_namespace() as pool:
            fill(pool, workers)
            joins[workers] = join_work(pool, workers)
            if workers == len(WORKERS):
                coordinator = lose_coordinator(pool)
    print(json.dumps({"joins": joins, "coordinator": coordinator}))


if __name__ == "__main__":
    main()
