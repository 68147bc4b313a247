"""Many small commits."""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..queries.setting import Setting, check, time_dorsal
from ..queries.timing import Times
from ..report import Figure, note
from ..server import Server, serve, until
from .workload import BATCH_ROWS, CLIENTS, QUERIES, TABLE, insert

COMMITS = 10_000


def _append(server: Server, client: int) -> None:
    with server.connect() as query:
        for batch in range(client, COMMITS, CLIENTS):
            query(insert(batch * BATCH_ROWS, BATCH_ROWS))


def _until_compacted(server: Server, data: Path) -> None:
    partitions = len(server.rows("SELECT partition_key FROM system.replicas"))
    until("one segment for each partition", lambda: len(list(data.glob("segments/*"))) == partitions)


def _restart(setting: Setting, data: Path) -> tuple[float, Times]:
    """Return the seconds until a new server has answered a query, and then the queries' times."""
    started = time.perf_counter()
    with serve(setting.programs / "dorsal", data, TABLE) as server:
        server.rows("SELECT count(*) FROM ticks")
        return time.perf_counter() - started, time_dorsal(server, QUERIES)


def compaction(setting: Setting) -> Iterator[Figure]:
    setting.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=setting.folder) as folder:
        small, bulk, started = Path(folder, "small"), Path(folder, "bulk"), time.perf_counter()
        with serve(setting.programs / "dorsal", small, TABLE) as server:
            with ThreadPoolExecutor(CLIENTS) as threads:
                list(threads.map(_append, [server] * CLIENTS, range(CLIENTS)))
            written = time.perf_counter()
            note(f"    {COMMITS / (written - started):.0f} commits a second")
            _until_compacted(server, small)
            settled = time.perf_counter() - written
        with serve(setting.programs / "dorsal", bulk, TABLE) as server:
            server.rows(insert(0, COMMITS * BATCH_ROWS))
        (restart, ours), (_, right) = _restart(setting, small), _restart(setting, bulk)
    check(ours, right)
    ratio = sum(timed.seconds for timed in ours.values()) / sum(timed.seconds for timed in right.values())
    measured = f"{ratio:.2f}, once compaction had ended {settled:.0f} s after the last"
    yield Figure(
        f"Queries after {COMMITS:,} small commits, of their time after one", measured, "1.2", ratio <= 1.2
    )
    yield Figure("A restart then, to its first answer", f"{restart:.2f} s", "2 s", restart < 2)
