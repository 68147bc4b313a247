"""Python in pods: the runner's container, what it keeps from jobs, and its loss."""

import json

import numpy as np
import pytest
import yaml

from support import QUICKSTART, ROOT, WORKERS, lab
from support.commands import CommandFailed
from support.manifests import COUNT_ROWS, PARTITIONS, insert, job, map_reduce, numbers, python_function
from support.namespace import condition
from support.users import User
from support.waiting import until, until_equal

EXAMPLE = ROOT / "examples/regression.yaml"
HOST = python_function(
    "host(n BIGINT) RETURNS VARCHAR", "import socket\ndef host(n): return [socket.gethostname()] * len(n)"
)
HOSTS = HOST + "SELECT DISTINCT host(n) FROM numbers ORDER BY 1"
EVERYWHERE = [(worker,) for worker in WORKERS]


@pytest.fixture(scope="module")
def pool(namespace):
    resources, _ = yaml.safe_load_all(EXAMPLE.read_text())
    resources["spec"]["python"]["resources"] = {"limits": {"memory": "512Mi"}}
    namespace.apply(resources)
    namespace.create_tables(numbers())
    namespace.dorsal.sql(insert("numbers", range(1000)))
    return namespace


def output_of(pool, name: str, start: str) -> str:
    printed = until(f"{name} to print", lambda: pool.dorsal.logs(name), lambda seen: start in seen)
    assert start not in json.dumps(pool.status("djob", name))
    return printed.partition(start)[2].splitlines()[0]


def until_python_is_back(pool) -> None:
    """Until a killed container has started again, other replicas do its work."""
    pool.until_workers_are_up()
    until_equal("the workers that run Python", lambda: pool.dorsal.sql(HOSTS), EVERYWHERE)


def test_the_example_agrees_with_numpy(pool):
    pool.apply(
        *list(yaml.safe_load_all(EXAMPLE.read_text()))[1:],
        *list(yaml.safe_load_all(QUICKSTART.read_text()))[:2],
    )
    assert set(pool.until_succeeded("regression")["subtasks"]["byWorker"]) == set(WORKERS)
    trades = pool.dorsal.table("sql", "SELECT size, price FROM demo_trades")
    slope, intercept = np.polyfit(np.log(trades["size"]), trades["price"], 1)
    assert pool.dorsal.result("regression") == [(100_000, pytest.approx(intercept), pytest.approx(slope))]


def test_values_are_combined_on_each_worker_first_and_pandas_is_there(pool):
    python = """
        import socket
        def map(table): return table.to_pandas().assign(mapped=socket.gethostname(), first="")
        def reduce(a, b):
            import pandas
            return pandas.concat([a, b]).replace({"first": {"": socket.gethostname()}})
        def final(frame): return frame.groupby(["mapped", "first"]).size()
    """
    pool.run_job(map_reduce("where", python))
    found = pool.dorsal.result("where")
    assert ([row[:2] for row in found], sum(row[2] for row in found)) == (
        list(zip(WORKERS, WORKERS, strict=True)),
        1000,
    )


def test_a_job_sees_no_token_no_data_and_nothing_of_another(pool):
    keeper = """
        import builtins, os, time
        builtins.secret = os.environ["SECRET"] = "42"
        def map(table):
            open("secret", "w").write("42")
            print("kept", os.getpid(), os.getcwd())
            time.sleep(600)
    """
    pool.apply(map_reduce("keeper", keeper, "SELECT n FROM numbers WHERE n = 1", priority=0))
    pid, folder = output_of(pool, "keeper", "kept ").split()
    other = """
        import builtins, os
        def map(table):
            found = list(filter(os.path.exists, ["/var/run/secrets", "/var/lib/dorsal", "/etc/dorsal"]))
            found += ["state"] * (hasattr(builtins, "secret") or "SECRET" in os.environ) + os.listdir()
            for path in [parameters["folder"] + "/secret", f"/proc/{parameters['pid']}/environ"]:
                try:
                    found += [open(path).read()]
                except PermissionError:
                    pass
            return {"found": " ".join(found)}
    """
    pool.run_job(
        map_reduce(
            "other", other, "SELECT n FROM numbers WHERE n = 1", parameters={"pid": pid, "folder": folder}
        )
    )
    assert pool.dorsal.result("other") == [("",)]
    pool.patch("djob", "keeper", cancel=True)
    assert pool.until_ended("keeper")["phase"] == "Cancelled"


