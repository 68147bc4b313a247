//! The outputs that this worker keeps, for each run of a job.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::MemoryReservation;
use dorsal_exec::exchange::Partitioned;
use dorsal_exec::spill::Resources;
use dorsal_runtime::{JobThreads, MemoryLimits};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::names::{Claim, OutputKey, RunId, RunState, SavedRound, Start};
use super::output::Output;

/// How long the outputs of an abandoned run wait for the next attempt.
pub(super) const GRACE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Kept {
    pub output: Output,
    /// The rows for another stage, with their columns.
    pub partitions: Option<(Arc<Partitioned>, SchemaRef)>,
}

struct Holding {
    claim: Claim,
    /// Holding it keeps the job's memory and spill space in one account between its stages.
    threads: Arc<JobThreads>,
    /// For the rows of all its exchanges together.
    resources: Resources,
    outputs: BTreeMap<OutputKey, Kept>,
    /// The size of the rows that the coordinator has been sent too.
    sent_bytes: usize,
    saved_round: Option<(SavedRound, MemoryReservation)>,
    abandoned_since: Option<Instant>,
}

pub(crate) struct OutputStore {
    limits: MemoryLimits,
    holdings: Mutex<BTreeMap<RunId, Holding>>,
}

impl OutputStore {
    pub fn new(limits: MemoryLimits) -> Arc<Self> {
        Arc::new(Self { limits, holdings: Mutex::default() })
    }

    /// The job's resources, with no more of its memory than leaves its operators room to work.
    pub fn resources_for(&self, threads: &JobThreads) -> Resources {
        threads.resources.capped(self.limits.kept_bytes(threads.owner.max_memory_bytes))
    }

    fn with_holding<T>(
        &self,
        claim: &Claim,
        threads: &Arc<JobThreads>,
        act: impl FnOnce(&mut Holding) -> T,
    ) -> T {
        let mut holdings = self.holdings.lock();
        let holding = holdings.entry(claim.run).or_insert_with(|| Holding {
            claim: claim.clone(),
            threads: threads.clone(),
            resources: self.resources_for(threads),
            outputs: BTreeMap::new(),
            sent_bytes: 0,
            saved_round: None,
            abandoned_since: None,
        });
        holding.claim.start = claim.start;
        act(holding)
    }

    /// Where the run's subtasks put the rows for other stages.
    pub fn open(&self, claim: &Claim, threads: &Arc<JobThreads>) -> Resources {
        self.with_holding(claim, threads, |holding| holding.resources.clone())
    }

    /// Returns the output that counts. If the same subtask has run here meanwhile, that is the other one.
    pub fn keep(&self, claim: &Claim, threads: &Arc<JobThreads>, key: OutputKey, kept: Kept) -> Output {
        let room =
            self.limits.read_ahead_bytes().min(self.limits.kept_bytes(threads.owner.max_memory_bytes) / 2);
        self.with_holding(claim, threads, |holding| {
            let fits = holding.sent_bytes + kept.output.bytes() <= room && kept.output.is_in_memory();
            // A later stage needs the partitions. Rows that the coordinator is sent only help a later attempt.
            if kept.partitions.is_none() && !fits {
                return kept.output;
            }
            holding.sent_bytes += kept.output.bytes();
            holding.outputs.entry(key).or_insert(kept).output.clone()
        })
    }

    pub(super) fn save_round(&self, claim: &Claim, threads: &Arc<JobThreads>, saved_round: SavedRound) {
        let memory = threads.reserve("the value of a round");
        memory.grow(saved_round.value.len());
        self.with_holding(claim, threads, |holding| holding.saved_round = Some((saved_round, memory)));
    }

    pub(super) fn saved_round(&self, run: RunId) -> Option<SavedRound> {
        Some(self.holdings.lock().get(&run)?.saved_round.as_ref()?.0.clone())
    }

    pub fn find(&self, run: RunId, key: OutputKey) -> Option<Kept> {
        self.holdings.lock().get(&run)?.outputs.get(&key).cloned()
    }

    pub(super) fn threads(&self, run: RunId) -> Option<Arc<JobThreads>> {
        self.holdings.lock().get(&run).map(|holding| holding.threads.clone())
    }

