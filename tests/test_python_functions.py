"""Functions in Python within SQL, and mapReduce in rounds, in embedded mode."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from support import QUICKSTART, ROOT, flight
from support.client import serving
from support.commands import CommandFailed
from support.manifests import insert, job, map_reduce, numbers, python_function
from support.waiting import until, until_equal

TWICE = python_function(
    "twice(x BIGINT) RETURNS BIGINT", "import pyarrow.compute as pc\ndef twice(x): return pc.multiply(x, 2)"
)
SPAN = python_function(
    "span(x DOUBLE, t BIGINT) RETURNS DOUBLE",
    "def span(x, t): return x[-1].as_py() - x[0].as_py() + len(t) / 1e4 if len(x) else None",
    "AGGREGATE",
)

TOTAL = python_function(
    "total(x BIGINT) RETURNS BIGINT", "def total(x): return sum(x.to_pylist())", "AGGREGATE"
)
SHARE = python_function(
    "share(n BIGINT) RETURNS BIGINT", "def share(n): return [12 // one for one in n.to_pylist()]"
)


def apply(server, folder, *resources):
    (file := folder / "applied.json").write_text("\n---\n".join(map(json.dumps, resources)))
    server.dorsal("apply", "-f", file)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("functions")
    flags = "--python", "--allow-host-access", "--memory=512MiB", "--exchange-rows=100"
    with serving(folder, None, *flags) as server:
        apply(server, folder, numbers())
        server.dorsal.sql(insert("numbers", range(1000)))
        yield server


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        (
            TWICE + "SELECT sum(twice(n)), twice(NULL), twice(4) FROM numbers WHERE twice(n) < 20",
            [(90, None, 8)],
        ),
        (
            TWICE + "SELECT twice(n % 2) AS k, count(*) FROM numbers GROUP BY k ORDER BY twice(-k)",
            [(2, 500), (0, 500)],
        ),
        (TWICE + "SELECT count(*) FROM numbers a JOIN numbers b ON twice(a.n) = b.n", [(500,)]),
        (TWICE + "SELECT twice(n) FROM numbers WHERE n < 0", []),
        (
            TWICE + "CREATE TABLE made AS SELECT twice(n) AS m FROM numbers;"
            " UPDATE made SET m = twice(m); SELECT max(m) FROM made",
            [(3996,)],
        ),
        (
            SPAN + "SELECT n % 2, span(n, n ORDER BY n DESC) FROM numbers GROUP BY 1 ORDER BY 1",
            [(0, -997.95), (1, -997.95)],
        ),
        (
            SPAN + "SELECT span(n, 1 ORDER BY n) FILTER (WHERE n < 3), span(n, n) FILTER (WHERE n < 0)"
            " FROM numbers",
            [(2.0003, None)],
        ),
        (
            SPAN + "SELECT span(n, n) OVER (ORDER BY n ROWS 1 PRECEDING) FROM numbers ORDER BY n LIMIT 2",
            [(0.0001,), (1.0002,)],
        ),
        (
            TOTAL + "SELECT total(n), locf(total(n)), interpolate(total(n)) FROM"
            " (SELECT n, TIMESTAMP '2024-03-01' + n * INTERVAL '1 minute' AS ts"
            " FROM numbers WHERE n IN (1, 3))"
            " WHERE ts >= '2024-03-01 00:01' AND ts < '2024-03-01 00:04'"
            " GROUP BY date_bin_gapfill('1 minute', ts) ORDER BY 3",
            [(1, 1, 1.0), (None, 1, 2.0), (3, 3, 3.0)],
        ),
        (
            TOTAL + TWICE + "SELECT * FROM (SELECT n, twice(n % 2) AS k FROM numbers WHERE n < 5)"
            " PIVOT (total(n) FOR k IN (ANY))",
            [(6, 4)],
        ),
        (
            python_function(
                "running(x BIGINT) RETURNS BIGINT[]",
                "def running(x): return x.to_numpy().cumsum()",
                "AGGREGATE",
            )
            + "SELECT unnest(running(n ORDER BY n)) FROM numbers WHERE n < 4",
            [(0,), (1,), (3,), (6,)],
        ),
        (
            python_function(
                "shout(s VARCHAR) RETURNS VARCHAR",
                """\n    def shout(s):\n        return [w and w + "'; $1 ?" for w in s.to_pylist()]\n""",
            )
            + "SELECT shout(s) FROM (VALUES ('é'), (NULL)) v(s)",
            [("é'; $1 ?",), (None,)],
        ),
    ],
)
def test_the_result(server, sql, rows):
    assert server.dorsal.sql(sql) == rows


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("SELECT sum(CASE WHEN n <> 0 THEN share(n) END) FROM {}", 18),
        ("SELECT sum(share(n)) FILTER (WHERE n <> 0) FROM {}", 18),
        ("SELECT sum(share(n)) FILTER (WHERE n <> 0) OVER () FROM {} LIMIT 1", 18),
        ("SELECT count(*) FROM {} WHERE n = 0 OR share(n) > 6", 2),
        ("SELECT count(*) FROM {} WHERE share(n) BETWEEN 7 AND 12 AND n <> 0", 1),
        ("SELECT sum(coalesce(CASE WHEN n = 0 THEN 1 END, share(n))) FROM {}", 19),
        ("SELECT n FROM {} ORDER BY CASE WHEN n > 0 THEN share(n) + share(n) END LIMIT 1", 2),
        ("SELECT count(n) FROM range(2) l(m) LEFT JOIN {} ON n > 0 AND share(n) > m + 5", 3),
        (
            "CREATE OR REPLACE TABLE shares AS SELECT n, 0 AS part FROM range(4) r(n);"
            " MERGE INTO shares USING {} s ON shares.n = s.n WHEN MATCHED AND s.n = 0 THEN DELETE"
            " WHEN MATCHED AND share(s.n) > 0 THEN UPDATE SET part = share(s.n)"
            " WHEN NOT MATCHED BY SOURCE THEN DELETE;"
            " SELECT sum(part) FROM shares",
            18,
        ),
    ],
)
@pytest.mark.parametrize("rows", ["(SELECT n FROM numbers WHERE n < 3)", "(SELECT n FROM range(3) r(n))"])
def test_a_guard_keeps_rows_from_the_function(server, sql, value, rows):
    assert server.dorsal.sql(SHARE + sql.format(rows)) == [(value,)]


def test_a_driver_prepares_and_binds(server):
    with flight.connect(server.url, server.token, {}) as connection, connection.cursor() as cursor:
        assert cursor.execute(TWICE + "SELECT twice(n) FROM numbers WHERE n = ?", [21]).fetchall() == [(42,)]


def calling(python):
    return python_function("f(x BIGINT) RETURNS BIGINT", python) + "SELECT sum(f(n)) FROM numbers"


def returning(value, declared):
    python = f"from datetime import datetime\ndef f(x): return [{value}]"
    return python_function(f"f(x BIGINT) RETURNS {declared}", python) + "SELECT CAST(f(1) AS VARCHAR)"


@pytest.mark.parametrize(
    ("value", "declared", "text"),
    [
        ("1", "BOOLEAN", "true"),
        ("0.1", "REAL", "0.1"),
        ("0.1 + 0.2", "DECIMAL(9, 2)", "0.30"),
        ("datetime(2024, 3, 1)", "DATE", "2024-03-01"),
        ("None", "DOUBLE[]", None),
    ],
)
def test_a_result_is_converted_if_it_keeps_its_meaning(server, value, declared, text):
    assert server.dorsal.sql(returning(value, declared)) == [(text,)]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        (calling("def f(x):\n  return 1 / 0"), r"(?s)ZeroDivisionError.*line 2, in f"),
        (calling("def f(x:"), "SyntaxError"),
        (calling("def g(x): pass"), "must define f"),
        (calling("def f(x): return x[:1]"), r"f has returned 1 values for \d+ rows"),
        (calling("def f(x): return [0.5] * len(x)"), "does not fit its type"),
        (calling("def f(x): return 3"), "does not fit its type"),
        (returning("0.5", "BOOLEAN"), "no truth value"),
        (returning("1e300", "REAL"), "too large"),
        (returning("[1e300]", "REAL[]"), "too large"),
        (returning("5", "TIMESTAMP"), "a number is no time"),
        (returning("datetime(2024, 3, 1, 12)", "DATE"), "no time of day"),
        (calling("import os\ndef f(x): os._exit(3)"), "exited with code 3"),
        (
            calling("import time\ndef f(x):\n  kept = b'x' * (600 << 20)\n  time.sleep(60)"),
            "killed for holding",
        ),
        (TWICE + "SELECT twice(1.5)", "twice cannot take"),
        (TWICE + "CREATE VIEW v AS SELECT twice(1)", "a view outlasts its script"),
        (SPAN + "SELECT span(DISTINCT n, n) FROM numbers", "only if it has one argument"),
        (TWICE + TWICE + "SELECT 1", "there is a function twice already"),
        (TWICE.replace("twice", "abs") + "SELECT 1", "there is a function abs already"),
        (TWICE.replace("TEMPORARY", "") + "SELECT 1", "write CREATE TEMPORARY"),
        (TWICE.replace("LANGUAGE", "IMMUTABLE LANGUAGE") + "SELECT 1", "write CREATE TEMPORARY"),
        (TWICE, "send it together with"),
        ("SELECT twice(1)", "twice"),
    ],
)
def test_a_failure_names_its_cause(server, sql, cause):
    with pytest.raises(CommandFailed, match=cause) as failure:
        server.dorsal.sql(sql)
    assert "dorsal_runner" not in str(failure.value)


def test_an_endless_function_delays_no_query_and_dies_when_cancelled(server, tmp_path):
    endless = f"import os\ndef f(x):\n  open('{tmp_path}/%d.pid' % os.getpid(), 'w')\n  while True: pass"
    apply(server, tmp_path, job("endless", calling(endless), parallelism=64))
    until("a call", lambda: list(tmp_path.glob("*.pid")))
    assert server.dorsal.sql("SELECT count(*) FROM numbers") == [(1000,)]
    server.dorsal("cancel", "endless")
    until_equal(
        "the living", lambda: [pid for pid in tmp_path.glob("*.pid") if Path("/proc", pid.stem).exists()], []
    )


def test_clients_get_no_python_from_a_runner_that_the_owners_job_started(tmp_path):
    (own := tmp_path / "own.json").write_text(json.dumps(job("own", TWICE + "SELECT twice(2)")))
    with serving(tmp_path, own) as server:
        assert ended(server, "own")["phase"] == "Succeeded"
        with pytest.raises(CommandFailed, match="--python"):
            server.dorsal.sql(TWICE + "SELECT twice(2)")
        with pytest.raises(CommandFailed, match="--allow-host-access"):
            apply(server, tmp_path, job("theirs", TWICE + "SELECT twice($n)", parameters={"n": 1}))


def ended(server, name):
    def status():
        return yaml.safe_load(server.dorsal("get", "djob", name, "-o", "yaml")).get("status", {})

    return until(f"{name} to end", status, lambda seen: seen.get("phase") in ["Succeeded", "Failed"])


# Each round adds the count of rows, to a value that the code changes in place.
COUNTING = """
    def initial(): return [0]
    def map(table, value):
        value[0] += 10**6
        return table.num_rows
    def reduce(a, b): return a + b
    def final(rows, value):
        value[0] += rows
        return value
