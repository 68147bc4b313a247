"""The table of trades with a key and without: ingests, queries and updates."""

import os
import shutil
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..data import TICKS
from ..queries.setting import QUERIES, Setting, check, time_dorsal
from ..queries.timing import ALLOWANCE_SECONDS, Times
from ..report import Figure, require
from ..server import Server, serve

PLAIN = (TICKS / "tables.yaml").read_text()
KEYED = PLAIN.replace("  sortBy:", "  key: {columns: [trade_date, symbol, ts, trade_id]}\n  sortBy:", 1)
BATCH_ROWS, NEW_ROWS = 10_000, 9_000
INGEST_SECONDS, FEED_BATCHES_A_SECOND = 15, 10
SYMBOLS = pa.array([f"S{number:03}" for number in range(500)])
UPDATES = 30


def _batch(number: int) -> pa.Table:
    """Return trades of a day after all the others. The first tenth are the last of the batch before."""
    ids = np.arange(number * NEW_ROWS, number * NEW_ROWS + BATCH_ROWS)
    ts = np.datetime64("2025-01-02", "ns") + ids * np.timedelta64(100, "us")
    columns = {"ts": ts, "trade_date": ts.astype("datetime64[D]"), "symbol": SYMBOLS.take(ids * 7919 % 500)}
    return pa.table(columns | {"price": ids % 997 / 8, "size": ids % 13 + 1, "trade_id": ids})


def _feed(server: Server, is_keyed: bool, stop: threading.Event, interval: float = 0) -> int:
    """Ingest until `stop`, and return the number of batches."""
    started, batches = time.monotonic(), 0
    with server.adbc() as db, db.cursor() as cursor:
        while not stop.wait(max(0, started + batches * interval - time.monotonic())):
            cursor.adbc_ingest("trades", _batch(batches), mode="append")
            batches += 1
    [found] = server.rows("SELECT count(*) AS n FROM trades WHERE trade_date = '2025-01-02'")
    rows = (batches - 1) * NEW_ROWS + BATCH_ROWS if is_keyed else batches * BATCH_ROWS
    require(found["n"] == rows, f"the feed left {found['n']} rows, and not {rows}")
    return batches


def ingest(setting: Setting) -> Iterator[Figure]:
    rates = []
    for manifests in (KEYED, PLAIN):
        with (
            tempfile.TemporaryDirectory(dir=setting.folder) as folder,
            serve(setting.programs / "dorsal", Path(folder), manifests) as server,
        ):
            stop = threading.Event()
            threading.Timer(INGEST_SECONDS, stop.set).start()
            rates.append(_feed(server, manifests == KEYED, stop) * BATCH_ROWS / INGEST_SECONDS)
    measured = f"{rates[0] / rates[1]:.2f}: {rates[0]:,.0f} rows a second against {rates[1]:,.0f}"
    yield Figure(
        "Ingests into a keyed table, of the rate with no key", measured, "0.7", rates[0] >= 0.7 * rates[1]
    )


@contextmanager
def _copy_of_ticks(setting: Setting, manifests: str) -> Iterator[Server]:
    """Stored files never change, so the copy can be made of links."""
    ticks = setting.ticks()
    with setting.serve(ticks), tempfile.TemporaryDirectory(dir=setting.folder) as folder:
        for part in ("segments", "commits", "checkpoints"):
            source = ticks.folder.with_name("data") / part
            shutil.copytree(source, Path(folder, part), copy_function=os.link)
        with serve(setting.programs / "dorsal", Path(folder), manifests) as server:
            yield server


def _under_feed(server: Server, is_keyed: bool) -> Times:
    stop = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        feeding = thread.submit(_feed, server, is_keyed, stop, 1 / FEED_BATCHES_A_SECOND)
        try:
            return time_dorsal(server, QUERIES)
        finally:
            stop.set()
            feeding.result()


def _literal(value: object) -> str:
    return str(value) if isinstance(value, int) else f"'{value}'"


def _update_seconds(server: Server) -> list[float]:
    """Each row is in another place among the 20 million."""
    keys = server.rows(
        "SELECT trade_date, symbol, CAST(ts AS VARCHAR) AS ts, trade_id FROM trades "
        f"WHERE trade_id % 100003 = 7 ORDER BY trade_id % 997 LIMIT {UPDATES}"
    )
    times = []
    with server.connect() as query:
        for key in keys:
            found = " AND ".join(f"{column} = {_literal(value)}" for column, value in key.items())
            started = time.perf_counter()
            query(f"UPDATE trades SET size = -1 WHERE {found}")
            times.append(time.perf_counter() - started)
    changed = server.rows("SELECT count(*) AS n FROM trades WHERE size = -1")
    require(changed == [{"n": UPDATES}], f"{UPDATES} updates changed {changed}")
    return times


def _ratio(ours: Times, other: Times) -> float:
    pairs = ((ours[name].seconds, other[name].seconds) for name in other)
    return statistics.geometric_mean((a + ALLOWANCE_SECONDS) / (b + ALLOWANCE_SECONDS) for a, b in pairs)


def queries(setting: Setting) -> Iterator[Figure]:
    with _copy_of_ticks(setting, PLAIN) as server:
        plain, plain_fed = time_dorsal(server, QUERIES), _under_feed(server, False)
    with _copy_of_ticks(setting, KEYED) as server:
        keyed, keyed_fed = time_dorsal(server, QUERIES), _under_feed(server, True)
        updates = _update_seconds(server)
    check(keyed, plain)
    at_rest, fed, median = _ratio(keyed, plain), _ratio(keyed_fed, plain), statistics.median(updates)
    yield Figure(
        "Tick queries on a keyed table, of those with no key", f"{at_rest:.2f}", "1.1", at_rest <= 1.1
    )
    measured = f"{fed:.2f}; with no key, the feed makes it {_ratio(plain_fed, plain):.2f}"
    yield Figure(f"The same under {FEED_BATCHES_A_SECOND} ingests a second", measured, "2", fed <= 2)
    measured = f"a median of {median * 1000:.0f} ms, and {max(updates) * 1000:.0f} ms at worst"
    yield Figure("`UPDATE` of one row among 20 million", measured, "50 ms", median <= 0.05)
