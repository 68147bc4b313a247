//! A subtask that fails on one replica runs on the next, and counts once.

use arrow_flight::Action;
use dorsal_model::{SubtaskCounts, Table};
use dorsal_storage::Ending;
use dorsal_tls::Tls;
use futures::TryStreamExt;
use tokio::net::{TcpListener, TcpStream};
use tonic::Code;

use crate::support::{Client, Pool, TOTALS, WIDE, certificate, flip_a_byte, insert_trades, totals, trades};

/// Brings every row to the coordinator, so that one which came twice or not at all would show.
const EVERY_ROW: &str = "SELECT count(n), count(DISTINCT id), sum(id) FROM (SELECT *, row_number() OVER (ORDER BY ts) AS n FROM trades)";

async fn check_every_row(pool: &Pool, rows: i64) -> SubtaskCounts {
    let outcome = pool.job(0, "check", EVERY_ROW).run().await.unwrap();
    let Ending::Succeeded { subtasks, .. } = &outcome.ending else { panic!("{outcome:?}") };
    assert_eq!(
        pool.client(0).await.get(dorsal_protocol::flight::result("check")).await.unwrap(),
        totals(rows)
    );
    assert_eq!((subtasks.total, subtasks.completed, subtasks.by_worker.values().sum()), (18, 18, 18));
    subtasks.clone()
}

#[tokio::test]
async fn subtasks_spread_over_the_workers_that_hold_their_partitions() {
    let pool = Pool::with_trades().await;
    let subtasks = check_every_row(&pool, 3000).await;
    assert_eq!((subtasks.retried, subtasks.by_worker.len()), (0, 3));
    let decoded =
        "SELECT count(*), count(DISTINCT partition_key) FROM system.replicas WHERE cached_bytes > 0";
    assert_eq!(pool.client(0).await.rows(decoded).await, ["18|18"]);
}

#[tokio::test]
async fn a_worker_that_dies_halfway_through_its_answer() {
    let pool = Pool::start(3, vec![trades()]).await;
    pool.client(0).await.rows(&insert_trades(0, 90_000)).await;
    pool.workers[1].link.cut_after(200_000);
    let subtasks = check_every_row(&pool, 90_000).await;
    assert!(subtasks.retried > 0 && subtasks.by_worker["worker-1"] > 0, "{subtasks:?}");
}

#[tokio::test]
async fn a_worker_that_goes_silent() {
    let pool = Pool::with_trades().await;
    // It still answers the question that a Job asks before it sends subtasks.
    pool.workers[2].link.silence_after(8000);
    assert!(check_every_row(&pool, 3000).await.retried > 0);
    let states = "SELECT state, count(*) FROM system.replicas GROUP BY 1 ORDER BY 1";
    assert_eq!(pool.client(0).await.rows(states).await, ["Present|24", "Unknown|12"]);
}

#[tokio::test]
async fn a_worker_that_the_operator_withdraws_gets_no_subtask() {
    let mut pool = Pool::with_trades().await;
    pool.placement.members[1].down_since = Some(jiff::Timestamp::UNIX_EPOCH);
    pool.publish();
    let subtasks = check_every_row(&pool, 3000).await;
    assert!(subtasks.retried == 0 && !subtasks.by_worker.contains_key("worker-1"), "{subtasks:?}");
}

#[tokio::test]
async fn a_bad_checksum_is_answered_by_the_other_replica_and_mended() {
    let pool = Pool::with_trades().await;
    pool.files(1, "segments").iter().for_each(|file| flip_a_byte(file));
    assert!(check_every_row(&pool, 3000).await.retried > 0);
    assert!(!pool.files(1, "damaged").is_empty());
    pool.client(0).await.until("SELECT count(*) FROM system.replicas WHERE state = 'Present'", &["36"]).await;
}

