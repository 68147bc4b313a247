//! Runs a plan's stages in order, and makes again what is lost on the way.
//!
//! A subtask that cannot read an earlier output ends the *pass*. The coordinator then asks the workers what they still
//! have, and the next pass runs only the subtasks whose outputs are both missing and needed.
//!
//! If a subtask that is not repeatable runs again, its output has a new version. That changes the keys of the stage that
//! reads it, which so runs again whole. Rows that have been passed on cannot be taken back, so after such a stage the last
//! one's outputs are held until all are there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::execution::{TryEmitter, async_try_stream};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_exec::exchange::{bounds, sampling};
use dorsal_exec::{Order, Plan, Repeats, Routing};
use dorsal_sql::{Stage, Stages};
use dorsal_vector::Chunk;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::time::sleep;

use super::division::Target;
use super::prepared::{Finished, Made, Prepared};
use super::subtasks::{Senders, Sink, StageOptions, StageSubtasks};
use crate::dispatch::Dispatcher;
use crate::outputs::{Output, OutputStore, digest};

/// A worker that its peers cannot reach, though the coordinator can, would make the passes go on for ever.
const MOST_PASSES: usize = 40;
const PASS_PAUSE: Duration = Duration::from_millis(250);
/// With this many samples in each range, few ranges are a third larger than intended.
const SAMPLES_PER_RANGE: usize = 32;
const MOST_RANGES: usize = 1024;

#[derive(Clone)]
pub(crate) struct StageRunner {
    pub dispatcher: Dispatcher,
    pub senders: Senders,
    pub store: Arc<OutputStore>,
    /// See [`Config::exchange_rows`](crate::Config::exchange_rows).
    pub exchange_rows: usize,
}

impl StageRunner {
    /// Gives the output of each subtask of the last stage once, in order. It must be polled on the job's threads.
    pub fn run(
        &self,
        stages: Stages,
        options: StageOptions,
        sink: Sink,
    ) -> BoxStream<'static, Result<Output>> {
        options.job.progress().has_seen_rows = true;
        options.ledger.go_on();
        let mut run = Run {
            runner: self.clone(),
            options: Arc::new(options),
            sink,
            stages: stages.0.into_iter().map(|stage| State { stage, name: None, prepared: None }).collect(),
            held: BTreeMap::new(),
            given: 0,
            has_ended: false,
        };
        async_try_stream(move |mut reader| async move { run.run(&mut reader).await }).boxed()
    }
}

struct State {
    stage: Stage,
    name: Option<u128>,
    prepared: Option<Arc<Prepared>>,
}

struct Run {
    runner: StageRunner,
    options: Arc<StageOptions>,
    sink: Sink,
    stages: Vec<State>,
    /// Outputs of the last stage that the reader may not have yet, by their subtask's number.
    held: BTreeMap<usize, Output>,
    /// How many the reader has been given.
    given: usize,
    has_ended: bool,
}

type Reader = TryEmitter<Output, Failure>;

impl Run {
    async fn run(&mut self, reader: &mut Reader) -> Result<()> {
        // Asking the workers for an earlier attempt's outputs would be a large part of a small query.
        if self.stages.iter().map(|state| state.stage.scanned_rows()).sum::<usize>()
            >= self.runner.exchange_rows
        {
            self.options.ledger.take_over().await?;
        }
        let mut passes = 1;
        while let Err(failure) = self.pass(reader).await {
            match failure.kind {
                FailureKind::OutputLost if passes < MOST_PASSES => self.forget_lost(&failure).await?,
                FailureKind::OutputLost => return Err(Failure { kind: FailureKind::Unavailable, ..failure }),
                _ => return Err(failure),
            }
            passes += 1;
        }
        self.has_ended = true;
        Ok(())
    }

    fn finished(&self, at: usize) -> Option<Finished> {
        Finished::of(self.stages[at].prepared.as_ref()?)
    }

