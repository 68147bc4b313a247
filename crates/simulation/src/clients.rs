//! Writers and readers, as queries and as Jobs whose old attempts are never stopped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use dorsal_error::{Failure, FailureKind};
use dorsal_model::{CANCELLED, JobId, Share};
use dorsal_node::JobOrder;
use dorsal_protocol::Rows;
use dorsal_storage::{Ending, Outcome};
use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::host::{Hosts, Life};
use crate::ledger::{Ledger, ROWS_PER_BATCH, State};
use crate::world::World;

const COUNT: &str = "SELECT batch, count(*) FROM numbers GROUP BY batch";
/// After this long the operator would bind the Job elsewhere.
const ATTEMPT_PATIENCE: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Clients {
    pub world: Arc<World>,
    pub hosts: Hosts,
    pub ledger: Arc<Mutex<Ledger>>,
    /// What Jobs have read, by the sequence number of their snapshots.
    pub answers: Arc<Mutex<BTreeMap<u64, BTreeMap<i64, i64>>>>,
}

impl Clients {
    pub async fn take_a_step(&self) {
        match self.world.number(0..13) {
            0..=4 => self.insert().await,
            5 | 6 => self.delete().await,
            7 | 8 => self.query().await,
            9 | 10 => _ = self.read_afresh().await,
            _ => {
                let known: Vec<_> = self.answers.lock().keys().copied().collect();
                if let Some(sequence) = self.world.choose(known) {
                    self.read_again(sequence).await;
                }
            }
        }
    }

    /// Checks that an old snapshot has the rows that a Job once read in it. Returns whether there was an answer to check.
    pub async fn read_again(&self, sequence: u64) -> bool {
        if self.world.chance(0.1) {
            let name = format!("CREATE SNAPSHOT s{} AS OF {sequence}", self.world.number(0..u64::MAX));
            self.on_some_worker(|life| async move { life.node.query(name).await.map(drop) }).await;
        }
        let sql = COUNT.replace("numbers", &format!("numbers FOR SYSTEM_TIME AS OF {sequence}"));
        let Some(Ok(rows)) =
            self.on_some_worker(|life| async move { counts(life.node.query(sql).await?).await }).await
        else {
            return false;
        };
        let first = self.answers.lock()[&sequence].clone();
        self.world.require(
            (rows == first)
                .then_some(())
                .ok_or_else(|| anyhow!("commit {sequence} had {first:?}, and now has {rows:?}")),
        );
        self.world.tell("old snapshots read", sequence);
        true
    }

    pub async fn insert(&self) {
        let first = self.ledger.lock().0.len() as i64;
        let set = |state| self.ledger.lock().0.extend([(first, state), (first + 1, state)]);
        set(State::Unknown);
        let rows =
            [first, first + 1].map(|batch| (0..ROWS_PER_BATCH).map(move |part| format!("({batch}, {part})")));
        match self
            .write(format!(
                "INSERT INTO numbers VALUES {}",
                rows.into_iter().flatten().collect::<Vec<_>>().join(", ")
            ))
            .await
        {
            Some(true) => (set(State::Present), self.world.tell("writes acknowledged", first)),
            Some(false) => (set(State::Refused), self.world.tell("writes refused", first)),
            None => ((), self.world.tell("writes unanswered", first)),
        };
    }

    async fn delete(&self) {
        let ledger = self.ledger.lock().clone();
        let present =
            ledger.0.into_iter().filter(|&(batch, state)| batch % 2 == 1 && state == State::Present);
        let Some((batch, _)) = self.world.choose(present) else { return };
        self.ledger.lock().0.insert(batch, State::Unknown);
        // The second form rules out no segment, so every other write may be in its way.
        let condition = if self.world.chance(0.7) { "batch" } else { "abs(batch)" };
        let Some(is_done) = self.write(format!("DELETE FROM numbers WHERE {condition} = {batch}")).await
        else {
            return;
        };
        self.ledger.lock().0.insert(batch, if is_done { State::Deleted } else { State::Present });
        self.world.tell(if is_done { "deletes acknowledged" } else { "deletes refused" }, batch);
    }

    async fn query(&self) {
        let before = self.ledger.lock().clone();
        if let Some(Ok(rows)) = self
            .on_some_worker(|life| async move { counts(life.node.query(COUNT.into()).await?).await })
            .await
        {
            self.world.require(self.ledger.lock().check(&before, &rows));
            self.world.tell("answers checked", rows.len());
        }
    }

