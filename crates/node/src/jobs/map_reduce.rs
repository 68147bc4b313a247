//! A mapReduce Job on its coordinator: it starts the Python, runs the rounds, and delivers the final value.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::memory::MemoryStream;
use dorsal_error::Result;
use dorsal_model::{Attempted, MapReduce, Moment, table_name};
use dorsal_protocol::LoadOptions;
use dorsal_sql::{Parameters, Script};
use futures::stream;

use super::rounds::{Rounds, gather};
use crate::load::Loading;
use crate::python::{Process, Program, PythonRunner, keep_printed};
use crate::transaction::Transaction;

/// Gives the Job's result.
pub(super) async fn map_reduce(
    python: &PythonRunner,
    transaction: &Arc<Transaction>,
    work: MapReduce,
    parameters: Parameters,
    as_of: Option<Moment>,
) -> Result<Attempted<SendableRecordBatchStream>> {
    let (job, into) = (transaction.job.clone(), work.into.as_deref().map(table_name));
    let script = Script::parse_query(&work.source, &parameters, "mapReduce.source")?.as_of(as_of);
    let wait = transaction.missing_for(&script)?.or(transaction.missing_tables(&into)?);
    if let Some(wait) = wait.or(transaction.missing_python()) {
        return Ok(Attempted::MustWait(wait));
    }
    let loading = match into {
        Some(table) => Some(
            Loading::begin(
                transaction,
                LoadOptions { table, replace: work.replace, ..LoadOptions::default() },
                &parameters,
            )
            .await?,
        ),
        None => None,
    };
    let mut rounds = Rounds { transaction, script, keep_together: &work.keep_together };
    let (source, saved_round) = rounds.first_source(work.max_iterations.is_some()).await?;
    let columns = source.schema().fields().iter().map(|field| field.name().clone()).collect();
    let (round, value) =
        saved_round.map_or((1, None), |saved_round| (saved_round.round, Some(saved_round.value)));
    let program =
        Program { python: work.python, parameters, columns, iterates: work.max_iterations.is_some(), value };

    // Before any subtask, so that code which cannot even be loaded fails at once.
    let printer = Arc::downgrade(&job);
    let print = move |text: String| {
        printer.upgrade().iter().for_each(|job| keep_printed(&mut job.progress().printed, &text))
    };
    let mut process = Process::start(python.clone(), &job.threads, &program, print).await?;
    let finished = async {
        match work.max_iterations {
            Some(last) => rounds.iterate(round..=last, source, program, &mut process).await?,
            None => gather(transaction, source, Arc::new(program), &mut process).await?,
        }
        process.finish().await
    };
    let finished = finished.await;
    let (mut schema, mut batches) = process.end_with(finished).await?;

    if let Some(loading) = loading {
        // A value with no rows may have any columns.
        batches.retain(|batch| batch.num_rows() > 0);
        let arrangement =
            batches.first().map(|_| transaction.arrange(&loading.table.name, &schema)).transpose()?;
        let rows = arrangement
            .iter()
            .flat_map(|columns| batches.iter().map(|batch| columns.apply(batch, Vec::new())));
        let count = loading.take(transaction, stream::iter(rows.collect::<Vec<_>>())).await?.rows;
        let row = RecordBatch::try_from_iter([(
            "count",
            Arc::new(Int64Array::from(vec![count.cast_signed()])) as _,
        )])?;
        (schema, batches) = (row.schema(), vec![row]);
    }
    Ok(Attempted::Done(Box::pin(MemoryStream::try_new(batches, schema, None)?)))
}
