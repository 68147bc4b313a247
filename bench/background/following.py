"""What follows a table on one `dorsal serve`: a chain of streams, a subscriber, and many streams at once."""

import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from pyarrow import flight

from ..live.writers import insert, updates
from ..manifests import resource, stream
from ..queries.setting import Setting
from ..report import Figure, require
from ..server import Server, serve, until
from .setting import example, trades

CORRECTIONS, COMMITS, STREAMS, SECONDS = 30, 1000, 50, 10
DAILY = (
    "SELECT CAST(window_start AS DATE) AS trade_date, symbol, first(open ORDER BY minute) AS open, "
    "max(high) AS high, min(low) AS low, last(close ORDER BY minute) AS close, sum(volume) AS volume "
    "FROM minute_bars GROUP BY window_start, symbol"
)


def _table(name: str) -> str:
    columns = {"ts": "TIMESTAMP", "symbol": "VARCHAR", "price": "DOUBLE", "size": "BIGINT"}
    return resource("PartitionTable", name, columns=[{"name": n, "type": t} for n, t in columns.items()])


def _until_equal(server: Server, ours: str, right: str) -> None:
    until("the streams to catch up", lambda: server.rows(ours) == server.rows(right))


def correction(setting: Setting) -> Iterator[Figure]:
    """The time runs from the UPDATE's start until the daily bar, which is made of the minute bars, has it."""
    days = {
        "table": "minute-bars",
        "window": {"column": "minute", "size": "1d"},
        "sql": DAILY,
        "into": "daily-bars",
    }
    manifests = [*map(json.dumps, [*example("minute-bars"), example("daily-bars")[0]])]
    totals = "SELECT symbol, sum({}) AS total FROM {} GROUP BY 1 ORDER BY 1"
    with (
        trades(setting) as data,
        serve(
            setting.programs / "dorsal", data, stream([*manifests, resource("Job", "days", stream=days)])
        ) as server,
        server.connect() as query,
    ):
        _until_equal(server, totals.format("volume", "daily_bars"), totals.format("size", "trades"))
        chosen = server.rows(
            "SELECT trade_date, symbol, trade_id FROM trades WHERE trade_id % 100003 = 7 "
            f"AND size IS NOT NULL ORDER BY trade_id % 997 LIMIT {CORRECTIONS}"
        )
        times = []
        for trade in chosen:
            day = f"trade_date = '{trade['trade_date']}' AND symbol = '{trade['symbol']}'"
            volume = query(f"SELECT volume FROM daily_bars WHERE {day}")[0][0].as_py()
            started = time.perf_counter()
            query(f"UPDATE trades SET size = size + 50 WHERE {day} AND trade_id = {trade['trade_id']}")
            while query(f"SELECT volume FROM daily_bars WHERE {day}")[0][0].as_py() != volume + 50:
                require(time.perf_counter() < started + 60, "the daily bar was not corrected")
                time.sleep(0.002)
            times.append(time.perf_counter() - started)
        _until_equal(server, totals.format("volume", "minute_bars"), totals.format("size", "trades"))
    measured = (
        f"median {statistics.median(times) * 1000:.0f} ms, worst {max(times) * 1000:.0f} ms, of {len(times)}"
    )
    yield Figure("From one corrected trade to right minute and daily bars", measured, "1 s", max(times) <= 1)


@contextmanager
def _empty(setting: Setting, *manifests: str) -> Iterator[Server]:
    setting.folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=setting.folder) as folder,
        serve(setting.programs / "dorsal", Path(folder), stream([_table("ticks"), *manifests])) as server,
    ):
        yield server


def subscriber(setting: Setting) -> Iterator[Figure]:
    """The time runs from the INSERT's start, since the rows may come before its acknowledgement does."""
    with _empty(setting) as server, updates(server.adbc()) as send, ThreadPoolExecutor(1) as thread:
        options = flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {server.token}".encode())])
        changes = flight.connect(server.url).do_get(
            flight.Ticket(b'dorsal.dev/Watch {"table": "ticks"}'), options
        )
        changes.read_chunk()

        def receive() -> float:
            rows = 0
            while not (chunk := changes.read_chunk()).app_metadata or not rows:
                rows += chunk.data.num_rows
            require(rows == 100, f"a commit of 100 rows came as {rows}")
            return time.perf_counter()

        waits = []
        for batch in range(COMMITS):
            time.sleep(0.01)
            received, sql = thread.submit(receive), insert(batch)
            started = time.perf_counter()
            send(sql)
            waits.append((received.result(60) - started) * 1000)
        changes.cancel()
    p99 = statistics.quantiles(waits, n=100)[-1]
    measured = f"median {statistics.median(waits):.1f} ms, p99 {p99:.1f} ms, of {COMMITS} commits"
    yield Figure("From a commit to a subscriber", measured, "p99 50 ms", p99 < 50)


def _append_ms(setting: Setting, work: dict[str, object], count: int) -> float:
    """Return the mean time of an append, from one client that sends one after another."""
    outputs = [f"out{number}" for number in range(count)]
    jobs = [resource("Job", name, stream=work | {"table": "ticks", "into": name}) for name in outputs]
    with _empty(setting, *map(_table, outputs), *jobs) as server, updates(server.adbc()) as send:
        started, batches = time.perf_counter(), 0
        while time.perf_counter() < started + SECONDS:
            send(insert(batches))
            batches += 1
        mean = (time.perf_counter() - started) / batches * 1000
        for name in outputs:
            _until_equal(server, f"SELECT sum(size) AS n FROM {name}", "SELECT sum(size) AS n FROM ticks")
    return mean


def many(setting: Setting) -> Iterator[Figure]:
    bars = (
        "SELECT window_start AS ts, symbol, avg(price) AS price, sum(size) AS size FROM ticks GROUP BY 1, 2"
    )
    kinds: dict[str, dict[str, object]] = {
        "minute bars": {"sql": bars, "window": {"column": "ts", "size": "1m"}},
        "copies": {"sql": "SELECT * FROM ticks"},
    }
    alone = _append_ms(setting, {}, 0)
    for kind, work in kinds.items():
        ours = _append_ms(setting, work, STREAMS)
        measured = f"{ours / alone:.2f}: {ours:.2f} ms against {alone:.2f} ms"
        yield Figure(
            f"An append under {STREAMS} streams of {kind}, of its time alone",
            measured,
            "1.5",
            ours <= 1.5 * alone,
        )
