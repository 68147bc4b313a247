//! Describes a stage's subtasks to the dispatcher.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::{Membership, Peer, Pool};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_exec::Repeats;
use dorsal_model::WorkerId;
use dorsal_sql::{Piece, Stage};
use dorsal_storage::FileId;
use futures::StreamExt;

use super::map_calls::receive_values;
use super::prepared::{Made, Prepared};
use super::routing::Candidate;
use super::row_calls::receive_rows;
use crate::dispatch::{Answer, Answers, Subtask, SubtaskSet};
use crate::outputs::{Ledger, Output, OutputKey, Producer};
use crate::python::{Program, RunMap};
use crate::registry::RunningJob;
use crate::subtask::{Input, RunSubtasks, StageDetails, SubtaskInput, SubtaskRunner, Subtasks};
use crate::write::WriteTarget;

/// How long a subtask that no replica can run waits for one to return or catch up.
const PATIENCE: Duration = Duration::from_secs(10);

/// The ways to reach the workers' subtask runners.
#[derive(Clone)]
pub(crate) struct Senders {
    pub membership: Arc<Membership>,
    pub local: Arc<SubtaskRunner>,
}

/// What becomes of the rows of the last stage.
#[derive(Clone)]
pub(crate) enum Sink {
    Coordinator,
    /// They go to the program's `map`, and the outputs are the values that workers made of them.
    Map(Arc<Program>),
    /// The outputs are the segments.
    Table(WriteTarget),
}

pub(crate) struct StageOptions {
    pub job: Arc<RunningJob>,
    pub ledger: Arc<Ledger>,
    /// For each table that is scanned, by its name.
    pub replication_factors: HashMap<String, usize>,
    /// Each segment's position in its table, if a stage numbers the rows.
    pub segment_numbers: HashMap<FileId, u32>,
}

impl StageOptions {
    pub(super) fn segments(&self, pieces: &[Piece], may_borrow: bool) -> Vec<Input> {
        let number =
            |piece: &Piece| self.segment_numbers.get(&piece.segment.file.id).copied().unwrap_or_default();
        pieces.iter().map(|piece| Input::of(piece, number(piece), may_borrow)).collect()
    }

    /// The lowest replication factor among the stage's tables.
    pub(super) fn copies(&self, stage: &Stage) -> usize {
        stage
            .scans
            .iter()
            .filter_map(|scan| self.replication_factors.get(&scan.name))
            .copied()
            .min()
            .unwrap_or(1)
    }
}

/// Some of a stage's subtasks.
pub(super) struct StageSubtasks {
    pub senders: Senders,
    pub options: Arc<StageOptions>,
    pub prepared: Arc<Prepared>,
    pub producers: Arc<[Vec<Option<Producer>>]>,
    pub sink: Sink,
    pub copies: usize,
    /// The position in the stage of each subtask of this set.
    pub numbers: Vec<usize>,
}

impl StageSubtasks {
    fn scan(&self, subtask: &Subtask) -> Option<&dorsal_sql::Subtask> {
        self.prepared.stage.subtasks.get(self.numbers[subtask.number])
    }

    fn key(&self, subtask: &Subtask) -> Option<OutputKey> {
        self.prepared.keys.get(self.numbers[subtask.number]).copied()
    }

    /// A worker may read the files that it lacks from others, unless it is a holder on the first try. While files are on the
    /// move no one worker may have all of a partition's, and during an upgrade no holder may have the coordinator's version.
    fn input(&self, subtask: &Subtask, pool: &Pool, worker: &Peer) -> SubtaskInput {
        // What a coordinator keeps for itself is lost with it.
        let key = self.key(subtask).filter(|&key| {
            !worker.is_local()
                || self.prepared.stage.plan.routing.is_some()
                || self.options.ledger.is_listed(key, &worker.id)
        });
        if let Some(scan) = self.scan(subtask) {
            let may_borrow =
                !subtask.is_first_try() || !pool.placement.assigns(scan.slot, self.copies, &worker.id);
            return SubtaskInput {
                key,
                segments: self.options.segments(&scan.pieces, may_borrow),
                ..SubtaskInput::default()
            };
        }
        let (before, own) = self.prepared.portions.split_at(self.numbers[subtask.number]);
        let rows_before = before.iter().map(|portion| portion.rows as u64).sum();
        SubtaskInput { key, slices: own[0].slices.clone(), rows_before, ..SubtaskInput::default() }
    }

    fn choose_replica(
        &self,
        subtask: &Subtask,
        scan: &dorsal_sql::Subtask,
        pool: &Pool,
        loads: &[Option<usize>],
    ) -> Option<usize> {
        let candidates = pool.ranked(scan.slot).into_iter().enumerate().filter_map(|(rank, member)| {
            let id = &pool.members[member].id;
            let load = loads[member].filter(|_| !subtask.has_failed_on(id))?;
            let recorded = scan.pieces.iter().any(|piece| piece.segment.file.holders.contains(id));
            Some(Candidate { member, assigned: rank < self.copies, recorded, load })
        });
        // Every try but the first may read any member's copy, so more tries would find nothing new.
        super::routing::choose(candidates).filter(|_| subtask.failures.len() <= self.copies)
    }

    /// The worker that has the first of the subtask's rows, if the rows have not been dealt by any key.
    fn home(&self, number: usize) -> Option<&WorkerId> {
        let slices = self.prepared.portions[number].slices.iter().zip(&*self.producers);
        let (slice, producers) = slices.into_iter().find(|(slice, _)| !slice.partitions.is_empty())?;
        let first = producers.iter().skip(slice.rows.start.0).flatten().next();
        first.filter(|_| self.prepared.reads_undealt_rows).map(|producer| &producer.worker)
    }
}