    pub(super) fn keys(&self, run: RunId) -> Vec<OutputKey> {
        self.holdings.lock().get(&run).map_or(Vec::new(), |holding| holding.outputs.keys().copied().collect())
    }

    pub(super) fn claims(&self) -> Vec<Claim> {
        self.holdings.lock().values().map(|holding| holding.claim.clone()).collect()
    }

    /// Gives the outputs of the run `from` to the run of `claim`. Returns what the former read.
    pub(super) fn hand_over(&self, from: RunId, claim: &Claim) -> Option<Start> {
        let mut earlier = self.holdings.lock().remove(&from)?;
        self.with_holding(claim, &earlier.threads, |holding| {
            holding.sent_bytes += earlier.sent_bytes;
            holding.saved_round = holding.saved_round.take().or(earlier.saved_round);
            earlier.outputs.append(&mut holding.outputs);
            (holding.outputs, holding.resources) = (earlier.outputs, earlier.resources);
        });
        Some(earlier.claim.start)
    }

    /// Drops the outputs of some of the run's stages, or of all.
    pub(super) fn release(&self, run: RunId, stages: Option<&[u128]>) {
        let mut holdings = self.holdings.lock();
        let (_outputs, _holding);
        match (holdings.get_mut(&run), stages) {
            (Some(holding), Some(stages)) => {
                _outputs =
                    holding.outputs.extract_if(.., |key, _| stages.contains(&key.stage)).collect::<Vec<_>>();
            }
            _ => _holding = holdings.remove(&run),
        }
        // Freeing the rows takes a while.
        drop(holdings);
    }

    pub(super) fn note(&self, run: RunId, state: RunState) {
        let is_over = self.holdings.lock().get_mut(&run).is_some_and(|holding| match state {
            RunState::Running => {
                holding.abandoned_since = None;
                false
            }
            RunState::Abandoned => {
                holding.abandoned_since.get_or_insert_with(Instant::now).elapsed() >= GRACE
            }
            RunState::Ended => true,
        });
        if is_over {
            self.release(run, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::record_batch;
    use arrow::datatypes::Schema;
    use dorsal_exec::spill::SpillSpace;
    use dorsal_model::{JobId, Owner, Share, WorkerId};
    use dorsal_runtime::{Executor, ExecutorOptions, MemoryBudget};
    use dorsal_scheduler::Kind;

    use super::*;
    use crate::outputs::OutputWriter;

    #[tokio::test]
    async fn an_exchanges_rows_are_kept_after_takeovers_have_used_up_the_room_for_sent_rows() {
        let limits = MemoryLimits { total_bytes: 64 * 1000 };
        let options = ExecutorOptions {
            interpreters: None,
            threads: 1,
            lend_idle_threads: false,
            share_by_user: false,
            quantum: Duration::from_millis(5),
            limits,
            guards_process: false,
            has_threads: false,
        };
        let spill = SpillSpace::new(Default::default(), None, || Ok(0));
        let executor = Executor::start(options, MemoryBudget::new(1 << 20), spill).unwrap();
        let threads =
            executor.join(&JobId("job".into()), Share::DEFAULT, Kind::Background, &Owner::default());
        let claim = |number| Claim {
            run: RunId { process: 0, number },
            coordinator: WorkerId("coordinator".into()),
            lineage: Some(0),
            start: Start { sequence: 0, now: Default::default() },
        };
        let (store, last, key) =
            (OutputStore::new(limits), claim(2), |subtask| OutputKey { stage: 0, subtask });
        // Each of three attempts sends 800 bytes, of the 1,000 that one may keep.
        for attempt in 0..3 {
            let rows = record_batch!(("n", Int64, vec![0; 100])).unwrap();
            let output = OutputWriter::new(&threads.resources).with(rows).await.unwrap().finish();
            store.keep(&claim(attempt), &threads, key(attempt.into()), Kept { output, partitions: None });
        }
        for earlier in 0..2 {
            store.hand_over(claim(earlier).run, &last).unwrap();
        }
        for (subtask, partitions) in [(3, None), (4, Some((Arc::default(), Arc::new(Schema::empty()))))] {
            store.keep(&last, &threads, key(subtask), Kept { output: Output::default(), partitions });
        }
        assert_eq!(store.keys(last.run), [0, 1, 2, 4].map(key));
    }
}
