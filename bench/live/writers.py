"""Clients that each send one small INSERT after another."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, timedelta

from adbc_driver_flightsql import dbapi

from ..loading.workload import BATCH_ROWS
from ..report import require

Send = Callable[[str], object]
COUNT = "SELECT count(*) AS total, count(DISTINCT ts) AS different FROM ticks"

_ROWS = ", ".join(
    f"('@.{row:03}', 'S{row % 10}', {row * 31 % 997 / 8}, {row % 13 + 1})" for row in range(BATCH_ROWS)
)


def insert(batch: int) -> str:
    """Return 100 rows over ten symbols, within one second."""
    second = datetime(2024, 3, 1) + timedelta(seconds=batch)
    return "INSERT INTO ticks VALUES " + _ROWS.replace("@", str(second))


@contextmanager
def updates(connection: dbapi.Connection) -> Iterator[Send]:
    """Send each statement in one call, without preparing it."""
    with connection, connection.cursor() as cursor:

        def send(sql: str) -> None:
            cursor.adbc_statement.set_sql_query(sql)
            cursor.adbc_statement.execute_update()

        yield send


def measure(
    connect: Callable[[], AbstractContextManager[Send]],
    count: Callable[[], tuple[int, ...]],
    clients: int,
    seconds: float,
) -> dict[str, float]:
    """Return the commits a second, and the median and the 99th percentile of their milliseconds."""
    batches, started = itertools.count(), time.perf_counter()

    def client(_: int) -> list[float]:
        waits = []
        with connect() as send:
            while (sent := time.perf_counter()) < started + seconds:
                send(insert(next(batches)))
                waits.append((time.perf_counter() - sent) * 1000)
        return waits

    with ThreadPoolExecutor(clients) as threads:
        waits = [wait for own in threads.map(client, range(clients)) for wait in own]
    rate, rows = len(waits) / (time.perf_counter() - started), len(waits) * BATCH_ROWS
    require((found := count()) == (rows, rows), f"the table has {found} of {rows} rows")
    return {"rate": rate, "median": statistics.median(waits), "p99": statistics.quantiles(waits, n=100)[-1]}
