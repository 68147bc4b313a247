"""The `dorsal` command, aimed at one pool or at one `dorsal serve`."""

import os
import re
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from support import ROOT
from support.answers import rows
from support.commands import run
from support.waiting import until, until_equal

DORSAL = Path(os.environ.get("DORSAL_BIN", ROOT / "target/debug")) / "dorsal"


class Client:
    def __init__(self, *target: str, token: str = "", program: Path = DORSAL) -> None:
        self.program, self.target = program, target
        self.env = os.environ | {"DORSAL_TOKEN": token}

    def __call__(self, *arguments: object) -> bytes:
        return run(self.program, *arguments, *self.target, env=self.env)

    def table(self, *arguments: object) -> pa.Table:
        return pq.read_table(pa.BufferReader(self(*arguments, "-o", "parquet")))

    def sql(self, query: str) -> list[tuple]:
        return rows(self.table("sql", query))

    def until_running(self, count: int) -> None:
        """Wait until that many queries run."""
        query = "SELECT count(*) FROM system.jobs WHERE state = 'Running' AND kind = 'Query' AND NOT is_self"
        until_equal("the running queries", lambda: self.sql(query), [(count,)])

    def logs(self, job: str) -> str:
        return self("logs", job).decode()

    def result(self, job: str) -> list[tuple]:
        return rows(self.table("result", job))


class Server:
    """A running `dorsal serve`."""

    def __init__(self, process: subprocess.Popen, url: str, token: str) -> None:
        self.process, self.url, self.token = process, url, token
        self.dorsal = Client("--url", url, token=token)


@contextmanager
def serving(
    folder: Path, manifests: Path | None, *flags: str, again: Server | None = None, own_token: bool = False
) -> Iterator[Server]:
    """Serve on loopback, on a free port or as `again` did. The data and the log go in `folder`.

    With `own_token`, the server is given none and chooses.
    """
    token, log = again.token if again else secrets.token_hex(), folder / "serve.log"
    address = again.url.removeprefix("grpc://") if again else "127.0.0.1:0"
    command = [DORSAL, "serve", "--data", folder / "data", "--listen", address, *flags]
    command += ["-f", manifests] if manifests else []
    with log.open("wb") as output:
        env = os.environ | {"DORSAL_TOKEN": "" if own_token else token}
        process = subprocess.Popen(command, stdout=output, stderr=output, env=env)

    def announced() -> re.Match | None:
        assert process.poll() is None, log.read_text()
        pattern = r"(grpc://\S+) DORSAL_TOKEN=(\w+)\n" if own_token else r"(grpc://\S+)\n"
        return re.search(pattern, log.read_text())

    try:
        found = until("dorsal serve to listen", announced)
        yield Server(process, found[1], found[2] if own_token else token)
    finally:
        process.kill()
        process.wait()