    async fn pass(&mut self, reader: &mut Reader) -> Result<()> {
        let last = self.stages.len() - 1;
        let mut needed = vec![last];
        for at in (0..=last).rev() {
            if needed.contains(&at) {
                needed.extend(
                    self.stages[at].stage.exchanges.iter().filter(|&&input| self.finished(input).is_none()),
                );
            }
        }
        needed.sort_unstable();
        for at in needed {
            let inputs = self.stages[at].stage.exchanges.iter().map(|&input| self.finished(input));
            let inputs = inputs.collect::<Option<Vec<_>>>();
            let inputs =
                inputs.ok_or_else(|| FailureKind::Internal.because("a stage has run before its input"))?;
            let prepared = self.prepare(at, &inputs).await?;
            if at == last {
                return self.give(&prepared, &inputs, reader).await;
            }
            let missing = prepared
                .made
                .lock()
                .iter()
                .enumerate()
                .filter(|(_, made)| made.is_none())
                .map(|(number, _)| number)
                .collect();
            self.dispatch(&prepared, &inputs, missing, Sink::Coordinator)
                .try_for_each(async |_| Ok(()))
                .await?;
        }
        Ok(())
    }

    /// Runs the rest of the last stage.
    async fn give(
        &mut self,
        prepared: &Arc<Prepared>,
        inputs: &[Finished],
        reader: &mut Reader,
    ) -> Result<()> {
        let earlier = self.stages[..self.stages.len() - 1].iter().filter_map(|state| state.prepared.as_ref());
        let may_change = earlier.into_iter().any(|earlier| earlier.repeats == Repeats::Nothing);
        let is_map = matches!(self.sink, Sink::Map(_));
        let holds = !inputs.is_empty()
            && (is_map || (may_change && self.runner.senders.membership.pool()?.members.len() > 1));
        if is_map {
            // A worker's one value stands for all its subtasks, of which only some may have been held.
            self.held.clear();
        }
        let missing: Vec<_> =
            (self.given..prepared.count()).filter(|number| !self.held.contains_key(number)).collect();
        self.uncount(missing.iter().filter_map(|&number| prepared.made.lock()[number].take()));
        let resources = self.runner.store.resources_for(&self.options.job.threads);
        let (mut outputs, mut numbers) =
            (self.dispatch(prepared, inputs, missing.clone(), self.sink.clone()), missing.into_iter());
        while let Some((output, number)) = outputs.try_next().await?.zip(numbers.next()) {
            if holds {
                self.held.insert(number, output.moved_to(&resources).await?);
            } else {
                self.given += 1;
                reader.emit(output).await;
            }
        }
        for output in std::mem::take(&mut self.held).into_values() {
            reader.emit(output).await;
        }
        Ok(())
    }

    /// Keeps the stage's subtasks as they are, unless its inputs now have other rows.
    async fn prepare(&mut self, at: usize, inputs: &[Finished]) -> Result<Arc<Prepared>> {
        let is_last = at + 1 == self.stages.len();
        match self.stages[at].prepared.take() {
            Some(same) if same.inputs == Finished::digest(inputs) => {
                return Ok(self.stages[at].prepared.insert(same).clone());
            }
            Some(_) if is_last && self.given > 0 => {
                return Err(
                    FailureKind::Unavailable.because("a worker was lost after the first rows had been sent")
                );
            }
            Some(outdated) => {
                self.uncount(std::mem::take(&mut *outdated.made.lock()).into_iter().flatten());
                self.held.clear();
            }
            None => {}
        }
        let (mut stage, sink) =
            (self.stages[at].stage.clone(), if is_last { &self.sink } else { &Sink::Coordinator });
        let rows = stage.scanned_rows() + inputs.iter().map(Finished::rows).sum::<usize>();
        let target = self.target(rows, sink)?;
        if let Some(Routing::Range(orders)) = &stage.plan.routing {
            let bounds = self.bounds(&stage, inputs, orders, rows, target).await?;
            stage.broadcasts.push(bounds);
        }
        let mut prepared = Prepared::new(stage, inputs, target, matches!(sink, Sink::Map(_)))?;
        let ledger = &self.options.ledger;
        if !is_last || (matches!(sink, Sink::Coordinator) && ledger.has_lineage() && ledger.has_looked()) {
            let name = *self.stages[at].name.get_or_insert_with(|| ledger.name_stage(prepared.plan_digest()));
            let subtasks = prepared.stage.subtasks.clone();
            let scanned = |number: usize| digest(&self.options.segments(&subtasks[number].pieces, false));
            prepared.name_outputs(name, scanned, ledger.has_lineage())?;
        }
        Ok(self.stages[at].prepared.insert(Arc::new(prepared)).clone())
    }