@pytest.mark.long
def test_a_memory_hog_fails_alone(pool):
    before = pool.processes()
    pool.apply(map_reduce("hog", "import numpy\ndef map(table): return numpy.ones(1 << 28).sum()"))
    assert pool.run_job(map_reduce("modest", COUNT_ROWS))["subtasks"]["retried"] == 0
    assert condition(pool.until_ended("hog"), "Failed")["reason"] == "OutOfMemory"
    assert pool.processes() == before


def test_a_lost_runners_partitions_are_mapped_elsewhere_and_count_once(pool):
    python = """
        import socket, time
        def map(table):
            global calls
            calls = globals().get("calls", 0) + 1
            if socket.gethostname() == parameters["doomed"] and calls == 2:
                print("stuck here")
                time.sleep(600)
            return table.num_rows
        def reduce(a, b): return a + b
    """
    pool.apply(map_reduce("lost", python, parallelism=1, parameters={"doomed": WORKERS[2]}))
    output_of(pool, "lost", "stuck ")
    lab.kill(pool.get("pod", WORKERS[2]), "python")
    status = pool.until_succeeded("lost")
    assert (status["subtasks"]["completed"], status["subtasks"]["retried"] > 1) == (PARTITIONS, True)
    assert pool.dorsal.result("lost") == [(1000,)]
    until_python_is_back(pool)


def test_a_function_runs_beside_the_data_for_managers_and_jobs_only(pool):
    assert User(pool, "manager", "dorsal-manager").dorsal.sql(HOSTS) == EVERYWHERE
    with pytest.raises(CommandFailed, match="create on workerpools/functions"):
        User(pool, "writer", "dorsal-writer").dorsal.sql(HOSTS)
    pool.run_job(job("hosts", HOSTS))
    assert pool.dorsal.result("hosts") == EVERYWHERE


def test_a_lost_coordinator_costs_one_round_and_keeps_the_snapshot(pool):
    python = """
        import time
        def initial(): return [{"rows": 0, "at": time.time()}]
        def map(table, rounds): return table.num_rows
        def reduce(a, b): return a + b
        began = time.time()
        def final(rows, rounds):
            # Only the first attempt's process is older than the first value.
            if len(rounds) == 3 and began <= rounds[0]["at"]:
                print("stuck here")
                time.sleep(600)
            return rounds + [{"rows": rows, "at": time.time()}]
    """
    pool.create_tables(numbers("growing"))
    pool.dorsal.sql(insert("growing", range(100)))
    pool.apply(map_reduce("rounds", python, "SELECT n FROM growing", maxIterations=4))
    output_of(pool, "rounds", "stuck ")
    first = until(
        "round 3", lambda: pool.status("djob", "rounds"), lambda seen: "round 3" in seen.get("progress", "")
    )
    pool.dorsal.sql(insert("growing", range(100, 200)))
    lab.kill(pool.get("pod", first["coordinator"]), "worker")
    last = pool.until_succeeded("rounds")
    assert [rows for rows, _ in pool.dorsal.result("rounds")] == [0, 100, 100, 100, 100]
    assert (last["subtasks"]["round"], last["subtasks"]["completed"]) == (4, 2 * PARTITIONS)
    until_python_is_back(pool)


def test_a_job_waits_for_a_pool_with_python(shared_pool):
    shared_pool.apply(map_reduce("before-python", COUNT_ROWS), job("early-hosts", HOSTS))
    for name in ["before-python", "early-hosts"]:
        assert "python.enabled" in shared_pool.until_reason(name, "WaitingForPython")["message"]
        shared_pool.kubectl("delete", "djob", name)


@pytest.mark.long
def test_an_image_that_cannot_be_pulled_shows_in_the_pools_status(pool):
    pool.edit_pool(python={"image": "localhost/missing:1"})
    assert "localhost/missing:1" in pool.until_pool_is("ImageUnavailable")
    pool.edit_pool(python={"image": None})
    pool.until_ready("dpool", "default")
