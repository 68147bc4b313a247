//! Describes a stage's subtasks to the dispatcher.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::{Membership, Peer, Pool};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_protocol::Batches;
use dorsal_sql::{Piece, Stage};
use dorsal_storage::FileId;
use futures::{StreamExt, TryStreamExt};

use super::map_calls::receive_values;
use super::routing::Candidate;
use super::row_calls::receive_rows;
use crate::dispatch::{Answer, Answers, Dispatcher, Subtask, SubtaskSet};
use crate::python::{Program, RunMap};
use crate::registry::RunningJob;
use crate::subtask::{Fragment, Input, Output, RunSubtasks, SubtaskRunner, Subtasks};

/// How long a subtask that no replica can run waits for one to return or catch up.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct StageRunner {
    pub dispatcher: Dispatcher,
    pub membership: Arc<Membership>,
    pub local: Arc<SubtaskRunner>,
}

#[derive(Default)]
pub(crate) struct StageOptions {
    /// The lowest replication factor among the stage's tables.
    pub replication_factor: usize,
    /// Each segment's position in its table, if the stage numbers the rows.
    pub segment_numbers: HashMap<FileId, u32>,
    /// With a program, the subtasks' rows go to its `map`, and the stage's rows are the values that workers made of them.
    pub program: Option<Arc<Program>>,
}

impl StageRunner {
    pub fn run(&self, job: Arc<RunningJob>, stage: Stage, options: StageOptions) -> Batches {
        job.progress().has_seen_rows = true;
        let subtasks = StageSubtasks { runner: self.clone(), job: job.clone(), stage, options };
        self.dispatcher.run(job, subtasks).map_ok(Output::into_batches).try_flatten().boxed()
    }
}

struct StageSubtasks {
    runner: StageRunner,
    job: Arc<RunningJob>,
    stage: Stage,
    options: StageOptions,
}

impl StageSubtasks {
    fn pieces(&self, subtask: &Subtask) -> &[Piece] {
        &self.stage.subtasks[subtask.number].pieces
    }

    /// A worker may read the files that it lacks from others, unless it is a holder on the first try. While files are on the
    /// move no one worker may have all of a partition's, and during an upgrade no holder may have the coordinator's version.
    fn inputs(&self, subtask: &Subtask, pool: &Pool, worker: &Peer) -> Vec<Input> {
        let slot = self.stage.subtasks[subtask.number].slot;
        let may_borrow = !subtask.is_first_try()
            || !pool.placement.assigns(slot, self.options.replication_factor, &worker.id);
        let number = |piece: &Piece| {
            self.options.segment_numbers.get(&piece.segment.file.id).copied().unwrap_or_default()
        };
        self.pieces(subtask).iter().map(|piece| Input::of(piece, number(piece), may_borrow)).collect()
    }
}

impl SubtaskSet for StageSubtasks {
    type Output = Output;

    fn count(&self) -> usize {
        self.stage.subtasks.len()
    }

    fn patience(&self) -> Duration {
        PATIENCE
    }

    fn choose(&self, subtask: &Subtask, pool: &Pool, loads: &[Option<usize>]) -> Option<usize> {
        let (slot, copies) = (self.stage.subtasks[subtask.number].slot, self.options.replication_factor);
        let candidates = pool.ranked(slot).into_iter().enumerate().filter_map(|(rank, member)| {
            let id = &pool.members[member].id;
            let load = loads[member].filter(|_| !subtask.has_failed_on(id))?;
            let recorded = self.pieces(subtask).iter().any(|piece| piece.segment.file.holders.contains(id));
            Some(Candidate { member, assigned: rank < copies, recorded, load })
        });
        // Every try but the first may read any member's copy, so more tries would find nothing new.
        super::routing::choose(candidates).filter(|_| subtask.failures.len() <= copies)
    }

    fn send(&self, pool: &Pool, member: usize, subtasks: &[Subtask]) -> Result<Answers<Output>> {
        let Self { runner, job, stage, options } = self;
        let (peer, interactive, share) = (&pool.members[member], job.is_interactive(), job.progress().share);
        let request = Subtasks {
            job: job.id().clone(),
            share,
            owner: job.threads.owner.clone(),
            interactive,
            is_notable: !interactive && !job.progress().is_following,
            columns: stage.scans.iter().map(|scan| scan.columns.clone()).collect(),
            inputs: subtasks.iter().map(|subtask| self.inputs(subtask, pool, peer)).collect(),
        };
        let fragment = Fragment {
            step: stage.fragment.clone(),
            broadcasts: stage.broadcasts.clone(),
            received_bytes: 0,
        };
        Ok(match options.program.clone() {
            Some(program) => {
                let call = RunMap {
                    program,
                    subtasks: request,
                    numbers: subtasks.iter().map(|subtask| subtask.number).collect(),
                };
                receive_values(
                    job.clone(),
                    subtasks.len(),
                    runner.membership.call(peer, &call, fragment.encode()?),
                )
            }
            None if peer.is_local() => runner
                .local
                .run(request, fragment)
                .map(|output| Ok(output.map_or_else(Answer::Failed, Answer::Done)))
                .boxed(),
            None => receive_rows(
                job.clone(),
                stage.output.clone(),
                runner.membership.call(peer, &RunSubtasks(request), fragment.encode()?),
            ),
        })
    }

    fn output_bytes(output: &Output) -> usize {
        output.bytes()
    }

    fn completed(&self, _: usize, worker: &Peer, output: &Output) {
        *self.stage.work.lock().entry(worker.name.clone()).or_default() += output.work;
    }

    fn unrunnable(&self, subtask: &Subtask, pool: &Pool) -> Failure {
        let down = pool.members.iter().filter(|peer| !peer.is_live());
        let down: Vec<_> = down.map(|peer| format!("{} is down", peer.name)).collect();
        let damaged = subtask.failures.iter().any(|(_, failure)| failure.kind == FailureKind::Damaged);
        let kind = if damaged && down.is_empty() { FailureKind::Damaged } else { FailureKind::Unavailable };
        let causes: Vec<_> =
            down.into_iter().chain(subtask.failures.iter().map(|(_, cause)| cause.to_string())).collect();
        // A cause that names a file tells which of the subtask's partitions is unreadable.
        let (pieces, causes) = (self.pieces(subtask), causes.join("; "));
        let piece = pieces
            .iter()
            .find(|piece| causes.contains(&piece.segment.file.id.to_string()))
            .unwrap_or(&pieces[0]);
        let view = &self.stage.scans[piece.scan];
        let partition = view.layout.partitioner().display(&piece.segment.partition);
        kind.because(format!(
            "no replica of table {}, partition {partition}, can be read: {causes}",
            view.name
        ))
        .summarised(format!("no replica of a partition of table {} can be read: {causes}", view.name))
    }
}
