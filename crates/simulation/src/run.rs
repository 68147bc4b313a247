//! One seed's run: a storm with clients at work, then calm, then one last loss.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use dorsal_model::Table;
use dorsal_placement::ReplicaHealth;
use futures::future::{join, join_all};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::clients::Clients;
use crate::corrections::Correctors;
use crate::host::Hosts;
use crate::world::{Story, World};
use crate::{faults, operator, stream};

const STORM: Duration = Duration::from_secs(30);
const CLIENTS: usize = 3;
const CORRECTORS: usize = 3;
/// In virtual time, for anything that must happen once faults have stopped.
const PATIENCE: Duration = Duration::from_secs(300);
const IDLE: Duration = Duration::from_secs(5);

pub fn simulate(seed: u64) -> (Story, Result<()>) {
    let mut story = Story::default();
    let verdict = try_seed(seed, &mut story);
    let broken = story.broken.take();
    (story, broken.map_or(verdict, Err))
}

fn try_seed(seed: u64, story: &mut Story) -> Result<()> {
    let (scratch, mut dice) = (tempfile::tempdir()?, fastrand::Rng::with_seed(seed));
    std::fs::create_dir(scratch.path().join("dorsal-scratch"))?;
    let column = |name| json!({"name": name, "type": "BIGINT", "nullable": false});
    let levels = json!([{"column": "part", "type": "Value"}]);
    let definition =
        json!({"columns": [column("batch"), column("part")], "partitionBy": levels, "sortBy": []});
    let table =
        Table::new("numbers".into(), serde_json::from_value(definition)?, [1, 2, 2, 2, 3][dice.usize(..5)]);
    let workers = dice.usize(3..=4);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    runtime.block_on(async {
        let world = World::new(dice, table, workers, scratch.path().into());
        let hosts = Hosts::default();
        world.spawn(operator::operate(world.clone(), hosts.clone()));
        let clients =
            Clients { world: world.clone(), hosts, ledger: Arc::default(), answers: Arc::default() };
        let verdict = live_through(&clients, seed.is_multiple_of(2)).await;
        *story = std::mem::take(&mut world.story.lock());
        verdict
    })
}

async fn live_through(clients: &Clients, has_stream: bool) -> Result<()> {
    let Clients { world, hosts, .. } = clients;
    until("the pool to start", || check_settled(world, hosts)).await?;
    let stream_is_idle =
        || (!has_stream || stream::is_idle(clients)).then_some(()).context("the stream is behind");
    if has_stream {
        stream::start(clients)?;
        until("the stream to start", stream_is_idle).await?;
    }
    let end = Instant::now() + STORM;
    let correctors = &Correctors { clients: clients.clone(), known: Default::default() };
    let work = |corrects: bool| async move {
        while Instant::now() < end {
            world.pause(0..2500).await;
            if corrects { correctors.take_a_step().await } else { clients.take_a_step().await }
        }
    };
    let storm = join(
        faults::storm(world, hosts, STORM),
        join_all((0..CLIENTS + CORRECTORS).map(|at| work(at >= CLIENTS))),
    );
    timeout(STORM + PATIENCE, storm).await.context("a job did not end after the faults had stopped")?;
    world.tell("storms", "calm");

    // Garbage collection recognises an orphaned file only after the commit log has advanced, so write once more.
    sleep(Duration::from_secs(20)).await;
    timeout(PATIENCE, clients.insert()).await.context("a write did not end in the calm")?;
    let mut quiet = (world.head.lock().swaps, Instant::now());
    let is_idle = || {
        let swaps = world.head.lock().swaps;
        quiet = if swaps == quiet.0 && check_settled(world, hosts).is_ok() {
            quiet
        } else {
            (swaps, Instant::now())
        };
        check_settled(world, hosts).and(stream_is_idle())?;
        ensure!(quiet.1.elapsed() >= IDLE, "it goes on committing");
        Ok(())
    };
    until("the pool to settle", is_idle).await?;

    let mut hosts = hosts.all();
    world.dice.lock().shuffle(&mut hosts);
    hosts.iter().for_each(|host| host.kill());
    hosts[..world.table.replication_factor - 1].iter().for_each(|host| host.wipe());
    let read = async {
        while !clients.read_afresh().await {}
        let known: Vec<_> = clients.answers.lock().keys().copied().collect();
        for sequence in known {
            while !clients.read_again(sequence).await {
                world.pause(100..500).await;
            }
        }
        while !correctors.read_and_check().await {
            world.pause(100..500).await;
        }
    };
    timeout(PATIENCE, read).await.context("the rows could not be read after the last loss")?;
    match has_stream {
        true => timeout(PATIENCE, stream::check(clients)).await?.context("in the streams' output"),
        false => Ok(()),
    }
}

async fn until(what: &str, mut check: impl FnMut() -> Result<()>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while let Err(cause) = check() {
        ensure!(Instant::now() < deadline, "waited in vain for {what}: {cause}");
        sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

/// The pool has the size that was asked for, and every segment its copies, intact, and no more.
fn check_settled(world: &World, hosts: &Hosts) -> Result<()> {
    let (placement, wanted) =
        (world.placement.lock().clone().context("it has no placement")?, *world.wanted_workers.lock());
    ensure!(placement.members.len() == wanted, "it has {} members, not {wanted}", placement.members.len());
    let reports: Vec<_> = hosts.lives().iter().map(|life| life.node.report()).collect();
    let replica_health =
        ReplicaHealth::new(&placement, |member| reports.iter().find(|report| report.name == member.name));
    ensure!(replica_health.is_complete(), "some worker is down or lacks files: {reports:?}");
    let head = world.head.lock().head;
    ensure!(reports.iter().all(|report| report.head == head), "not all have marked record {}", head.sequence);

    let mut copies = BTreeMap::<_, usize>::new();
    for host in hosts.all() {
        let disk = host.disk.lock().clone();
        let disk = disk.lock();
        ensure!(disk.corrupt_file().is_none(), "{} has not noticed {:?}", host.name(), disk.corrupt_file());
        disk.names("segments").into_iter().for_each(|name| *copies.entry(name).or_default() += 1);
    }
    copies.retain(|_, copies| *copies != world.table.replication_factor);
    ensure!(copies.is_empty(), "these segments have the wrong number of copies: {copies:?}");
    Ok(())
}
