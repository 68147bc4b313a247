"""Ticks that arrive in order, a stream that makes bars of them, and the query that must agree with it."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from support import lab
from support.flight import Application
from support.manifests import resource, table
from support.namespace import Namespace
from support.traffic import ERRORS
from support.waiting import until, until_equal

TICKS = table(
    "ticks",
    {"ts": "TIMESTAMP", "symbol": "VARCHAR", "price": "DOUBLE"},
    partitionBy=[{"column": "symbol", "type": "Hash", "buckets": 4}],
    sortBy=["symbol", "ts"],
)
BARS = table("bars", {"start": "TIMESTAMP", "symbol": "VARCHAR", "open": "DOUBLE", "ticks": "BIGINT"})
SELECT = "SELECT {} AS start, symbol, first(price ORDER BY ts), count(*) FROM ticks {} GROUP BY 1, 2"


def stream(lateness: str, mode: str | None = None, **spec: object) -> dict:
    window = {"column": "ts", "size": "1s", "lateness": lateness}
    work = {"table": "ticks", "window": window, "sql": SELECT.format("window_start", ""), "into": "bars"}
    return resource("Job", "bars", stream=work | ({"mode": mode} if mode else {}), **spec)


def append(first_ms: int, count: int) -> str:
    """Return a statement that adds a tick for each millisecond."""
    columns = "to_timestamp_millis(value), 'S' || (value % 10), value * 31 % 997 / 8.0"
    return f"INSERT INTO ticks SELECT {columns} FROM range({first_ms}, {first_ms + count})"


@contextmanager
def ticking(pool: Namespace, pause_seconds: float) -> Iterator[None]:
    """A write that fails is not repeated. The exit checks the bars against the ticks that are there."""
    stop = threading.Event()

    def write() -> None:
        application, first = Application(pool, timeout_seconds=15), 0
        while not stop.wait(pause_seconds):
            with suppress(*ERRORS):
                application.sql(append(first, 300))
            first += 300
        application.disconnect()

    with ThreadPoolExecutor(1) as threads:
        writer = threads.submit(write)
        try:
            yield
        finally:
            stop.set()
            writer.result()
    pool.until_workers_are_up()
    [(rows,)] = pool.dorsal.sql("SELECT count(*) FROM ticks")
    progress = until("all ticks to be read", lambda: progress_of(pool), lambda seen: seen["readRows"] == rows)
    is_append = progress["mode"] == "Append"
    until_equal_to_the_query(pool, f"WHERE ts < '{progress['closedUntil']}'" if is_append else "")
    assert (progress["lateRows"], progress["lagRows"]) == (0, 0)


def until_equal_to_the_query(pool: Namespace, where: str = "", size: str = "1 second") -> None:
    expected = pool.dorsal.sql(SELECT.format(f"date_bin('{size}', ts)", where) + " ORDER BY 1, 2")
    until_equal("the query's bars", lambda: pool.dorsal.sql("SELECT * FROM bars ORDER BY 1, 2"), expected)


def progress_of(pool: Namespace) -> dict:
    status = pool.status("djob", "bars")
    assert status["phase"] in {"Pending", "Running"}, status["message"]
    return status["stream"]


def until_advancing(pool: Namespace) -> dict:
    """Return the status once the current attempt has made progress, and more bars have been written."""
    before = progress_of(pool)["writtenRows"]

    def advances(status: dict) -> bool:
        return (
            status.get("forgivenAttempts") == status["attempts"] - 1
            and progress_of(pool)["writtenRows"] > before
        )

    return until("the stream to advance", lambda: pool.status("djob", "bars"), advances)


def start(pool: Namespace, job: dict) -> None:
    pool.create_tables(TICKS, BARS)
    pool.apply(job)
    pool.kubectl("wait", "--for=condition=Ready", "djob/bars", "--timeout=3m")


def kill_coordinator(pool: Namespace) -> None:
    """Return once there is a new attempt. The pod is deleted too, so the kubelet does not back off."""
    before = until_advancing(pool)
    lab.kill(pool.get("pod", before["coordinator"]))
    pool.delete_pod(before["coordinator"])
    until("a new attempt", lambda: pool.status("djob", "bars")["attempts"] > before["attempts"])
    pool.until_workers_are_up()
