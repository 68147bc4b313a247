//! Backups of a running pool to a folder, and restores from them.

use std::path::PathBuf;

use dorsal_loader::Store;
use dorsal_model::{BackupSource, BackupSummary, JobId, RestoreState, Table, Wait, Work};
use dorsal_node::{Config, JobOrder};
use dorsal_storage::{Ending, Outcome};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::streams::{attempt, follow, insert, readings, settled};
use crate::support::{Pool, TOTALS, eventually, flip_a_byte, insert_trades, order, totals, trades};

struct Vault(TempDir);

impl Vault {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    async fn pool(&self, size: usize, tables: Vec<Table>) -> Pool {
        Pool::configured(size, tables, self.settings(None)).await
    }

    async fn restored(&self, size: usize, tables: Vec<Table>, backup: Option<&str>) -> Pool {
        let from =
            BackupSource { source: "vault".into(), path: "p".into(), backup: backup.map(String::from) };
        Pool::configured(size, tables, self.settings(Some(from))).await
    }

    fn settings(&self, restore: Option<BackupSource>) -> impl Fn(&mut Config) + use<> {
        let store = Store::Folder(self.0.path().into());
        move |config| {
            (config.destinations, config.restore) =
                ([("vault".into(), store.clone())].into_iter().collect(), restore.clone())
        }
    }

    fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = self.0.path().join("p").join(folder).read_dir().into_iter().flatten();
        let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        files.sort();
        files
    }

    fn a_segment(&self) -> PathBuf {
        self.files("files").into_iter().find(|file| file.extension().unwrap() == "parquet").unwrap()
    }
}

async fn run(pool: &Pool, work: Work) -> Result<Outcome, Wait> {
    let order = JobOrder { id: JobId(uuid::Uuid::new_v4().to_string()), work, ..order("job", "") };
    Ok(Outcome::clone(&*pool.node(0).coordinate(order).run().await?))
}

fn backup_work(mut more: Value) -> Work {
    (more["destination"], more["path"]) = ("vault".into(), "p".into());
    Work::Backup(serde_json::from_value(more).unwrap())
}

async fn back_up(pool: &Pool, more: Value) -> BackupSummary {
    let outcome = run(pool, backup_work(more)).await.unwrap();
    outcome.backup.unwrap_or_else(|| panic!("{:?}", outcome.ending))
}

async fn restore_table(pool: &Pool, into: &str, backup: Option<&str>) -> Result<(), String> {
    let work = json!({"source": "vault", "path": "p", "backup": backup, "table": "trades", "into": into});
    message(run(pool, Work::Restore(serde_json::from_value(work).unwrap())).await.unwrap())
}

fn message(outcome: Outcome) -> Result<(), String> {
    if let Ending::Aborted { summary, .. } = outcome.ending { Err(summary.unwrap()) } else { Ok(()) }
}

#[tokio::test]
async fn a_pool_of_another_size_goes_on_with_the_jobs_and_streams() {
    let (vault, log) =
        (Vault::new(), json!({"table": "a", "into": "b", "sql": "SELECT * FROM a", "mode": "Append"}));
    let pool = vault.pool(3, vec![trades(), readings("a"), readings("b"), readings("unwritten")]).await;
    let (mut client, fill) = (pool.client(0).await, insert_trades(0, 3000));
    pool.job(0, "fill", &fill).run().await.unwrap();
    client.rows("CREATE TABLE notes WITH (replication_factor = 3, key = n) AS SELECT 1 AS n; CREATE VIEW v AS FROM notes").await;
    let stream = follow(attempt(&pool, 1, "log", "log", &log)).await;
    insert(&mut client, &[(1, "x", 1)]).await;
    settled(&pool, "b").await;
    drop(stream);
    insert(&mut client, &[(2, "x", 2)]).await;
    client.rows("DELETE FROM a").await;
    back_up(&pool, json!({})).await;
    client.rows(&insert_trades(3000, 3001)).await;
    drop(pool);

    let pool = vault.restored(2, vec![trades()], None).await;
    let mut client = pool.client(1).await;
    let again = pool
        .node(0)
        .coordinate(JobOrder { id: JobId("new uid".into()), ..order("fill", &fill) })
        .run()
        .await
        .unwrap();
    assert_eq!((again.adopted.clone(), again.snapshot), (Some(JobId("fill".into())), None));
    assert_eq!(client.rows(TOTALS).await, totals(3000));
    assert_eq!(
        client
            .rows(
                "INSERT INTO notes VALUES (1), (2); SELECT count(*), (SELECT count(*) FROM unwritten) FROM v"
            )
            .await,
        ["2|0"]
    );
    let _stream = follow(attempt(&pool, 0, "log", "new log", &log)).await;
    insert(&mut client, &[(3, "x", 3)]).await;
    assert_eq!(settled(&pool, "b").await, ["1|x|1", "2|x|2", "3|x|3"]);
    client.refuses("FROM trades FOR SYSTEM_TIME AS OF 0", "the earliest time").await;

    let next = back_up(&pool, json!({"keepLast": 1})).await;
    assert!(
        next.pruned == 1 && next.files > 18 && vault.files("files").len() as u64 == next.files,
        "{next:?}"
    );
}

