"""A subscriber gets each change once, whichever worker is lost, and only while it may read."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from support import QUICKSTART, ROOT, WORKERS, lab
from support.client import Client, serving
from support.manifests import table
from support.users import User
from support.waiting import DEADLINE_SECONDS, until


@contextmanager
def watching(client: Client, name: str) -> Iterator[subprocess.Popen]:
    command = ["timeout", str(DEADLINE_SECONDS), client.program, "watch", name, *client.target]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=client.env, text=True, **pipes) as process:
        try:
            assert process.stderr.readline().startswith("watching from")
            yield process
        finally:
            process.terminate()


def test_a_watch_outlives_its_worker(pool):
    pool.create_tables(table("events", {"n": "BIGINT"}))
    with watching(pool.dorsal, "events") as watch:
        pool.dorsal.sql("INSERT INTO events VALUES (1)")
        assert json.loads(watch.stdout.readline()) == {"_change": "add", "n": 1}
        running = (
            "SELECT coordinator FROM system.jobs WHERE state = 'Running' AND kind = 'Query' AND NOT is_self"
        )
        [(worker,)] = pool.dorsal.sql(running)
        assert worker in WORKERS
        lab.kill(pool.get("pod", worker))
        pool.until_workers_are_up()
        pool.dorsal.sql("UPDATE events SET n = 2")
        changes = [tuple(json.loads(watch.stdout.readline()).values()) for _ in range(2)]
        assert changes == [("remove", 1), ("add", 2)]


@pytest.mark.long
def test_a_watch_ends_when_its_user_loses_the_right_to_read(pool):
    pool.create_tables(table("events", {"n": "BIGINT"}))
    with watching(User(pool, "leaver", "dorsal-reader").dorsal, "events") as watch:
        pool.kubectl("delete", "rolebinding", "leaver")
        assert "may not read" in watch.stderr.read()


def test_the_manuals_subscriber_runs(tmp_path):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/subscriptions.md").read_text(), re.DOTALL)
    with serving(tmp_path, QUICKSTART) as server:
        until("the trades", lambda: server.dorsal.sql("SELECT count(*) FROM demo_trades") != [(0,)])
        env = server.dorsal.env | {"DORSAL_URL": server.url}
        command = ["timeout", str(DEADLINE_SECONDS), sys.executable, "-u", "-c", code]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as subscriber:
            assert subscriber.stdout.readline().startswith("at ")
            server.dorsal.sql(
                "INSERT INTO demo_trades (ts, trade_date, symbol, size) "
                "VALUES (now(), '2024-03-04', 'X', 12345)"
            )
            added = next(line for line in subscriber.stdout if not line.startswith("at "))
            subscriber.terminate()
    assert "'add'" in added
    assert "12345" in added
