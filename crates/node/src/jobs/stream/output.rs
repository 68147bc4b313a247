//! Writes a stream's rows, and deletes those that it wrote before.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Int64Type, Schema};
use datafusion::execution::SendableRecordBatchStream;
use dorsal_error::Result;
use dorsal_storage::TraceStats;
use futures::StreamExt;

use super::scope::Scope;
use crate::commit::Author;
use crate::transaction::Transaction;

/// A column by which the query's rows can be computed apart.
pub(super) struct GroupColumn {
    /// Its name in the source.
    pub name: String,
    /// Its position in the query's rows.
    pub given: usize,
    /// Its position and field in the output table.
    pub stored: (usize, Field),
}

pub(super) struct Output<'a> {
    pub transaction: &'a Transaction,
    pub into: &'a str,
    pub groups: &'a [GroupColumn],
}

impl Output<'_> {
    /// The last column of `rows` is their trace, which is stored if there is a `writer`. Rows outside `scope` come from
    /// windows that the query only looked back at, and are left out. Gives the number of rows written.
    pub async fn write(
        &self,
        rows: SendableRecordBatchStream,
        scope: Option<&Scope>,
        writer: Option<i64>,
    ) -> Result<u64> {
        let arrangement = self.transaction.arrange(self.into, &without_trace(&rows.schema()))?;
        let rows = rows.map(|batch| {
            let batch = batch?;
            let batch = scope.map_or_else(|| Ok(batch.clone()), |scope| self.within(scope, &batch))?;
            let hidden = writer.into_iter().flat_map(|writer| {
                let writers: ArrayRef = Arc::new(Int64Array::from_value(writer, batch.num_rows()));
                [("writer", writers), ("trace", traces(&batch).clone())]
            });
            arrangement.apply(&batch, hidden.collect())
        });
        self.transaction.add_rows(self.into, rows).await
    }

    fn within(&self, scope: &Scope, rows: &RecordBatch) -> Result<RecordBatch> {
        let groups: Vec<_> = self.groups.iter().map(|group| rows.column(group.given).clone()).collect();
        let windows = traces(rows).as_primitive::<Int64Type>().values().iter().enumerate();
        let is_within = windows.map(|(row, &window)| scope.contains(window, &groups, row));
        Ok(filter_record_batch(rows, &BooleanArray::from(is_within.collect::<Result<Vec<_>>>()?))?)
    }

    /// Deletes the rows of `writer` that are `stale`, which gets a row's trace, the values of the group columns, and the
    /// row's index in those. It reads only the segments that `may_be_stale`.
    pub async fn delete(
        &self,
        writer: i64,
        may_be_stale: impl Fn(&TraceStats) -> bool,
        stale: impl Fn(i64, &[ArrayRef], usize) -> Result<bool> + Send + 'static,
    ) -> Result<()> {
        let (mut write, mut segments) =
            (self.transaction.write_to(self.into)?, self.transaction.segments(self.into));
        segments.retain(|segment| segment.traced.as_deref().is_some_and(&may_be_stale));
        let columns = self.groups.iter().map(|group| group.stored.clone()).collect();
        let is_stale = move |trace: Option<i64>, groups: &[ArrayRef], row| {
            trace.map_or(Ok(false), |trace| stale(trace, groups, row))
        };
        write.delete(self.transaction.finder.written_by(writer, segments, columns, is_stale).await?);
        write.author = Author::Stream;
        self.transaction.keep(write);
        Ok(())
    }
}

fn traces(rows: &RecordBatch) -> &ArrayRef {
    rows.column(rows.num_columns() - 1)
}

pub(super) fn without_trace(columns: &Schema) -> Schema {
    Schema::new(&columns.fields()[..columns.fields().len() - 1])
}
