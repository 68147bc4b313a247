"""mapReduce in embedded mode: what the code is given, what it may return, and how it fails."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT
from support.client import DORSAL, serving
from support.commands import CommandFailed, run
from support.manifests import insert, job, map_reduce, numbers, table
from support.waiting import until, until_equal

ADD = "\ndef reduce(a, b): return a + b"
TICKS = table(
    "ticks",
    {"day": "BIGINT", "symbol": "VARCHAR", "ts": "BIGINT", "price": "DOUBLE"},
    partitionBy=[{"column": "day", "type": "Value"}, {"column": "symbol", "type": "Hash", "buckets": 2}],
    sortBy=["symbol", "ts"],
)
FILL = ";".join(
    [insert("numbers", range(1, 1001))]
    + [
        f"INSERT INTO ticks SELECT value % 3, 'S' || (value % 5), -value, value FROM range({start}, 60, 2)"
        for start in [0, 1]
    ]
)
PRICES = """
    def map(table):
        series = {}
        for row in table.to_pylist():
            series.setdefault(row[parameters["by"]], []).append(row["price"])
        return [{"key": str(key), "prices": prices} for key, prices in series.items()]
    def reduce(a, b): return a + b
    def final(rows): return sorted(rows, key=lambda row: row["key"])
"""


def grouped(count: int, name: str) -> list[tuple]:
    return [
        (name.format(key), [float(n) for n in range(59, -1, -1) if n % count == key]) for key in range(count)
    ]


RESULTS = {
    "count": ({"python": "def map(table): return table.num_rows" + ADD}, [(1000,)]),
    "partitions": ({"python": "def map(table): return 1" + ADD, "source": "SELECT * FROM ticks"}, [(6,)]),
    "no-reduce": (
        {"python": "def map(table): return 1\ndef final(ones): return {'ones': [ones]}"},
        [([1] * 12,)],
    ),
    "no-rows": (
        {
            "python": "def map(t): return {'rows': t.num_rows, 'name': t.column_names[0]}",
            "source": "SELECT n AS m FROM numbers WHERE n * n = 2",
        },
        [(0, "m")],
    ),
    "tables": (
        {"python": "def map(table): return table", "source": "SELECT n FROM numbers WHERE n = 7"},
        [(7,)],
    ),
    "objects": (
        {
            "python": """
                from collections import Counter
                from dataclasses import dataclass
                @dataclass
                class Seen:
                    digits: Counter
                def map(table): return Seen(Counter(n % 2 for n in table["n"].to_pylist()))
                def reduce(a, b): return Seen(a.digits + b.digits)
                def final(seen): return dict(sorted(seen.digits.items()))
            """
        },
        [(0, 500), (1, 500)],
    ),
    "borrowed-name": ({"python": "from functools import reduce\ndef map(t): return 1\nfinal = len"}, [(12,)]),
    "parameters": (
        {
            "python": "def map(t): return {'rows': t.num_rows} | parameters",
            "source": "SELECT n FROM numbers WHERE n = $big - 9007199254740992",
            "parameters": {"big": 9007199254740993, "text": "'); import os # \n"},
        },
        [(1, 9007199254740993, "'); import os # \n")],
    ),
    "together": (
        {
            "python": PRICES,
            "source": "SELECT symbol, price FROM ticks t",
            "keepTogether": ["symbol"],
            "parameters": {"by": "symbol"},
        },
        grouped(5, "S{}"),
    ),
    "together-apart": (
        {
            "python": PRICES,
            "source": "SELECT ts % 2 * -1 AS odd, price FROM ticks ORDER BY ts",
            "keepTogether": ["odd"],
            "parameters": {"by": "odd"},
        },
        grouped(2, "{}"),
    ),
    "joined": (
        {
            "python": "def map(t): return sum(t['weight'].to_pylist())" + ADD,
            "source": "SELECT weight FROM ticks JOIN (VALUES ('S1', 100)) w(symbol, weight) USING (symbol)",
        },
        [(1200,)],
    ),
    "into": ({"python": "def map(t): return {'n': t.num_rows}", "into": "sizes"}, [(12,)]),
}
FAILURES = {
    "raises": (
        "import json\ndef helper():\n    return json.loads('{')\ndef map(table):\n    return helper()",
        ["PythonError", "line 5, in map", "line 3, in helper", "return json.loads('{')", "JSONDecodeError"],
    ),
    "syntax": ("\n\nx = 1\ndef map(table:\n", ["SyntaxError", "line 2"]),
    "no-map": ("x = 1", ["must define map(table)"]),
    "in-final": ("def map(t): return 1\ndef final(v): return v[99]", ["line 2, in final", "IndexError"]),
    "segfault": (
        "import ctypes\ndef map(t): print('before'); ctypes.string_at(0)",
        ["signal 11", "segfault: before"],
    ),
    "exit": ("import os\ndef map(t): os._exit(3)", ["exited with code 3"]),
    "hog": (
        "def map(t):\n    return [b'x' * 10**7 + bytes([n % 9]) for n in range(10**4)]",
        ["OutOfMemory", "killed for holding"],
    ),
    "unstorable": ("def map(t): return lambda: 1", ["values that pickle can store"]),
    "no-table": ("def map(t): return object()", ["cannot become a table"]),
    "flood": (
        "def map(t):\n    for n in range(10**5): print('x' * 90, n)\n    1 / 0",
        ["ZeroDivisionError", " 99999\n"],
    ),
}


def write(folder: Path, *manifests: dict) -> Path:
    (folder / "all.yaml").write_text("".join(f"---\n{json.dumps(manifest)}\n" for manifest in manifests))
    return folder / "all.yaml"


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """A server that has run all the cases side by side, and its log."""
    folder = tmp_path_factory.mktemp("python")
    jobs = [map_reduce(name, after=["fill"], **fields) for name, (fields, _) in RESULTS.items()]
    # With one call at a time, the last that a Job prints is from the call that failed.
    jobs += [
        map_reduce(name, python, after=["fill"], parallelism=1) for name, (python, _) in FAILURES.items()
    ]
    tables = [numbers(), TICKS, table("sizes", {"note": "VARCHAR", "n": "INTEGER"})]
    with serving(folder, write(folder, *tables, job("fill", FILL), *jobs), "--memory=1GiB") as server:
        log = folder / "serve.log"
        ended = re.compile(r"Job (\S+) (?:succeeded|failed)")
        until_equal(
            "the ended Jobs", lambda: set(ended.findall(log.read_text())), {"fill", *RESULTS, *FAILURES}
        )
        yield server.dorsal, log.read_text()


@pytest.mark.parametrize("name", RESULTS)
def test_the_result(ran, name):
    assert ran[0].result(name) == RESULTS[name][1]


def test_into_appends_by_the_columns_names(ran):
    assert ran[0].sql("SELECT count(note), count(*), sum(n) FROM sizes") == [(0, 12, 1000)]


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_names_its_cause_and_no_line_of_the_runners(ran, name):
    dorsal, log = ran
    with pytest.raises(CommandFailed) as failure:
        dorsal.result(name)
    assert "dorsal_runner" not in str(failure.value)
    assert [cause for cause in FAILURES[name][1] if cause not in str(failure.value) + log] == []
    assert len(log) < 30_000


def test_an_endless_loop_delays_no_query_and_dies_when_cancelled(tmp_path):
    endless = (
        f"import os\ndef map(t):\n    open('{tmp_path}/%d.pid' % os.getpid(), 'w')\n    while True: pass"
    )
    loop = map_reduce("loop", endless, after=["fill"], parallelism=64)
    with serving(
        tmp_path, write(tmp_path, numbers(), job("fill", insert("numbers", range(1000))), loop)
    ) as server:
        [(threads,)] = server.dorsal.sql("SELECT threads FROM system.workers")
        until_equal("the calls", lambda: len(list(tmp_path.glob("*.pid"))), min(threads, 12))
        assert server.dorsal.sql("SELECT count(*) FROM numbers") == [(1000,)]
        server.dorsal("cancel", "loop")
        until_equal(
            "the living",
            lambda: [pid for pid in tmp_path.glob("*.pid") if Path("/proc", pid.stem).exists()],
            [],
        )


def test_a_python_without_pyarrow_is_told_what_to_install(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    manifests = write(tmp_path, map_reduce("any", "map = len", "SELECT 1"))
    for path, cause in [(tmp_path / "bare/bin", "-m pip install pyarrow"), (tmp_path, "python3 on the PATH")]:
        ended = subprocess.run(
            [DORSAL, "run", "-f", manifests], env=os.environ | {"PATH": str(path)}, capture_output=True
        )
        assert (ended.returncode, cause in ended.stderr.decode()) == (1, True), ended.stderr


def test_the_runner_takes_calls_while_its_libraries_load(tmp_path):
    caller = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1]); sys.exit('connected')"
    (tmp_path / "pyarrow.py").write_text(caller)
    runner = [sys.executable, "-Bm", "dorsal_runner", tmp_path / "socket", "--memory-bytes=1"]
    with pytest.raises(CommandFailed, match=r"^connected\n"):
        run(
            *runner,
            "--scratch",
            tmp_path / "scratch",
            env={"PYTHONPATH": f"{tmp_path}:{ROOT / 'crates/runner'}"},
        )


def test_the_runner_survives_a_bad_greeting_and_says_when_it_shuts_down(tmp_path):
    def greet(role, process):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(tmp_path / "socket"))
        connection.sendall(role + process * 64)
        return connection

    command = [sys.executable, "-Bm", "dorsal_runner", tmp_path / "socket", f"--memory-bytes={1 << 40}"]
    command += ["--attached", "--scratch", tmp_path / "scratch"]
    with subprocess.Popen(
        command, cwd=ROOT / "crates/runner", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as runner:
        assert runner.stdout.readline() == b"ready\n"
        with greet(b"C", b"1") as first, greet(b"C", b"1") as second:
            assert (first.recv(1), second.recv(1)) == (b"", b"")
        with greet(b"C", b"2") as control, greet(b"D", b"2"):
            until("a process", lambda: list((tmp_path / "scratch").iterdir()))
            runner.stdin.close()
            assert json.loads(control.recv(100)) == {"stopped": "its runner is shutting down"}
