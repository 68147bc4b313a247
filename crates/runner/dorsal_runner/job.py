"""One of a job's processes. It holds either a mapReduce or one SQL function.

A message is a letter, a length of eight bytes and a payload. Each of the worker's is answered by
`DONE` or `FAILED`, except for `ROWS`.
"""

import os
import socket
import struct
import sys

import pyarrow as pa

from . import tracebacks
from .function import Function
from .map_reduce import MapReduce

HEADER = struct.Struct("<cQ")
LOAD, ROWS, MAP, TAKE, ADD, FINISH = b"L", b"R", b"M", b"T", b"A", b"F"
INITIAL, END_ROUND, DEFINE, CALL = b"I", b"N", b"U", b"C"
DONE, FAILED, OUT_OF_MEMORY = b"D", b"E", b"O"


def serve(connection: socket.socket) -> None:
    """Answer the worker for as long as it asks."""
    _start_afresh()
    job, function = MapReduce(), Function()
    steps = {LOAD: job.load, MAP: job.map, TAKE: job.take, ADD: job.add, FINISH: job.finish}
    steps |= {INITIAL: job.initial, END_ROUND: job.end_round, DEFINE: function.define, CALL: function.call}
    while True:
        kind, length = HEADER.unpack(_receive(connection, HEADER.size))
        payload = _receive(connection, length)
        if kind == ROWS:
            job.take_rows(payload)
            continue
        try:
            outcome, reply = DONE, steps[kind](payload)
        except BaseException as error:
            outcome = OUT_OF_MEMORY if isinstance(error, MemoryError) else FAILED
            reply = tracebacks.describe(error).encode(errors="replace")
        sys.stdout.flush()
        connection.sendall(HEADER.pack(outcome, len(reply)))
        connection.sendall(reply)


def _start_afresh() -> None:
    # By line, so that a crash loses nothing.
    sys.stdout = sys.stderr = os.fdopen(
        1, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False
    )
    pa.set_cpu_count(1)
    # Every fork would otherwise draw the same numbers.
    if random := sys.modules.get("numpy.random"):
        random.seed()


def _receive(connection: socket.socket, length: int) -> pa.Buffer:
    buffer = pa.allocate_buffer(length)
    left = memoryview(buffer)
    while left:
        if not (count := connection.recv_into(left)):
            raise SystemExit
        left = left[count:]
    return buffer