    fn target(&self, rows: usize, sink: &Sink) -> Result<Target> {
        let threads = self.options.job.threads.width() * self.runner.senders.membership.pool()?.members.len();
        Ok(match sink {
            Sink::Coordinator => Target::QUERY.shared(rows, threads, self.runner.exchange_rows / 8),
            Sink::Map(_) | Sink::Table(_) => Target::WRITE.shared(rows, threads, self.runner.exchange_rows),
        })
    }

    /// Samples the stage's output, for bounds that divide it into ranges of about the target's rows.
    async fn bounds(
        &self,
        stage: &Stage,
        inputs: &[Finished],
        orders: &[Order],
        rows: usize,
        target: Target,
    ) -> Result<Vec<RecordBatch>> {
        let range_rows = target.rows.max(rows / MOST_RANGES);
        if rows <= range_rows {
            return Ok(Vec::new());
        }
        let every = range_rows.div_ceil(SAMPLES_PER_RANGE);
        let plan = Arc::new(Plan { step: sampling(&stage.plan.step, orders, every)?, routing: None });
        let sample = Stage { plan: plan.clone(), work: Arc::default(), ..stage.clone() };
        let sample = Arc::new(Prepared::new(sample, inputs, Target::WRITE, false)?);
        let outputs = self.dispatch(&sample, inputs, (0..sample.count()).collect(), Sink::Coordinator);
        let keys = outputs.map_ok(Output::into_batches).try_flatten().map_ok(Chunk::from).err_into().boxed();
        let bounds =
            bounds(keys, orders, range_rows / every, self.options.job.threads.resources.clone()).await?;
        Ok(bounds.iter().map(|chunk| chunk.to_batch(&plan.step.schema)).collect::<Result<_, _>>()?)
    }

    fn dispatch(
        &self,
        prepared: &Arc<Prepared>,
        inputs: &[Finished],
        numbers: Vec<usize>,
        sink: Sink,
    ) -> BoxStream<'static, Result<Output>> {
        let subtasks = StageSubtasks {
            senders: self.runner.senders.clone(),
            options: self.options.clone(),
            prepared: prepared.clone(),
            producers: inputs.iter().map(Finished::producers).collect(),
            copies: self.options.copies(&prepared.stage),
            sink,
            numbers,
        };
        self.runner.dispatcher.run(self.options.job.clone(), subtasks)
    }

    async fn forget_lost(&self, cause: &Failure) -> Result<()> {
        let (StageOptions { job, ledger, .. }, mut lost) = (&*self.options, Vec::new());
        ledger.refresh().await?;
        for prepared in
            self.stages[..self.stages.len() - 1].iter().filter_map(|state| state.prepared.as_ref())
        {
            for (made, &key) in prepared.made.lock().iter_mut().zip(&prepared.keys) {
                lost.extend(made.take_if(|made| !ledger.is_listed(key, &made.worker.id)));
            }
        }
        match lost.len() {
            0 => sleep(PASS_PAUSE).await,
            count => {
                tracing::warn!(job = %job.id(), count, cause = cause.public(), "subtasks' outputs are lost")
            }
        }
        self.uncount(lost);
        Ok(())
    }

    /// Takes completed subtasks out of the job's progress, since they are counted anew if they run again.
    fn uncount(&self, subtasks: impl IntoIterator<Item = Made>) {
        for Made { worker, was_taken_over, .. } in subtasks {
            let counts = &mut self.options.job.progress().subtasks;
            (counts.total, counts.completed, counts.retried) =
                (counts.total - 1, counts.completed - 1, counts.retried + 1);
            counts.taken_over -= u64::from(was_taken_over);
            counts.by_worker.entry(worker.name.clone()).and_modify(|count| *count -= 1);
            counts.by_worker.retain(|_, count| *count > 0);
            self.runner.dispatcher.count_lost(1);
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let exchanges = self.stages[..self.stages.len() - 1].iter().filter_map(|state| state.name);
        self.options.ledger.close(exchanges.collect(), self.has_ended);
    }
}