#[tokio::test]
async fn later_backups_send_what_is_new_or_damaged_and_pruning_keeps_what_is_needed() {
    let vault = Vault::new();
    let mut pool = vault.pool(3, vec![trades()]).await;
    let mut client = pool.client(0).await;
    client.rows(&insert_trades(0, 30_000)).await;
    let first = back_up(&pool, json!({})).await;
    client.rows("DELETE FROM trades WHERE id >= 20000").await;
    let second = back_up(&pool, json!({})).await;
    let third = back_up(&pool, json!({})).await;
    assert!(
        second.sent_bytes > second.bytes && third.sent_bytes < second.sent_bytes - second.bytes / 2,
        "{second:?} {third:?}"
    );
    let purged = client.rows("PURGE TABLE trades").await;
    assert!(purged.contains(&format!("backup|vault/p/{}", first.name)), "{purged:?}");

    vault.files("files").iter().for_each(|file| flip_a_byte(file));
    pool.kill(2);
    let fourth = back_up(&pool, json!({"keepLast": 2})).await;
    assert_eq!((fourth.pruned, vault.files("backups").len(), vault.files("partial").len()), (2, 2, 0));
    assert_eq!(
        client.rows("SELECT name FROM system.backups ORDER BY name").await,
        [&*third.name, &*fourth.name]
    );
    restore_table(&pool, "copy", Some(&third.name)).await.unwrap();
    assert_eq!(client.rows(&TOTALS.replace("trades", "copy")).await, totals(20_000));
    assert!(
        restore_table(&pool, "old", Some(&first.name))
            .await
            .unwrap_err()
            .contains(&format!("there is no backup {}", first.name))
    );
}

#[tokio::test]
async fn a_damaged_or_partial_backup_is_refused_by_name_and_nothing_is_overwritten() {
    let vault = Vault::new();
    let pool = vault.pool(2, vec![trades()]).await;
    let refusal = async |into| restore_table(&pool, into, None).await.unwrap_err();
    assert!(refusal("copy").await.contains("there is no backup"));
    pool.client(0).await.rows(&insert_trades(0, 100)).await;
    let (name, own_files) = (back_up(&pool, json!({})).await.name, pool.files(0, "segments").len());
    assert!(refusal("trades").await.contains("the name trades is taken"));

    let (segment, image) = (vault.a_segment(), vault.files("backups").remove(0));
    flip_a_byte(&segment);
    let named = format!("backup {name} is damaged: files/{}", segment.file_name().unwrap().display());
    assert!(refusal("copy").await.ends_with(&format!("{named} has a bad checksum")));
    std::fs::remove_file(&segment).unwrap();
    assert_eq!(refusal("copy").await, format!("{named} is missing"));
    flip_a_byte(&image);
    assert!(refusal("copy").await.starts_with(&format!("backup {name} is damaged: backups/")));
    let partial = vault.0.path().join("p/partial");
    std::fs::create_dir_all(&partial).unwrap();
    std::fs::rename(&image, partial.join(image.file_name().unwrap())).unwrap();
    assert_eq!(refusal("copy").await, format!("backup {name} is partial: it has not been finished"));

    pool.client(0).await.refuses("FROM copy", "does not exist").await;
    pool.client(0).await.rows("CREATE TABLE later (a INT)").await;
    eventually(async || (pool.files(0, "segments").len() == own_files).then_some(())).await;
}

#[tokio::test]
async fn an_empty_pool_neither_prunes_anothers_backups_nor_answers_before_its_restore() {
    let vault = Vault::new();
    let pool = vault.pool(2, vec![trades()]).await;
    pool.client(0).await.rows(&insert_trades(0, 100)).await;
    back_up(&pool, json!({})).await;

    let mut other = vault.pool(1, Vec::new()).await;
    let refused = message(run(&other, backup_work(json!({"keepLast": 1}))).await.unwrap()).unwrap_err();
    assert!(refused.contains("is another pool's") && vault.files("backups").len() == 1, "{refused}");

    let from =
        BackupSource { source: "vault".into(), path: "p".into(), backup: Some("20200101T000000Z".into()) };
    other.kill(0);
    other.configure = Box::new(vault.settings(Some(from)));
    other.boot(0).await;
    let failing =
        eventually(async || other.node(0).report().restore.filter(|state| *state != RestoreState::UnderWay))
            .await;
    assert!(
        matches!(&failing, RestoreState::Failing(cause) if cause.contains("there is no backup 2020")),
        "{failing:?}"
    );
    other.client(0).await.refuses("SELECT 1", "being restored").await;
    assert!(matches!(other.job(0, "early", "CREATE TABLE t (a INT)").run().await, Err(Wait::Workers(_))));
}
