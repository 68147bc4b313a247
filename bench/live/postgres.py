"""Debian's PostgreSQL on a local socket, with its default durability."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

from ..report import require


@contextmanager
def postgres() -> Iterator[Callable[[], psycopg.Connection[tuple[int, ...]]]]:
    """Give a function that connects to a new server, which has the table ticks."""
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    require(bool(versions), "PostgreSQL is not installed; run apt-get install postgresql")
    # It refuses to run as root.
    user = "postgres" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:

        def run(program: str, *arguments: str) -> None:
            command = [str(versions[-1] / program), "--pgdata", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        def connect() -> psycopg.Connection[tuple[int, ...]]:
            return psycopg.connect(host=folder, user="bench", dbname="postgres", autocommit=True)

        if user:
            shutil.chown(folder, user)
        run("initdb", "--username=bench", "--auth=trust", "--no-locale")
        run("pg_ctl", "start", f"--log={folder}/log", f"--options=-c listen_addresses= -k {folder}")
        try:
            with connect() as db:
                db.execute("CREATE TABLE ticks (ts timestamp, symbol text, price float8, size bigint)")
                db.execute("CREATE INDEX ON ticks (symbol, ts)")
            yield connect
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
