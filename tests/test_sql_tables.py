"""Tables and views that SQL makes, and column changes by manifest, on a cluster."""

import pytest

from support.client import Client
from support.commands import CommandFailed
from support.manifests import job, resource, table
from support.namespace import condition
from support.users import User
from support.waiting import until, until_equal


@pytest.fixture(scope="module")
def pool(namespace):
    namespace.create_tables(table("seed", {"n": "BIGINT"}))
    return namespace


def shown_columns(pool, name):
    return [column["name"] for column in pool.get("ptable", name).get("spec", {}).get("columns", [])]


def test_a_resource_shows_the_table_and_deleting_it_drops_nothing(pool):
    pool.dorsal.sql("CREATE TABLE my_result AS SELECT value AS n FROM range(10)")
    pool.until_ready("ptable", "my-result.default")
    until_equal("the rows", lambda: pool.status("ptable", "my-result.default")["rows"], 10)

    pool.patch("ptable", "my-result.default", deletionPolicy="Delete")
    pool.kubectl("delete", "ptable", "my-result.default", "--ignore-not-found")
    pool.until_ready("ptable", "my-result.default")
    assert pool.dorsal.sql("SELECT sum(n) FROM my_result") == [(45,)]

    pool.dorsal.sql("CREATE OR REPLACE TABLE my_result AS SELECT 'x' AS label")
    until_equal("the columns", lambda: shown_columns(pool, "my-result.default"), ["label"])
    pool.dorsal.sql("DROP TABLE my_result")
    until_equal("the resource", lambda: pool.get("ptable", "my-result.default"), {})


def test_two_pools_use_one_name(pool):
    pool.apply(resource("WorkerPool", "other", workers=1))
    pool.until_ready("dpool", "other")
    clients = {"default": pool.dorsal, "other": Client("--namespace", pool.name, "--pool", "other")}
    for name, client in clients.items():
        client.sql(f"CREATE TABLE twin AS SELECT '{name}' AS in_{name}")
    for name, client in clients.items():
        pool.until_ready("ptable", f"twin.{name}")
        assert shown_columns(pool, f"twin.{name}") == [f"in_{name}"]
        assert client.sql("SELECT * FROM twin") == [(name,)]
    pool.kubectl("delete", "dpool", "other")
    until_equal("the resource", lambda: pool.get("ptable", "twin.other"), {})


def test_a_writer_makes_tables_that_only_a_manager_can_take_away(pool):
    ann, bob = (User(pool, name, "dorsal-writer") for name in ("ann", "bob"))
    reader, manager = User(pool, "reader", "dorsal-reader"), User(pool, "manager", "dorsal-manager")
    ann.dorsal.sql("CREATE TABLE anns AS SELECT 1 AS n")
    with pytest.raises(CommandFailed, match="forbidden"):
        ann.create(resource("WorkerPool", "anns"), "--dry-run=server")
    with pytest.raises(CommandFailed, match="may not write"):
        reader.dorsal.sql("CREATE VIEW readers AS SELECT 1")
    with pytest.raises(CommandFailed, match=f"only its creator, {ann.name}"):
        bob.dorsal.sql("DROP TABLE anns")
    pool.apply(job("drops", "TRUNCATE anns"))
    pool.until_reason("drops", "Forbidden")
    assert reader.dorsal.sql("SELECT n FROM anns") == [(1,)]
    manager.dorsal.sql("DROP TABLE anns")


def test_a_job_waits_for_a_view_that_waits_for_a_table(pool):
    pool.apply(
        job("reads-view", "SELECT * FROM doubled"),
        resource("View", "doubled", sql="SELECT 2 * n FROM later", columns=["twice"]),
    )
    until(
        "the View to name its missing table",
        lambda: condition(pool.status("dview", "doubled"), "Ready").get("message", ""),
        lambda message: "later does not exist" in message,
    )
    pool.until_reason("reads-view", "WaitingForTables")
    pool.run_job(job("makes-table", "CREATE TABLE later AS SELECT 21 AS n"))
    pool.until_ready("dview", "doubled")
    pool.until_succeeded("reads-view")
    assert pool.dorsal.result("reads-view") == [(42,)]
    with pytest.raises(CommandFailed, match="belongs to the View doubled"):
        pool.dorsal.sql("DROP VIEW doubled")


def test_a_printed_manifest_adopts_the_table_and_changes_its_columns(pool):
    pool.dorsal.sql("""
        CREATE TABLE kept (k INT, px DECIMAL(9,2), note VARCHAR)
        WITH (partition_by = hash(k, 3), key = k, sort_by = k);
        INSERT INTO kept VALUES (1, 1.25, 'a'), (2, 2.5, 'b')""")
    pool.until_ready("ptable", "kept.default")
    pool.kubectl("apply", "-f", "-", stdin=pool.dorsal("sql", "SHOW CREATE TABLE kept AS MANIFEST").decode())
    pool.until_ready("ptable", "kept")
    until_equal("the copy", lambda: pool.get("ptable", "kept.default"), {})
    with pytest.raises(CommandFailed, match="belongs to the PartitionTable kept"):
        pool.dorsal.sql("DROP TABLE kept")

    key, price, note = pool.get("ptable", "kept")["spec"]["columns"]
    for edit, cause in [
        ({"columns": [key, price]}, "droppedColumns"),
        ({"droppedColumns": ["note"]}, "still in spec.columns"),
        ({"columns": [key, price | {"name": "pz"}, note]}, "renamedFrom"),
        ({"columns": [key, price | {"type": "DECIMAL(9,3)"}, note]}, "holds all its values"),
        ({"columns": [key | {"type": "DOUBLE"}, price, note]}, "wider integer"),
    ]:
        with pytest.raises(CommandFailed, match=cause):
            pool.patch("ptable", "kept", **edit)

    pool.patch(
        "ptable",
        "kept",
        columns=[key | {"name": "id", "renamedFrom": "k"}, price | {"type": "DECIMAL(12,3)"}],
        droppedColumns=["note"],
        key={"columns": ["id"]},
        partitionBy=[{"column": "id", "type": "Hash", "buckets": 3}],
        sortBy=["id"],
    )
    pool.until_ready("ptable", "kept")
    script = "INSERT INTO kept VALUES (2, 0.125); SELECT id, CAST(px AS VARCHAR) FROM kept ORDER BY id"
    assert pool.dorsal.sql(script) == [(1, "1.250"), (2, "0.125")]
