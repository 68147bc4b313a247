"""A Job exports a query to S3 or to a folder, and other programs read back just its rows."""

import json

import duckdb
import pyarrow.dataset as ds
import pytest
from pyarrow.fs import S3FileSystem

from support.client import DORSAL
from support.commands import CommandFailed, run
from support.manifests import core, resource
from support.s3 import BUCKET, serving_s3

ODD = """SELECT * FROM (VALUES ('a/../b', 1, ''), (NULL, 2, NULL), ('x=y é', 3, 'NULL'), ('a/../b', 4, '"'))
         AS t (kind, n, note)"""
ROWS = [("a/../b", 1, ""), (None, 2, None), ("x=y é", 3, "NULL"), ("a/../b", 4, '"')]


def export(name: str, sql: str, path: str, destination: str = "out", **fields: object) -> dict:
    work = {"sql": sql, "destination": destination, "path": path, **fields}
    return resource("Job", name, export=work, parameters={"day": "2024-03-04"})


def run_embedded(folder, *manifests):
    (folder / "out").mkdir(exist_ok=True)
    (folder / "jobs.yaml").write_text("\n---\n".join(map(json.dumps, manifests)))
    return run(DORSAL, "run", "-f", folder / "jobs.yaml", "--destination", f"out={folder / 'out'}")


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_odd_values_come_back_and_a_folder_that_is_being_replaced_cannot_be_read(tmp_path, kind):
    run_embedded(
        tmp_path,
        export("parts", ODD, "${day:%Y}/parts", format=kind, partitionBy=["kind"]),
        export("whole", ODD, f"$day.{kind}"),
    )
    folder = tmp_path / "out/2024/parts"
    options = """, quote = '"', escape = '"', allow_quoted_nulls = false""" if kind == "csv" else ""

    def read(path):
        return duckdb.sql(f"SELECT kind, n, note FROM read_{kind}('{path}'{options}) ORDER BY n").fetchall()

    assert read(tmp_path / f"out/2024-03-04.{kind}") == read(f"{folder}/**/*.{kind}") == ROWS
    (folder / f"INCOMPLETE-0.{kind}").write_bytes(b'"An export is replacing this folder.\xff\n')
    with pytest.raises(duckdb.Error):
        read(f"{folder}/**/*.{kind}")
    with pytest.raises(ValueError, match="INCOMPLETE"):
        ds.dataset(folder, format=kind, partitioning="hive").to_table()
    with pytest.raises(CommandFailed, match="INCOMPLETE"):
        run(DORSAL, "schema", folder)


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (export("j", "SELECT 1 / (300000 - value) FROM range(400000)", "a.csv"), "zero"),
        (export("j", "SELECT 1 AS n", "a", partitionBy=["n"]), "leave one"),
        (export("j", "SELECT 1 AS n, 2 AS m", "a", partitionBy=["k"]), "k"),
        (export("j", "SELECT 1", "$dya.csv"), "no parameter dya"),
        (export("j", "SELECT 1", "a.csv", "other"), "--destination"),
    ],
)
def test_an_export_that_fails_leaves_no_file(tmp_path, job, cause):
    with pytest.raises(CommandFailed, match=cause):
        run_embedded(tmp_path, job)
    assert list((tmp_path / "out").glob("*.csv")) == []


def test_an_export_to_s3_replaces_the_one_before(namespace, tmp_path):
    with serving_s3(tmp_path) as s3:
        bucket = {"bucket": BUCKET, "prefix": "exports", "endpoint": s3.endpoint}
        places = [{"name": name, "s3": bucket | {"secretName": name}} for name in ["out", "locked"]]
        namespace.apply(
            core("Secret", "out", stringData=s3.writer_keys),
            core("Secret", "locked", stringData=s3.keys),
            resource("WorkerPool", "default", workers=1, destinations=places),
        )
        access, secret = s3.writer_keys["AWS_ACCESS_KEY_ID"], s3.writer_keys["AWS_SECRET_ACCESS_KEY"]
        files = S3FileSystem(
            access_key=access, secret_key=secret, endpoint_override=s3.endpoint, region="us-east-1"
        )

        def read(path):
            return ds.dataset(f"{BUCKET}/exports/{path}", filesystem=files, partitioning="hive").to_table()

        namespace.run_job(
            export("first", "SELECT value AS kind, 9 AS n FROM range(3)", "p", partitionBy=["kind"])
        )
        namespace.run_job(export("second", ODD, "p", partitionBy=["kind"]))
        assert [(row["kind"], row["n"], row["note"]) for row in read("p").sort_by("n").to_pylist()] == ROWS

        # It takes several parts of an upload.
        namespace.run_job(export("large", "SELECT random() AS x FROM range(1500000)", "$day.parquet"))
        [(count, size, rows)] = namespace.dorsal.result("large")
        assert (count, rows, read("2024-03-04.parquet").num_rows) == (1, 1_500_000, 1_500_000)
        assert size == files.get_file_info(f"{BUCKET}/exports/2024-03-04.parquet").size > 10 << 20

        namespace.apply(export("refused", "SELECT 1", "a.csv", "locked"))
        assert "403" in namespace.until_reason("refused", "WaitingForDestination")["message"]