"""
UNTIL_3000 = (
    COUNTING
    + "    def done(previous, current): return current[0] - previous[0] != 1000 or current[0] >= 3000"
)
ONLY_MAP = "def initial(): return 1\ndef map(table, value): return value\ndef reduce(a, b): return a + b"


@pytest.mark.parametrize(
    ("name", "python", "source", "rounds", "value"),
    [
        ("most", COUNTING, "SELECT n FROM numbers", 5, 5000),
        ("done", UNTIL_3000, "SELECT n FROM numbers", 3, 3000),
        ("gathered", COUNTING, "SELECT n FROM numbers LIMIT 7", 5, 35),
        ("empty", COUNTING, "SELECT n FROM numbers WHERE n < 0", 5, 0),
        ("no-final", ONLY_MAP, "SELECT n FROM numbers", 5, 12**5),
    ],
)
def test_each_round_gets_the_value_of_the_last(server, tmp_path, name, python, source, rounds, value):
    apply(server, tmp_path, map_reduce(name, python, source, maxIterations=5))
    assert ended(server, name)["subtasks"]["round"] == rounds
    assert server.dorsal.result(name) == [(value,)]


@pytest.mark.parametrize(
    ("name", "python", "fields", "cause"),
    [
        ("unbounded", COUNTING, {}, "so set maxIterations"),
        ("no-initial", "def map(table, value): return 1", {"maxIterations": 2}, r"must define initial\(\)"),
        ("default", COUNTING.replace("rows, value", "rows, value=2"), {"maxIterations": 2}, "no default"),
        (
            "huge",
            ONLY_MAP.replace("return 1", "return bytes(17 << 20)"),
            {"maxIterations": 2},
            "16 MiB at most",
        ),
    ],
)
def test_rounds_that_cannot_run(server, tmp_path, name, python, fields, cause):
    apply(server, tmp_path, map_reduce(name, python, **fields))
    ended(server, name)
    with pytest.raises(CommandFailed, match=cause):
        server.dorsal.result(name)


def test_the_logistic_regression_reaches_the_greatest_likelihood(server, tmp_path):
    _, example = yaml.safe_load_all((ROOT / "examples/logistic-regression.yaml").read_text())
    apply(server, tmp_path, *list(yaml.safe_load_all(QUICKSTART.read_text()))[:2], example)
    assert 1 < ended(server, "logistic-regression")["subtasks"]["round"] < 10
    [(intercept, slope)] = server.dorsal.result("logistic-regression")
    trades = server.dorsal.table("sql", "SELECT ln(price) AS x, size >= 500 AS y FROM demo_trades")
    x = trades["x"].to_numpy()
    miss = trades["y"].to_numpy() - 1 / (1 + np.exp(-intercept - slope * x))
    assert [miss.sum(), miss @ x] == pytest.approx([0, 0], abs=1e-6)