impl SubtaskSet for StageSubtasks {
    type Output = Output;

    fn count(&self) -> usize {
        self.numbers.len()
    }

    fn patience(&self) -> Duration {
        PATIENCE
    }

    fn choose(&self, subtask: &Subtask, pool: &Pool, loads: &[Option<usize>]) -> Option<usize> {
        let id = |member: usize| &pool.members[member].id;
        let able =
            (0..loads.len()).filter(|&member| loads[member].is_some() && !subtask.has_failed_on(id(member)));
        let (ledger, number) = (&self.options.ledger, self.numbers[subtask.number]);
        if let Some(key) = self.key(subtask).filter(|_| ledger.has_listed_any())
            && let Some(keeper) = able.clone().find(|&member| ledger.is_listed(key, id(member)))
        {
            return Some(keeper);
        } else if let Some(scan) = self.scan(subtask) {
            return self.choose_replica(subtask, scan, pool, loads);
        }
        // The subtasks are about equally large, so the workers take turns. The coordinator begins, which suits a stage of one.
        let (able, home) = (able.collect::<Vec<_>>(), self.home(number));
        let own = able.iter().position(|&member| pool.members[member].is_local()).unwrap_or(0);
        let in_turn = able.get((own + subtask.number) % able.len().max(1));
        able.iter().find(|&&member| Some(id(member)) == home).or(in_turn).copied()
    }

    fn send(&self, pool: &Pool, member: usize, subtasks: &[Subtask]) -> Result<Answers<Output>> {
        let (Senders { membership, local }, StageOptions { job, ledger, .. }) =
            (&self.senders, &*self.options);
        let (peer, interactive, share) = (&pool.members[member], job.is_interactive(), job.progress().share);
        let Prepared { stage, fragment, repeats, .. } = &*self.prepared;
        let request = Subtasks {
            job: job.id().clone(),
            share,
            owner: job.threads.owner.clone(),
            interactive,
            is_notable: !interactive && !job.progress().is_following,
            stage: StageDetails {
                claim: ledger.claim(),
                columns: stage.scans.iter().map(|scan| scan.columns.clone()).collect(),
                producers: self.producers.clone(),
                is_repeatable: *repeats > Repeats::Nothing,
                target: if let Sink::Table(target) = &self.sink { Some(target.clone()) } else { None },
            },
            inputs: subtasks.iter().map(|subtask| self.input(subtask, pool, peer)).collect(),
        };
        if request.inputs.iter().any(|input| input.key.is_some()) {
            ledger.note_keeper(peer);
        }
        Ok(match &self.sink {
            Sink::Map(program) => {
                let numbers = subtasks.iter().map(|subtask| self.numbers[subtask.number]).collect();
                let call = RunMap { program: program.clone(), subtasks: request, numbers };
                receive_values(
                    job.clone(),
                    subtasks.len(),
                    membership.call(peer, &call, self.prepared.payload()?),
                )
            }
            _ if peer.is_local() => local
                .run(request, fragment.clone())
                .map(|output| Ok(output.map_or_else(Answer::Failed, Answer::Done)))
                .boxed(),
            _ => {
                let replies = membership.call(peer, &RunSubtasks(request), self.prepared.payload()?);
                receive_rows(job.clone(), stage.output().clone(), replies)
            }
        })
    }

    fn output_bytes(output: &Output) -> usize {
        output.bytes()
    }

    fn completed(&self, number: usize, worker: &Arc<Peer>, output: &Output) {
        *self.prepared.stage.work.lock().entry(worker.name.clone()).or_default() += output.work;
        self.options.job.progress().subtasks.taken_over += output.work.taken_over;
        let made = Made {
            worker: worker.clone(),
            product: output.product.clone(),
            was_taken_over: output.work.taken_over > 0,
        };
        self.prepared.made.lock()[self.numbers[number]] = Some(made);
    }

    fn unrunnable(&self, subtask: &Subtask, pool: &Pool) -> Failure {
        let down = pool.members.iter().filter(|peer| !peer.is_live());
        let down: Vec<_> = down.map(|peer| format!("{} is down", peer.name)).collect();
        let damaged = subtask.failures.iter().any(|(_, failure)| failure.kind == FailureKind::Damaged);
        let kind = if damaged && down.is_empty() { FailureKind::Damaged } else { FailureKind::Unavailable };
        let causes: Vec<_> =
            down.into_iter().chain(subtask.failures.iter().map(|(_, cause)| cause.to_string())).collect();
        let causes = causes.join("; ");
        let Some(dorsal_sql::Subtask { pieces, .. }) = self.scan(subtask) else {
            return kind.because(format!("no worker can run a subtask: {causes}"));
        };
        // A cause that names a file tells which of the subtask's partitions is unreadable.
        let piece = pieces
            .iter()
            .find(|piece| causes.contains(&piece.segment.file.id.to_string()))
            .unwrap_or(&pieces[0]);
        let view = &self.prepared.stage.scans[piece.scan];
        let partition = view.layout.partitioner().display(&piece.segment.partition);
        kind.because(format!(
            "no replica of table {}, partition {partition}, can be read: {causes}",
            view.name
        ))
        .summarised(format!("no replica of a partition of table {} can be read: {causes}", view.name))
    }
}
