"""The part of the benchmark that runs inside the test cluster."""

import json
import time
from collections.abc import Callable
from statistics import median

from support import WORKERS
from support.flight import Application
from support.manifests import resource
from support.namespace import Namespace, temporary_namespace

from ..report import note, require
from ..server import until

TABLES, PER_SCRIPT, CREATIONS, ROUNDS = 5000, 100, 50, 200
# A pool swaps its head at most every 50 ms, and that wait would hide the cost of a write.
PAUSE_SECONDS = 0.06
STATEMENTS: dict[str, Callable[[int], tuple[str, list[tuple[int]]]]] = {
    "A lookup": lambda at: (f"SELECT price FROM quotes WHERE id = {at}", [(2 * at,)]),
    "An insert": lambda at: (f"INSERT INTO quotes VALUES ({10_000 + at}, 0)", [(1,)]),
}


def timed(application: Application, sql: str, expected: list[tuple[int]]) -> float:
    """Return milliseconds."""
    time.sleep(PAUSE_SECONDS)
    started = time.perf_counter()
    answer = application.sql(sql)
    taken = time.perf_counter() - started
    require(answer == expected, f"{sql} gave {answer}")
    return 1000 * taken


def start(pool: Namespace) -> list[Application]:
    """Return a client of each worker."""
    pool.apply(resource("WorkerPool", "default"))
    pool.until_ready("dpool", "default")
    workers = [Application(pool, worker, timeout_seconds=300) for worker in WORKERS]
    workers[0].sql("CREATE TABLE quotes AS SELECT value AS id, 2 * value AS price FROM range(10000)")
    return workers


def create(workers: list[Application], at: int) -> float:
    sql = f"CREATE TABLE new_{at} AS SELECT * FROM quotes WHERE id < 1000"
    taken = timed(workers[at % len(workers)], sql, [(1000,)])
    for worker in workers:
        require(worker.sql(f"SELECT count(*) FROM new_{at}") == [(1000,)], "a worker lacks the new rows")
    return taken


def fill(pool: Namespace, application: Application) -> None:
    """Add tables of one row, and return once the operator has given each a status."""
    for first in range(1 + CREATIONS, TABLES, PER_SCRIPT):
        numbers = range(first, min(first + PER_SCRIPT, TABLES))
        application.sql(";".join(f"CREATE TABLE other_{n} AS SELECT {n} AS n" for n in numbers))
    note("the tables are made")

    def are_shown() -> bool:
        time.sleep(10)
        return pool.kubectl("get", "ptable", "--no-headers").count("Serving") == TABLES

    until("the tables' resources", are_shown)
    note("the tables are shown")


def statements(application: Application) -> dict[str, float]:
    # Compaction and the operator settle first.
    time.sleep(30)
    return {
        what: median(timed(application, *statement(at)) for at in range(ROUNDS))
        for what, statement in STATEMENTS.items()
    }


def main() -> None:
    with temporary_namespace() as pool:
        workers = start(pool)
        one = statements(workers[0])
        creations = [create(workers, at) for at in range(CREATIONS)]
        fill(pool, workers[0])
        many = statements(workers[0])
    pairs = {what: (one[what], many[what]) for what in STATEMENTS}
    print(json.dumps({"create": (median(creations), max(creations)), "statements": pairs}))


if __name__ == "__main__":
    main()
