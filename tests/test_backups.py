"""A backup that is taken under writes and faults brings back a pool of another size, or a data folder."""

import os

import pytest

from support import WORKERS, lab, ledger, streams
from support.client import DORSAL, serving
from support.commands import run
from support.manifests import ANSWER, NUMBERS, SUMMARY, insert, job, numbers, resource, summary
from support.namespace import condition, temporary_namespace
from support.s3 import BUCKET, serving_s3
from support.traffic import traffic
from support.waiting import until, until_equal

FILL = job("fill", insert("numbers", NUMBERS))
NIGHTLY = resource("Backup", "nightly", destination="vault", schedule="@yearly", keepLast=2)
FROM_NIGHTLY = {"source": "vault", "path": "nightly"}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with serving_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


def on_laptop(s3, command, path, data):
    place = [f"s3://{BUCKET}/vault/{path}", "--data", data, "--endpoint", s3.endpoint]
    return run(DORSAL, command, *place, env=os.environ | s3.writer_keys).decode().strip()


@pytest.mark.parametrize("victim", ["coordinator", pytest.param("other", marks=pytest.mark.long)])
def test_it_outlives_a_killed_worker_and_its_namespace(tmp_path, s3, victim):
    backup, source = NIGHTLY | {"spec": NIGHTLY["spec"] | {"path": victim}}, FROM_NIGHTLY | {"path": victim}
    (tmp_path / "more.csv").write_text("n\n1\n2\n")
    load = ["load", "loaded", tmp_path / "more.csv", "--id=monday"]
    with temporary_namespace() as old:
        old.apply(*s3.vault())
        old.create_tables(numbers(), numbers("loaded"))
        old.run_job(FILL)
        old.dorsal(*load)
        streams.start(old, streams.stream("0s", "Append"))
        old.dorsal.sql(streams.append(0, 2500))
        until_equal("the bars", lambda: old.dorsal.sql("SELECT sum(ticks) FROM bars"), [(2000,)])

        with traffic(old) as flow:
            acknowledged = flow.ledger.states.copy()
            with s3.cable.stalling(after_uploads=5) as stalled:
                old.apply(backup)
                until("the backup to be under way", stalled.is_set)
                status = old.status("djob", old.status("dbackup", "nightly")["lastRun"]["name"])
                others = [worker for worker in WORKERS if worker != status["coordinator"]]
                lab.kill(old.get("pod", status["coordinator"] if victim == "coordinator" else others[0]))
                assert "lastBackup" not in old.status("dbackup", "nightly")
            made = old.until_ready("dbackup", "nightly")["lastBackup"]
    until_equal("the old volumes", old.claims, {})

    with temporary_namespace() as new:
        tables = [numbers(), numbers("loaded"), ledger.TABLE, streams.TICKS, streams.BARS]
        stream = streams.stream("0s", "Append")
        new.apply(*tables, FILL, stream, backup, *s3.vault(workers=2, restore=source))
        assert "nothing was written again" in new.until_succeeded("fill")["message"]
        assert made["name"] in condition(new.until_ready("dpool", "default"), "Restored")["message"]
        new.until_healed()
        flow.ledger.check(acknowledged, 0, new.dorsal.sql(ledger.count(0)))
        assert new.dorsal.sql(SUMMARY) == ANSWER
        new.dorsal(*load)
        assert new.dorsal.sql("SELECT count(*) FROM loaded") == [(2,)]

        # The window that was open in the backup closes, and no earlier one is written again.
        new.dorsal.sql(streams.append(2500, 1000))
        until_equal("the bars", lambda: new.dorsal.sql("SELECT sum(ticks) FROM bars"), [(3000,)])
        # The restored pool carries on in the same folder.
        assert new.until_ready("dbackup", "nightly")["lastBackup"]["name"] > made["name"]


def test_a_laptop_and_a_cluster_open_each_others_backups(tmp_path, s3, namespace):
    with serving(tmp_path, None) as laptop:
        laptop.dorsal.sql("CREATE TABLE numbers (n BIGINT); " + insert("numbers", NUMBERS))
    on_laptop(s3, "backup", "laptop", tmp_path / "data")

    namespace.apply(*s3.vault(workers=2, restore={"source": "vault", "path": "mistyped"}))
    assert "there is no backup in this folder" in namespace.until_pool_is("RestoreFailed")
    namespace.edit_pool(restore={"path": "laptop"})
    namespace.until_healed()
    assert namespace.dorsal.sql(SUMMARY) == ANSWER

    namespace.dorsal.sql("DELETE FROM numbers WHERE n > 10")
    table = {"source": "vault", "path": "laptop", "table": "numbers", "into": "whole"}
    namespace.run_job(resource("Job", "beside", restore=table))
    namespace.apply(NIGHTLY)
    namespace.until_ready("dbackup", "nightly")

    (tmp_path / "other").mkdir()
    on_laptop(s3, "restore", "nightly", tmp_path / "other/data")
    with serving(tmp_path / "other", None) as laptop:
        assert laptop.dorsal.sql(summary("whole")) == ANSWER
        assert laptop.dorsal.sql("SELECT count(*) FROM numbers") == [(10,)]