#[tokio::test]
async fn with_every_copy_bad_the_error_names_the_partition_and_others_stay_readable() {
    let pool = Pool::start(3, vec![trades()]).await;
    let mut client = pool.client(0).await;
    client.rows("INSERT INTO trades (id, day, symbol) VALUES (1, '2024-03-01', 'A')").await;
    (0..3).flat_map(|at| pool.files(at, "segments")).for_each(|file| flip_a_byte(&file));
    client.rows("INSERT INTO trades (id, day, symbol) VALUES (2, '2024-03-02', 'A')").await;

    let error = client.error("SELECT sum(id) FROM trades").await;
    assert_eq!(error.code(), Code::DataLoss);
    assert!(error.message().contains("table trades, partition day=2024-03-01/symbol=bucket"), "{error}");
    assert_eq!(client.rows("SELECT sum(id) FROM trades WHERE day > '2024-03-01'").await, ["2"]);
}

#[tokio::test]
async fn a_worker_with_an_old_placement_does_not_say_that_every_copy_is_bad() {
    let mut pool = Pool::start(3, Vec::new()).await;
    pool.job(0, "stored", "SELECT * FROM range(0, 100)").run().await.unwrap();
    (0..3).flat_map(|at| pool.files(at, "results")).for_each(|file| flip_a_byte(&file));
    let mut client = pool.client(0).await;
    let mut read = async || client.get(dorsal_protocol::flight::result("stored")).await.unwrap_err().code();

    pool.placement.generation += 1;
    pool.node(1).set_placement(pool.placement.clone()).unwrap();
    assert_eq!(read().await, Code::Unavailable);
    pool.publish();
    assert_eq!(read().await, Code::DataLoss);
}

#[tokio::test]
async fn with_both_holders_gone_a_query_fails_rather_than_miss_rows() {
    let mut pool = Pool::with_trades().await;
    pool.kill(1);
    pool.kill(2);
    let error = pool.client(0).await.error("SELECT count(*) FROM trades").await;
    assert_eq!(error.code(), Code::Unavailable);
    assert!(error.message().contains("worker-1 is down; worker-2 is down"), "{error}");
}

#[tokio::test]
async fn a_query_needs_either_the_head_or_every_peer() {
    let mut pool = Pool::with_trades().await;
    pool.head.0.lock().down = true;
    assert_eq!(pool.client(0).await.rows(TOTALS).await, totals(3000));
    pool.kill(1);
    let error = pool.client(0).await.error(TOTALS).await;
    assert!(error.message().starts_with("worker-0 cannot tell which rows are current"), "{error}");
    pool.head.0.lock().down = false;
    assert_eq!(pool.client(0).await.rows(TOTALS).await, totals(3000));
}

#[tokio::test]
async fn an_error_in_the_query_is_not_tried_elsewhere() {
    let pool = Pool::with_trades().await;
    let job = pool.job(0, "wrong", "SELECT sum(1 / (id - id)) FROM trades");
    let (outcome, message) = (job.run().await.unwrap(), "Divide by zero error (while reading id)");
    assert_eq!(
        outcome.ending,
        Ending::Aborted { reason: "SqlError".into(), message: message.into(), summary: Some(message.into()) }
    );
    assert_eq!(job.subtasks().retried, 0);
}

#[tokio::test]
async fn writes_made_while_each_worker_in_turn_was_away_all_survive() {
    let mut pool = Pool::with_trades().await;
    for (away, from) in [(0, 3000), (1, 3100), (2, 3200)] {
        pool.kill(away);
        let mut client = pool.client((away + 1) % 3).await;
        client.rows(&insert_trades(from, from + 100)).await;
        assert_eq!(client.rows(TOTALS).await, totals(from + 100));
        pool.boot(away).await;
        pool.until_all_answer().await;
    }
    assert_eq!(pool.client(2).await.rows(TOTALS).await, totals(3300));
}

