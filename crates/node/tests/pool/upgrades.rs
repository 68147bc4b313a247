//! A pool in which one worker reports an older version.

use dorsal_model::{Duty, Versions, Wait};

use crate::support::{Pool, TOTALS, insert_trades, totals, trades};

fn set_versions(pool: &mut Pool, workers: &[usize], versions: Versions) {
    workers.iter().for_each(|&at| pool.placement.members[at].versions = versions);
    pool.placement.generation += 1;
    pool.publish();
}

/// Of the JSON files in worker 0's folder.
fn newest_format(pool: &Pool) -> u64 {
    let files =
        pool.files(0, "commits").into_iter().chain([pool.workers[0].folder.path().join("volume.json")]);
    let format = |file| {
        serde_json::from_slice::<serde_json::Value>(&std::fs::read(file).unwrap()).unwrap()["format"].as_u64()
    };
    files.filter_map(format).max().unwrap()
}

#[tokio::test]
async fn a_new_format_waits_for_the_last_worker_and_says_so() {
    let mut pool = Pool::start(3, vec![trades()]).await;
    set_versions(&mut pool, &[2], Versions { format: 1, ..Versions::CURRENT });
    let (mut client, cause) =
        (pool.client(0).await, "needs storage format 2, and waits for the upgrade of worker-2");
    client.rows(&insert_trades(0, 4000)).await;
    client.refuses("DELETE FROM trades WHERE id = 3999", cause).await;
    let waiting = pool.job(0, "count", TOTALS).run().await;
    assert!(matches!(&waiting, Err(Wait::Workers(why)) if why.contains(cause)), "{waiting:?}");
    assert_eq!((client.rows(TOTALS).await, newest_format(&pool)), (totals(4000).into(), 1));

    set_versions(&mut pool, &[2], Versions::CURRENT);
    client.rows("DELETE FROM trades WHERE id = 3999").await;
    assert_eq!((client.rows(TOTALS).await, newest_format(&pool)), (totals(3999).into(), 2));
}

#[tokio::test]
async fn a_lost_worker_does_not_hold_back_the_format() {
    let mut pool = Pool::start(3, vec![trades()]).await;
    pool.kill(2);
    pool.placement.members[2].duty = Duty::Lost;
    set_versions(&mut pool, &[2], Versions::default());
    pool.job(0, "one", "SELECT 1").run().await.unwrap();
    assert_eq!(newest_format(&pool), 2);
}

#[tokio::test]
async fn the_only_worker_of_its_version_runs_all_its_subtasks() {
    let mut pool = Pool::with_trades().await;
    set_versions(
        &mut pool,
        &[1, 2],
        Versions { protocol: Versions::CURRENT.protocol + 1, ..Versions::CURRENT },
    );
    let job = pool.job(0, "count", TOTALS);
    job.run().await.unwrap();
    let subtasks = job.subtasks();
    assert_eq!(
        (subtasks.by_worker.into_keys().collect::<Vec<_>>(), subtasks.retried),
        (vec!["worker-0".into()], 0)
    );
    assert_eq!(pool.client(0).await.rows(TOTALS).await, totals(3000));
}
