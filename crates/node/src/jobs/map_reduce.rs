//! A mapReduce Job on its coordinator: it sends the subtasks, combines the workers' values, and calls final.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::memory::MemoryStream;
use dorsal_error::Result;
use dorsal_model::{Attempted, MapReduce, Moment, Wait, table_name};
use dorsal_protocol::LoadOptions;
use dorsal_sql::{Parameters, RowSource, Script};
use futures::{StreamExt, TryStreamExt, stream};

use crate::load::Loading;
use crate::python::{Process, Program, PythonRunner, keep_printed};
use crate::stage::Sink;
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
    if let Some(wait) = transaction.missing_for(&script)?.or(transaction.missing_tables(&into)?) {
        return Ok(Attempted::MustWait(wait));
    }
    if !python.is_enabled() {
        return Ok(Attempted::MustWait(Wait::Python(
            "the pool has no Python runner; set its spec.python.enabled".into(),
        )));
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
    let source = transaction.map_source(script, &work.keep_together).await?;
    let columns = source.schema().fields().iter().map(|field| field.name().clone()).collect();
    let program = Arc::new(Program { python: work.python, parameters, columns });

    // Before any subtask, so that code which cannot even be loaded fails at once.
    let printer = Arc::downgrade(&job);
    let print = move |text: String| {
        printer.upgrade().iter().for_each(|job| keep_printed(&mut job.progress().printed, &text))
    };
    let mut process = Process::start(python.clone(), job.threads.clone(), program.clone(), print).await?;
    let finished = async {
        gather(transaction, source, program, &mut process).await?;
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

/// Leaves all the values in `process`. If the source has no rows, map is called once with none.
async fn gather(
    transaction: &Transaction,
    source: RowSource,
    program: Arc<Program>,
    process: &mut Process,
) -> Result<()> {
    let no_rows = stream::iter([Ok(RecordBatch::new_empty(source.schema()))]);
    let (stages, _broadcasts) = match source {
        RowSource::Gathered(rows) => return process.map(0, no_rows.chain(rows.err_into())).await,
        RowSource::Spread(stages, broadcasts) => (stages, broadcasts),
    };
    let (mut values, mut has_values) = (transaction.rows_of(stages, Sink::Map(program)), false);
    while let Some(batch) = values.try_next().await? {
        process.add(batch.column(0).as_binary::<i64>().value(0)).await?;
        has_values = true;
    }
    if has_values { Ok(()) } else { process.map(0, no_rows).await }
}
