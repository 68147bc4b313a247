"""Small calls: one client's, and a crowd's."""

import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pyarrow import flight

from ..queries.setting import Setting
from ..report import Figure, require
from ..server import serve

ROUNDS, CALLS = 20, 200
CLIENTS, SECONDS = 200, 30
LOOKUP = "SELECT count(*) AS n FROM trades WHERE symbol = ? AND trade_date = ?"


def median_microseconds(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """They take turns, so that all meet the same noise. The first round only warms up."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS + 1):
        for name, call in calls.items():
            for _ in range(CALLS):
                start = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken[CALLS:]) * 1e6 for name, taken in times.items()}


def latency(setting: Setting) -> Iterator[Figure]:
    with (
        tempfile.TemporaryDirectory() as data,
        serve(setting.programs / "dorsal", Path(data), "") as server,
        server.adbc() as db,
        db.cursor() as cursor,
        flight.connect(server.url) as bare,
    ):
        options = flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {server.token}".encode())])
        nothing = flight.Action("ClosePreparedStatement", b"")

        def select() -> None:
            cursor.execute("SELECT 1")
            require(cursor.fetch_arrow_table()[0][0].as_py() == 1, "SELECT 1 gave another value")

        def round_trips() -> None:
            """A query needs two calls. The server answers these two with nothing."""
            for _ in range(2):
                list(bare.do_action(nothing, options))

        took = median_microseconds({"select": select, "bare": round_trips, "driver": db.adbc_get_table_types})
        own, servers = time.process_time(), server.cpu_seconds()
        for _ in range(ROUNDS * CALLS):
            select()
        own, servers = time.process_time() - own, server.cpu_seconds() - servers
    select_us, ratio = took["select"], took["select"] / took["bare"]
    measured = f"{ratio:.2f}: {select_us:.0f} µs against {took['bare']:.0f} µs"
    yield Figure("A warm `SELECT 1`, against two bare gRPC calls", measured, "3 times", ratio <= 3)
    measured = f"{select_us / took['driver']:.2f}: against {took['driver']:.0f} µs"
    yield Figure("The same, against the driver's two calls for a constant", measured)
    own_us, servers_us = (seconds / ROUNDS / CALLS * 1e6 for seconds in (own, servers))
    yield Figure("Its CPU time", f"{own_us:.0f} µs in the client, {servers_us:.0f} µs in the server")


def crowd(setting: Setting) -> Iterator[Figure]:
    with setting.serve(setting.ticks()) as server:
        known = server.rows("SELECT symbol, trade_date, count(*) AS n FROM trades GROUP BY ALL ORDER BY 1, 2")
        together = threading.Barrier(CLIENTS, timeout=300)

        def client(number: int) -> list[float]:
            times: list[float] = []
            with server.adbc() as db, db.cursor() as cursor:
                together.wait()
                end = time.monotonic() + SECONDS
                while (start := time.monotonic()) < end:
                    wanted = known[(number * 7919 + len(times) * 104729) % len(known)]
                    cursor.execute(LOOKUP, (wanted["symbol"], wanted["trade_date"]))
                    require(cursor.fetchall() == [(wanted["n"],)], f"a lookup of {wanted} was wrong")
                    times.append(time.monotonic() - start)
            return times

        with ThreadPoolExecutor(CLIENTS) as clients:
            runs = [clients.submit(client, number) for number in range(CLIENTS)]
    errors = [run.exception() for run in runs if run.exception()]
    times = [taken for run in runs if not run.exception() for taken in run.result()]
    require(bool(times), f"every client failed: {errors[:1]}")
    measured = (
        f"{len(errors)} errors in {len(times):,} lookups, {len(times) / SECONDS:.0f} a second, "
        f"p99 {statistics.quantiles(times, n=100)[98] * 1000:.0f} ms"
    )
    yield Figure(f"{CLIENTS} clients doing lookups at once", measured, "no error", not errors)
