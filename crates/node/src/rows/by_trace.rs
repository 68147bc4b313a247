//! Finds the rows that a stream has written.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, UInt64Type};
use dorsal_error::Result;
use dorsal_sql::ROW_NUMBER;
use dorsal_storage::{RowSet, Segment, trace_fields};
use futures::TryStreamExt;
use roaring::RoaringBitmap;

use super::RowFinder;
use crate::subtask::TRACE_COLUMNS;

impl RowFinder {
    /// The live rows of `writer` that `is_wanted`. That gets a row's trace, the values of `columns`, and the row's index
    /// in those. Each of `columns` is a position in the table and the field there.
    pub async fn written_by(
        &self,
        writer: i64,
        mut segments: Vec<Arc<Segment>>,
        columns: Vec<(usize, Field)>,
        is_wanted: impl Fn(Option<i64>, &[ArrayRef], usize) -> Result<bool> + Send + 'static,
    ) -> Result<RowSet> {
        segments
            .retain(|segment| segment.traced.as_ref().is_some_and(|traced| traced.may_have_writer(writer)));
        if segments.is_empty() {
            return Ok(RowSet::default());
        }
        let own = [(ROW_NUMBER, Field::new("position", DataType::UInt64, false))];
        let (positions, fields): (Vec<_>, Vec<_>) =
            own.into_iter().chain(TRACE_COLUMNS.into_iter().zip(trace_fields())).chain(columns).unzip();
        let (finder, schema) = (self.clone(), Arc::new(Schema::new(fields)));
        let find = async move {
            let mut found = RowSet::default();
            for segment in &segments {
                let one = std::slice::from_ref(segment);
                let mut chunks =
                    finder.segments.read(finder.threads.clone(), one, positions.clone(), &schema);
                while let Some(chunk) = chunks.try_next().await? {
                    let batch = chunk.to_batch(&schema)?;
                    let [writers, traces] = [1, 2].map(|at| batch.column(at).as_primitive::<Int64Type>());
                    let mut wanted = RoaringBitmap::new();
                    for (row, (own, trace)) in writers.iter().zip(traces).enumerate() {
                        if own == Some(writer) && is_wanted(trace, &batch.columns()[3..], row)? {
                            wanted.insert(batch.column(0).as_primitive::<UInt64Type>().value(row) as u32);
                        }
                    }
                    found.add(segment, wanted);
                }
            }
            Ok(found)
        };
        self.threads.run(find).await
    }
}
