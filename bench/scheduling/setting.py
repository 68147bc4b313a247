"""A server with the trades, and the busy jobs that run on it."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from ..data import TICKS, Ticks
from ..manifests import resource, stream
from ..server import CORES, Server, serve, until
from .workload import BUSY, BUSY_SCRIPT, check


def busy_job(name: str, priority: int, parallelism: int) -> str:
    return resource("Job", name, sql=BUSY_SCRIPT, priority=priority, parallelism=parallelism)


def working(server: Server) -> dict[str, float]:
    """Return the CPU seconds of each running job that has begun to scan, by its name or else its id."""
    rows = server.rows(
        "SELECT coalesce(name, id) AS job, cpu_seconds FROM system.jobs "
        "WHERE state = 'Running' AND subtasks_total > 0"
    )
    return {row["job"]: row["cpu_seconds"] for row in rows}


def until_working(server: Server, jobs: int) -> None:
    until(f"{jobs} jobs to be working", lambda: len(working(server)) == jobs)


def warm(server: Server, busy_answer: pa.Table) -> None:
    """Fill the cache with what the busy query reads, and check its answer."""
    with server.connect(priority=9, parallelism=CORES) as query:
        check(query(BUSY), busy_answer)


@dataclass(frozen=True)
class Bench:
    """What every case starts from."""

    program: Path
    folder: Path
    ticks: Ticks
    seconds: float
    memory_bytes: int

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            yield Path(folder)

    def serve(
        self, *flags: str, jobs: Sequence[str] = (), data: Path | None = None
    ) -> AbstractContextManager[Server]:
        """The `jobs` start with the server, all at once."""
        manifests = (TICKS / "tables.yaml").read_text() + stream([*jobs])
        return serve(self.program, data or self.data, manifests, *flags)
