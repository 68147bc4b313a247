"""A large result, against a plain Arrow Flight server that has the same rows in memory."""

import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import feather, flight

from ..queries.setting import Setting
from ..report import Figure, require
from ..server import Server

RUNS = 7
ALL = "SELECT * FROM trades"
SMALL_MEMORIES = [512 << 20, 256 << 20]


def serve_plainly(file: Path, port: Connection) -> None:
    rows = feather.read_table(file, memory_map=False)

    class Plain(flight.FlightServerBase):  # type: ignore[misc]
        def do_get(self, _context: Any, _ticket: Any) -> Any:
            return flight.RecordBatchStream(rows)

    server = Plain("grpc://127.0.0.1:0")
    port.send(server.port)
    server.serve()


def median_seconds(fetch: Callable[[], pa.Table], rows: int) -> float:
    times = []
    for _ in range(RUNS + 1):
        start = time.perf_counter()
        require(fetch().num_rows == rows, "rows were missing")
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def plain_seconds(rows: pa.Table) -> float:
    with tempfile.NamedTemporaryFile() as file:
        feather.write_feather(rows.combine_chunks(), file.name, compression="uncompressed")
        context = multiprocessing.get_context("spawn")
        told, tell = context.Pipe()
        process = context.Process(target=serve_plainly, args=(Path(file.name), tell))
        process.start()
        try:
            require(told.poll(120), "the plain server did not start")
            with flight.connect(f"grpc://127.0.0.1:{told.recv()}") as client:
                return median_seconds(lambda: client.do_get(flight.Ticket(b"")).read_all(), rows.num_rows)
        finally:
            process.kill()


def same_client_seconds(server: Server, rows: int) -> float:
    """Fetch Dorsal's rows with the plain server's client, which leaves out what the ADBC driver costs."""
    options = flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {server.token}".encode())])
    with server.adbc() as db, db.cursor() as cursor, flight.connect(server.url) as client:
        [info], _ = cursor.adbc_execute_partitions(ALL)
        ticket = flight.FlightInfo.deserialize(info).endpoints[0].ticket
        return median_seconds(lambda: client.do_get(ticket, options).read_all(), rows)


def transfer(setting: Setting) -> Iterator[Figure]:
    ticks, count = setting.ticks(2), setting.trades // 2
    with setting.serve(ticks) as server, server.connect() as query:
        ours, rows = median_seconds(lambda: query(ALL), count), query(ALL)
        same_client = same_client_seconds(server, count)
    plain = plain_seconds(rows)
    measured = f"{plain / ours:.2f}: {rows.nbytes >> 20} MiB in {ours:.2f} s against {plain:.2f} s"
    yield Figure(
        f"{count:,} rows into pyarrow, as a share of plain Flight's rate",
        measured,
        "0.7",
        plain / ours >= 0.7,
    )
    yield Figure("The same through pyarrow's own client", f"{plain / same_client:.2f}: {same_client:.2f} s")

    for memory in SMALL_MEMORIES:
        with setting.serve(ticks, f"--memory={memory}") as server, server.connect() as query:
            seconds, peak = median_seconds(lambda: query(ALL), count), server.memory_bytes("VmHWM")
        measured = f"a peak of {peak >> 20} MiB, and {seconds:.2f} s"
        yield Figure(f"The same with {memory >> 20} MiB of memory", measured, "within it", peak <= memory)