    /// Reads through a new Job and checks the result. Returns whether there was a result to check.
    pub async fn read_afresh(&self) -> bool {
        let before = self.ledger.lock().clone();
        let (job, Some(snapshot)) = self.job(COUNT.into()).await else { return false };
        let id = job.clone();
        let Some(Ok(rows)) = self
            .on_some_worker(|life| async move { counts(life.node.result(&id, "count").await?).await })
            .await
        else {
            return false;
        };
        self.world.require(self.ledger.lock().check(&before, &rows));
        self.world.tell("answers checked", rows.len());
        self.answers.lock().insert(snapshot, rows);
        self.on_some_worker(|life| async move {
            Ok(timeout(ATTEMPT_PATIENCE, life.node.delete_job(job, "count".into())).await)
        })
        .await;
        true
    }

    /// Returns whether the write committed, or `None` if the client never learns the outcome.
    pub async fn write(&self, sql: String) -> Option<bool> {
        if self.world.chance(0.5) {
            return Some(self.job(sql).await.1.is_some());
        }
        match self.on_some_worker(|life| async move { life.node.query(sql).await.map(drop) }).await? {
            Err(Failure { kind: FailureKind::Unknown, .. }) => None,
            answer => Some(answer.is_ok()),
        }
    }

    /// Makes attempts until one reports the outcome, and gives the Job's snapshot if it succeeded.
    async fn job(&self, sql: String) -> (JobId, Option<u64>) {
        let id = JobId(format!("job-{}", self.world.number(0..u64::MAX)));
        let order = JobOrder {
            as_of: None,
            id: id.clone(),
            name: id.0.clone(),
            work: dorsal_model::Work::Sql(sql),
            parameters: [].into(),
            share: Share::DEFAULT,
            preview_rows: 0,
            is_suspended: false,
        };
        let (ended, mut outcomes) = mpsc::unbounded_channel::<Arc<Outcome>>();
        let mut cancels = false;
        let outcome = loop {
            let (clients, order, ended) = (self.clone(), order.clone(), ended.clone());
            self.world.spawn(async move {
                let attempt = |life: Arc<Life>| async move {
                    let job = life.node.coordinate(order);
                    Ok(if cancels { Some(job.abort(CANCELLED, "").await) } else { job.run().await.ok() })
                };
                if let Some(Ok(Some(outcome))) = clients.on_some_worker(attempt).await {
                    let _ = ended.send(outcome);
                }
            });
            match timeout(self.world.millis(20..ATTEMPT_PATIENCE.as_millis() as u64), outcomes.recv()).await {
                Ok(Some(outcome)) => break outcome,
                _ => self.world.count("Jobs bound again"),
            }
            cancels |= self.world.is_stormy() && self.world.chance(0.05);
        };
        if let Ending::Aborted { reason, message, .. } = &outcome.ending
            && ![CANCELLED, "Conflict"].contains(&reason.as_str())
        {
            self.world.require(Err(anyhow!("Job {id} failed as {reason}: {message}")));
        }
        let (world, snapshot) = (self.world.clone(), outcome.snapshot);
        self.world.spawn(async move {
            while let Some(late) = outcomes.recv().await {
                world.count("old attempts that woke and ended");
                let agrees = late == outcome || late.ending == Ending::Deleted;
                world.require(if agrees {
                    Ok(())
                } else {
                    Err(anyhow!("one Job ended as {outcome:?} and as {late:?}"))
                });
            }
        });
        (id, snapshot)
    }

    /// `None` if the worker dies first.
    pub async fn on_some_worker<T, F>(&self, call: impl FnOnce(Arc<Life>) -> F) -> Option<Result<T, Failure>>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let life = loop {
            match self.world.choose(self.hosts.lives()).filter(|life| life.node.report().serving) {
                Some(life) => break life,
                None => self.world.pause(100..500).await,
            }
        };
        let death = life.process.death.clone();
        let answer = death.run_until_cancelled(call(life)).await.filter(|_| !death.is_cancelled())?;
        if let Err(
            failure @ Failure {
                kind: FailureKind::Invalid | FailureKind::Internal | FailureKind::Damaged,
                ..
            },
        ) = &answer
        {
            self.world.require(Err(anyhow!("a client got the error {failure:?}")));
        }
        Some(answer)
    }
}

pub async fn counts(rows: Rows) -> Result<BTreeMap<i64, i64>, Failure> {
    let batches: Vec<_> = rows.batches.try_collect().await?;
    let column = |at: usize| {
        batches.iter().flat_map(move |batch| batch.column(at).as_primitive::<Int64Type>().values().to_vec())
    };
    Ok(column(0).zip(column(1)).collect())
}