#[tokio::test]
async fn every_disk_can_be_replaced_in_turn() {
    let mut pool = Pool::with_trades().await;
    for at in 0..3 {
        pool.wipe(at);
        assert_eq!(pool.client((at + 1) % 3).await.rows(TOTALS).await, totals(3000));
        pool.boot(at).await;
        pool.client(at)
            .await
            .until("SELECT count(*) FROM system.replicas WHERE state = 'Present'", &["36"])
            .await;
        pool.until_all_answer().await;
    }
    check_every_row(&pool, 3000).await;
}

#[tokio::test]
async fn a_partition_is_read_while_no_one_worker_has_all_its_segments() {
    let pool = Pool::start(3, vec![Table { replication_factor: 1, ..trades() }]).await;
    let mut client = pool.client(0).await;
    client.rows(&insert_trades(0, 100)).await;
    // Only the coordinator hears of the move, so the others fetch nothing.
    let mut moved = pool.placement.clone();
    moved.slots.rotate_left(1);
    pool.node(0).set_placement(moved).unwrap();
    client.rows(&insert_trades(100, 200)).await;
    assert_eq!(client.rows(TOTALS).await, totals(200));
}

#[tokio::test]
async fn a_new_certificate_takes_effect_with_no_restart_and_a_bad_one_does_not() {
    let mut pool = Pool::with_trades().await;
    let broken = Tls { key: certificate().key, ..pool.tls.clone() };
    assert!(pool.node(0).set_tls(broken).is_err());
    pool.tls = certificate();
    (0..3).for_each(|at| pool.node(at).set_tls(pool.tls.clone()).unwrap());
    pool.until_all_answer().await;
    check_every_row(&pool, 3000).await;
}

#[tokio::test]
async fn a_new_certificate_spares_a_client_that_is_still_connecting() {
    let mut pool = Pool::start(1, Vec::new()).await;
    let mut early = TcpStream::connect(pool.sql_address(0)).await.unwrap();
    // Each of these clients shows that the worker has dealt with what came before it.
    pool.client(0).await;
    let old = std::mem::replace(&mut pool.tls, certificate());
    pool.node(0).set_tls(pool.tls.clone()).unwrap();
    pool.client(0).await;

    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let query = async { Client::connect(relay.local_addr().unwrap(), &old).await.rows("SELECT 7").await };
    let pass_on = async { tokio::io::copy_bidirectional(&mut relay.accept().await?.0, &mut early).await };
    tokio::select! {
        rows = query => assert_eq!(rows, ["7"]),
        ended = pass_on => panic!("the connection ended: {ended:?}"),
    }
}

#[tokio::test]
async fn a_worker_that_is_stopping_finishes_its_queries_and_turns_new_ones_away() {
    let pool = Pool::with_trades().await;
    let unread = pool.client(0).await.stream(WIDE).await;
    let finish = async {
        let refusal = pool.client(0).await.error(TOTALS).await;
        assert!(refusal.metadata().contains_key(dorsal_protocol::flight::TURNED_AWAY), "{refusal}");
        unread.try_fold(0, |rows, batch| std::future::ready(Ok(rows + batch.num_rows()))).await.unwrap()
    };
    assert_eq!(tokio::join!(biased; pool.node(0).close(), finish).1, 3000);
}

#[tokio::test]
async fn a_worker_that_is_stopping_still_closes_statements_and_cancels_queries() {
    let pool = Pool::with_trades().await;
    let mut client = pool.client(0).await;
    let _unread = pool.client(0).await.stream(WIDE).await;
    let id = client.rows("SELECT id FROM system.jobs WHERE end_time IS NULL AND NOT is_self").await.remove(0);
    let wind_down = async {
        assert_eq!(client.error(TOTALS).await.code(), Code::Unavailable);
        client.0.do_action(Action::new("ClosePreparedStatement", "")).await.map(drop).unwrap();
        client.cancel(&id).await.unwrap();
    };
    tokio::join!(biased; pool.node(0).close(), wind_down);
}
