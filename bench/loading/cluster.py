"""The part of the case appends that runs inside the test cluster."""

import itertools
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from support.flight import Application
from support.namespace import temporary_namespace

from ..report import require
from .workload import BATCH_ROWS, CLIENTS, TABLE, insert

SECONDS = 30


def main() -> None:
    with temporary_namespace() as pool:
        pool.create_tables(json.loads(TABLE))
        # The Service lags behind its pods.
        time.sleep(5)
        application, batches = Application(pool), itertools.count()
        started = time.perf_counter()

        def client(_: int) -> list[float]:
            waits = []
            while (sent := time.perf_counter()) < started + SECONDS:
                application.sql(insert(next(batches) * BATCH_ROWS, BATCH_ROWS))
                waits.append((time.perf_counter() - sent) * 1000)
            application.disconnect()
            return waits

        with ThreadPoolExecutor(CLIENTS) as threads:
            waits = [wait for own in threads.map(client, range(CLIENTS)) for wait in own]
        rate, rows = len(waits) / (time.perf_counter() - started), len(waits) * BATCH_ROWS
        found = pool.dorsal.sql("SELECT count(*) AS total, count(DISTINCT ts) AS different FROM ticks")
        require(found == [(rows, rows)], f"the table has {found} of {rows} rows")
    print(
        json.dumps(
            {"rate": rate, "median": statistics.median(waits), "p99": statistics.quantiles(waits, n=100)[-1]}
        )
    )


if __name__ == "__main__":
    main()
