"""Backups of the trades to S3: their time, their size, and what they cost a lookup."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

from ..background.setting import trades
from ..manifests import resource
from ..queries.setting import Setting
from ..report import Figure, require
from ..scheduling.lookups import Latency, look_up, look_up_idle
from ..scheduling.workload import LOOKUP, right_answer
from ..server import Server, serve
from .s3 import BUCKET, ENDPOINT, S3, serving

ROUNDS, LOOKUP_SECONDS = 5, 15
NEW_DAY = "DATE '2100-01-01'"
DIGEST = "SELECT count(*) AS n, sum(trade_id) AS ids, sum(size) AS sizes FROM trades"


def seconds(step: Callable[[], object]) -> float:
    os.sync()
    started = time.perf_counter()
    require(bool(step()), "a copy failed")
    return time.perf_counter() - started


def dorsal(setting: Setting, s3: S3, command: str, path: str, data: Path) -> bool:
    arguments = [str(setting.programs / "dorsal"), command, f"s3://{BUCKET}/{path}", f"--data={data}"]
    return subprocess.run(arguments, env=s3.env, stdout=subprocess.DEVNULL, check=False).returncode == 0


def stored_bytes(s3: S3, path: str, scratch: Path) -> int:
    require(s3.s5cmd("sync", f"s3://{BUCKET}/{path}/*", f"{scratch}/"), "cannot fetch the backups")
    return sum(file.stat().st_size for file in scratch.rglob("*") if file.is_file())


def speed(setting: Setting) -> Iterator[Figure]:
    with trades(setting) as data, serving(setting.folder) as s3:
        rounds = []
        for at in range(ROUNDS):
            plain, restored = f"s3://{BUCKET}/plain-{at}", data.with_name(f"restored-{at}")
            steps = [
                partial(s3.s5cmd, "cp", f"{data}/segments/*", f"{plain}/"),
                partial(dorsal, setting, s3, "backup", f"backup-{at}", data),
                partial(s3.s5cmd, "cp", f"{plain}/*", f"{data.with_name('fetched')}/{at}/"),
                partial(dorsal, setting, s3, "restore", f"backup-{at}", restored),
            ]
            rounds.append([seconds(step) for step in steps])
        upload, backup, download, restore = map(median, zip(*rounds, strict=True))
        for what, taken in [("A backup", backup), ("A restore", restore)]:
            measured = f"{taken / upload:.2f}: {taken:.2f} s against {upload:.2f} s"
            yield Figure(f"{what}, of the time of a plain upload", measured, "2", taken <= 2 * upload)
        measured = f"{restore / download:.2f}: {restore:.2f} s against {download:.2f} s"
        yield Figure("The restore, of the time of a plain download", measured)

        with serve(setting.programs / "dorsal", restored, "") as server:
            digest = server.rows(DIGEST)
        with serve(setting.programs / "dorsal", data, "") as server:
            require(server.rows(DIGEST) == digest, "the restored table has other rows")
        yield from second_backups(setting, s3, data)


def second_backups(setting: Setting, s3: S3, data: Path) -> Iterator[Figure]:
    """Rows for a new day make new partitions. Those for old days land beside rows that the backup has."""
    scratch = data.with_name("listed")
    first = before = stored_bytes(s3, "backup-0", scratch)
    for where, day in [("on a new day", NEW_DAY), ("spread over all partitions", "trade_date")]:
        with serve(setting.programs / "dorsal", data, "") as server:
            added = f"SELECT * REPLACE ({day} AS trade_date) FROM trades WHERE trade_date < {NEW_DAY}"
            [written] = server.rows(f"INSERT INTO trades {added} AND trade_id % 100 = 0")
            require(list(written.values()) == [setting.trades // 100], f"{written} is not 1% of the rows")
            server.until_quiet()
        require(dorsal(setting, s3, "backup", "backup-0", data), "the second backup failed")
        sent = (after := stored_bytes(s3, "backup-0", scratch)) - before
        measured = f"{sent / first:.2%}: {sent / 2**20:.1f} MiB of {first / 2**20:.0f} MiB"
        yield Figure(f"A second backup after 1% more rows, {where}", measured, "3%", sent <= 0.03 * first)
        before = after


def back_up_until(stop: threading.Event, server: Server, scratch: Path) -> int:
    """Make one whole backup after another, each in a new folder, and return their number."""
    made = 0
    with server.connect() as query:
        while not stop.is_set():
            scratch.write_text(resource("Backup", f"backup-{made}", destination="vault"))
            server.run("apply", "-f", str(scratch))
            made += 1
            while query("SELECT * FROM system.backups").num_rows < made and not stop.wait(0.05):
                pass
    return made - 1


def lookups(setting: Setting) -> Iterator[Figure]:
    """A real S3 server has cores of its own. Here it takes them from the lookups, unless it is niced."""
    for niceness, server in [(0, "at the same priority"), (19, "at the lowest priority")]:
        idle, during, count = beside_backups(setting, niceness)
        case = f"p95 of a lookup during {count} backups, with the S3 server {server}"
        yield Figure(case, f"{during}; idle, {idle}", "Idle + 15 ms", during.p95 <= idle.p95 + 15)


def beside_backups(setting: Setting, niceness: int) -> tuple[Latency, Latency, int]:
    right, stop = right_answer(setting.ticks(), LOOKUP), threading.Event()
    bucket = {"bucket": BUCKET, "endpoint": ENDPOINT, "secretName": "keys"}
    pool = resource("WorkerPool", "default", destinations=[{"name": "vault", "s3": bucket}])
    with (
        trades(setting) as data,
        serving(setting.folder, niceness) as s3,
        patch.dict(os.environ, s3.keys),
        serve(setting.programs / "dorsal", data, pool, "--allow-host-access") as server,
        server.connect() as query,
        ThreadPoolExecutor(1) as thread,
    ):
        os.sync()
        idle = look_up_idle(query, right, LOOKUP_SECONDS)
        backups = thread.submit(back_up_until, stop, server, data.with_name("backup.json"))
        try:
            during = look_up(query, right, LOOKUP_SECONDS)
        finally:
            stop.set()
        require(backups.result() > 0, "no backup ended during the measurement")
    return idle, during, backups.result()
