"""ScheduledJobs that are after each other, and backfills of them, on a cluster and embedded."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.client import serving
from support.commands import CommandFailed
from support.manifests import core, map_reduce, resource, table
from support.waiting import until, until_equal

# Its times are in the past or far ahead, so no run comes by itself.
LEAP_DAYS = "29 2 *"
SPAN = ["--from", "2012-01-01", "--to", "2020-02-29"]
TABLES = [table(name, {"year": "BIGINT", "n": "BIGINT"}) for name in ["raw", "totals"]]
# Each total builds on the one before, so the runs must go in order and one at a time.
TOTAL = """INSERT INTO totals
           SELECT year, sum(n) + (SELECT coalesce(max(n), 0) FROM totals) FROM raw
           WHERE year = date_part('year', CAST($scheduled_date AS DATE)) GROUP BY year"""


def pipeline(**load: object) -> list[dict]:
    files = {"table": "raw", "source": "drop", "paths": ["${scheduled_date:%Y}.csv"], "id": "$scheduled_date"}
    templates = {
        "load": {"load": files | load, "activeDeadlineSeconds": 170},
        "total": {"sql": TOTAL, "after": ["load"]},
    }
    common = {"concurrencyPolicy": "Forbid", "successfulJobsHistoryLimit": 0}
    return [
        resource("ScheduledJob", name, schedule=f"0 {hour} {LEAP_DAYS}", jobTemplate={"spec": spec}, **common)
        for hour, (name, spec) in enumerate(templates.items())
    ]


def test_a_backfill_stops_at_a_failed_day_and_goes_on_from_there(namespace):
    def deliver(middle):
        files = {
            "2012.csv": "year,n\n2012,1",
            "2016.csv": f"year,n\n2016,{middle}",
            "2020.csv": "year,n\n2020,4",
        }
        namespace.apply(core("ConfigMap", "drop", data=files))

    deliver("broken")
    source = {"name": "drop", "configMap": {"name": "drop"}}
    namespace.apply(resource("WorkerPool", "default", sources=[source]), *pipeline())
    namespace.create_tables(*TABLES)
    dorsal = namespace.dorsal
    with ThreadPoolExecutor() as background:
        totals = background.submit(dorsal, "trigger", "total", *SPAN, "--wait")
        until("the first total", lambda: "has no run" in json.dumps(namespace.status("sjob", "total")))
        with pytest.raises(CommandFailed, match=r"run 2 of 3(.|\n)*--from 2016-02-29T00:00:00Z"):
            dorsal("trigger", "load", *SPAN, "--wait")
        with pytest.raises(CommandFailed, match=r"run 2 of 3.*which it is after, failed"):
            totals.result()
    assert dorsal.sql("SELECT * FROM totals") == [(2012, 1)]

    deliver(2)
    dorsal("trigger", "load", "--from", "2016-02-29T00:00:00Z", "--to", "2020-02-29", "--wait")
    for year in [2016, 2020]:
        dorsal("trigger", "total", "--time", f"{year}-02-29 01:00")
    until_equal("the totals", lambda: dorsal.sql("SELECT n FROM totals ORDER BY year"), [(1,), (3,), (7,)])
    assert namespace.status("sjob", "load")["succeeded"] == [
        {"from": "2012-02-29T00:00:00Z", "to": "2020-02-29T00:00:00Z"}
    ]


def test_an_embedded_backfill_waits_for_its_file_and_outlives_a_restart(tmp_path):
    manifests, drop = tmp_path / "pipeline.yaml", tmp_path / "drop"
    manifests.write_text("\n---\n".join(map(json.dumps, [*TABLES, *pipeline(waitForFiles=True)])))
    drop.mkdir()
    for year, n in [(2012, 1), (2020, 4)]:
        (drop / f"{year}.csv").write_text(f"year,n\n{year},{n}\n")
    totals = "SELECT n FROM totals ORDER BY year"
    with serving(tmp_path, manifests, f"--source=drop={drop}") as server:
        for name in ["total", "load"]:
            server.dorsal("trigger", name, *SPAN)
        until("the wait", lambda: "2016.csv" in (tmp_path / "serve.log").read_text())
        until_equal("the first total", lambda: server.dorsal.sql(totals), [(1,)])
    with serving(tmp_path, manifests, f"--source=drop={drop}") as server:
        (drop / "new").write_text("year,n\n2016,2\n")
        (drop / "new").rename(drop / "2016.csv")
        until_equal("the totals", lambda: server.dorsal.sql(totals), [(1,), (3,), (7,)])
        server.dorsal("trigger", "load", *SPAN, "--wait")
        assert server.dorsal.sql("SELECT count(*) FROM raw") == [(3,)]
        with pytest.raises(CommandFailed, match="no time"):
            server.dorsal("trigger", "load", "--from", "2021-01-01", "--to", "2021-12-31")


def test_a_map_reduce_that_replaces_its_rows_doubles_nothing(tmp_path):
    def writing(name, year, after):
        python = f"def map(t): return {{'year': {year}, 'n': {len(name)}}}"
        fields = {"into": "totals", "replace": "year = $year", "parameters": {"year": 2012}, "after": after}
        return map_reduce(name, python, "SELECT 1", **fields)

    other = resource("Job", "other", sql="INSERT INTO totals VALUES (2016, 0)")
    jobs = [other, writing("a", 2012, ["other"]), writing("bb", 2012, ["a"]), writing("stray", 2016, ["bb"])]
    (tmp_path / "jobs.yaml").write_text("\n---\n".join(map(json.dumps, [*TABLES, *jobs])))
    with serving(tmp_path, tmp_path / "jobs.yaml") as server:
        until(
            "the refusal", lambda: "does not match 1 of the new rows" in (tmp_path / "serve.log").read_text()
        )
        assert server.dorsal.sql("SELECT * FROM totals ORDER BY 1") == [(2012, 2), (2016, 0)]
