//! The rounds of a mapReduce. Each sends the source's subtasks and combines the workers' values, all on one snapshot.
//!
//! Before a round, its value is left with every worker. So the next coordinator begins with the round that was cut short.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use dorsal_error::{FailureKind, Result};
use dorsal_model::Moment;
use dorsal_sql::{RowSource, Script};
use futures::{StreamExt, TryStreamExt, stream};

use crate::outputs::SavedRound;
use crate::python::{Process, Program};
use crate::stage::Sink;
use crate::transaction::Transaction;

pub(super) struct Rounds<'a> {
    pub transaction: &'a Arc<Transaction>,
    pub script: Script,
    pub keep_together: &'a [String],
}

impl Rounds<'_> {
    async fn source(&self, script: &Script) -> Result<RowSource> {
        self.transaction.map_source(script.clone(), self.keep_together).await
    }

    /// The rows for this attempt's first round. With a saved round, they and all later ones are from its snapshot.
    pub async fn first_source(&mut self, iterates: bool) -> Result<(RowSource, Option<SavedRound>)> {
        let (ledger, own) = (&self.transaction.ledger, self.transaction.ledger.start());
        if iterates && let Some(saved_round) = ledger.take_over_round().await? {
            let then = (saved_round.start.sequence != own.sequence)
                .then_some(Moment::Commit(saved_round.start.sequence));
            let script = self.script.clone().as_of(self.script.moment().cloned().or(then));
            ledger.set_start(saved_round.start);
            match self.source(&script).await {
                // A table's history may not reach back so far.
                Err(failure) if failure.kind == FailureKind::Invalid => ledger.set_start(own),
                source => {
                    self.script = script;
                    return Ok((source?, Some(saved_round)));
                }
            }
        }
        Ok((self.source(&self.script).await?, None))
    }

    /// Leaves the last round's value in `process`. `first` has the rows for the first of `rounds`.
    pub async fn iterate(
        &self,
        rounds: RangeInclusive<u32>,
        first: RowSource,
        mut program: Program,
        process: &mut Process,
    ) -> Result<()> {
        let (job, mut first) = (&self.transaction.job, Some(first));
        let mut value = match program.value.take() {
            Some(value) => value,
            None => process.initial().await?,
        };
        for round in rounds {
            let place = (job.id().clone(), job.progress().share, job.threads.owner.clone());
            self.transaction.ledger.save_round(place, round, value.clone()).await?;
            job.progress().subtasks.round = Some(round);
            let source = match first.take() {
                Some(source) => source,
                None => self.source(&self.script).await?,
            };
            gather(
                self.transaction,
                source,
                Arc::new(Program { value: Some(value), ..program.clone() }),
                process,
            )
            .await?;
            let Some(next) = process.end_round().await? else { break };
            value = next;
        }
        Ok(())
    }
}

/// Leaves all the values in `process`. If the source has no rows, map is called once with none.
pub(super) async fn gather(
    transaction: &Transaction,
    source: RowSource,
    program: Arc<Program>,
    process: &mut Process,
) -> Result<()> {
    let no_rows = stream::iter([Ok(RecordBatch::new_empty(source.schema()))]);
    let (stages, _broadcasts) = match source {
        RowSource::Gathered(rows) => {
            return process.map(0, &program.columns, no_rows.chain(rows.err_into())).await;
        }
        RowSource::Spread(stages, broadcasts) => (stages, broadcasts),
    };
    let (mut values, mut has_values) = (transaction.rows_of(stages, Sink::Map(program.clone())), false);
    while let Some(batch) = values.try_next().await? {
        process.add(batch.column(0).as_binary::<i64>().value(0)).await?;
        has_values = true;
    }
    if has_values { Ok(()) } else { process.map(0, &program.columns, no_rows).await }
}
