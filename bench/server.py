"""Starts `dorsal serve` on loopback, and watches it through SQL and /proc."""

import os
import re
import secrets
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from adbc_driver_flightsql import DatabaseOptions, dbapi

from .report import require

ROOT = Path(__file__).resolve().parents[1]
CORES = len(os.sched_getaffinity(0))
PATIENCE_SECONDS = 300

T = TypeVar("T")
Query = Callable[[str], pa.Table]
Connect = Callable[[], AbstractContextManager[Query]]


def until(what: str, found: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := found()):
        require(time.monotonic() < deadline, f"gave up waiting for {what}")
        time.sleep(0.1)
    return value


def memory_bytes(pid: int, field: str) -> int:
    """Return a field of /proc/PID/status."""
    [kib] = re.findall(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kib) << 10


@dataclass(frozen=True)
class Server:
    program: Path
    process: subprocess.Popen[bytes]
    url: str
    token: str

    def adbc(self, priority: int = 4, parallelism: int = 2) -> dbapi.Connection:
        header = DatabaseOptions.RPC_CALL_HEADER_PREFIX.value
        options = {
            DatabaseOptions.AUTHORIZATION_HEADER.value: f"Bearer {self.token}",
            DatabaseOptions.TIMEOUT_FETCH.value: str(PATIENCE_SECONDS),
            f"{header}x-dorsal-priority": str(priority),
            f"{header}x-dorsal-parallelism": str(parallelism),
        }
        return dbapi.connect(self.url, db_kwargs=options, autocommit=True)

    @contextmanager
    def connect(self, priority: int = 4, parallelism: int = 2) -> Iterator[Query]:
        with self.adbc(priority, parallelism) as db, db.cursor() as cursor:

            def query(sql: str) -> pa.Table:
                cursor.execute(sql)
                return cursor.fetch_arrow_table()

            yield query

    def start(
        self, *arguments: str, stdin: int | None = None, stdout: int = subprocess.DEVNULL
    ) -> subprocess.Popen[bytes]:
        """Start a client command."""
        env = os.environ | {"DORSAL_URL": self.url, "DORSAL_TOKEN": self.token}
        command = [str(self.program), *arguments]
        return subprocess.Popen(command, env=env, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE)

    def run(self, *arguments: str) -> bytes:
        client = self.start(*arguments, stdout=subprocess.PIPE)
        printed, said = client.communicate()
        require(client.returncode == 0, f"dorsal {arguments[0]} failed: {said.decode()}")
        return printed

    def rows(self, sql: str) -> list[dict[str, Any]]:
        with self.connect(priority=9) as query:
            return list(query(sql).to_pylist())

    def until_quiet(self) -> None:
        """Return once compaction has not committed for a while, so that it disturbs no measurement."""
        commits = None
        while commits != (commits := self.rows("SELECT count(*) FROM system.commits")):
            time.sleep(35)

    def cpu_seconds(self) -> float:
        """Return the user and system time of all the process's threads."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory_bytes(self, field: str) -> int:
        return memory_bytes(self.process.pid, field)


def build() -> Path:
    """Return the folder of the release programs."""
    subprocess.run(["cargo", "build", "--release", "--locked", "--workspace"], cwd=ROOT, check=True)
    return Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release"


@contextmanager
def serve(program: Path, data: Path, manifests: str, *flags: str) -> Iterator[Server]:
    """Give a new server with an empty cache."""
    with tempfile.TemporaryDirectory() as scratch:
        token, log, file = secrets.token_hex(), Path(scratch, "log"), Path(scratch, "manifests.yaml")
        file.write_text(manifests)
        command = [str(program), "serve", f"--data={data}", "--listen=127.0.0.1:0", *flags]
        command += ["-f", str(file)] if manifests else []
        with log.open("wb") as output:
            env = os.environ | {"DORSAL_TOKEN": token}
            process = subprocess.Popen(command, env=env, stdout=output, stderr=output)

        def require_alive() -> None:
            require(process.poll() is None, f"the server ended ({process.returncode}): {log.read_text()}")

        def url() -> re.Match[str] | None:
            require_alive()
            return re.search(r"(grpc://\S+)\n", log.read_text())

        try:
            yield Server(program, process, until("the server to listen", url)[1], token)
        finally:
            require_alive()
            process.kill()
            process.wait()
