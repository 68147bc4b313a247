//! `unnest`: one row for each item of a list. However long the list, the rows are made a chunk at a time.

use std::sync::Arc;

use arrow::array::{Array, AsArray, LargeListArray, UInt32Array, UInt64Array};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use datafusion::common::internal_err;
use datafusion::error::Result;
use dorsal_vector::{CHUNK_ROWS, Chunk, Vector};
use futures::TryStreamExt;

use crate::chunks::generate;
use crate::operator::{Operator, Run};
use crate::{Chunks, Pipeline, Unnest};

pub(crate) struct Unnesting {
    pub input: Pipeline,
    pub plan: Unnest,
}

fn as_lists(column: &Vector) -> Result<LargeListArray> {
    let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) =
        column.data_type()
    else {
        return internal_err!("{} is not a list", column.data_type());
    };
    Ok(cast(&column.flat()?, &DataType::LargeList(item.clone()))?.as_list().clone())
}

fn length(lists: &LargeListArray, row: usize) -> usize {
    if lists.is_null(row) { 0 } else { lists.value_length(row) as usize }
}

impl Unnesting {
    /// How many rows this input row becomes.
    fn count(&self, lists: &[LargeListArray], row: usize) -> usize {
        let count = |lists: &LargeListArray| match lists.is_null(row) {
            true => self.plan.keeps_null.into(),
            false => length(lists, row).max(self.plan.keeps_empty.into()),
        };
        lists.iter().map(count).max().unwrap_or(0)
    }

    /// The output for pairs of an input row and a position in that row's lists.
    fn rows(&self, chunk: &Chunk, lists: &[LargeListArray], places: &[(usize, usize)]) -> Result<Chunk> {
        let rows = UInt32Array::from_iter_values(places.iter().map(|&(row, _)| row as u32));
        let columns = chunk.columns.iter().enumerate().map(|(at, column)| {
            let Some(list) = self.plan.lists.iter().position(|&list| list == at) else {
                return column.take(&rows);
            };
            let (lists, starts) = (&lists[list], lists[list].value_offsets());
            let item = |&(row, at): &(usize, usize)| {
                (at < length(lists, row)).then(|| starts[row] as u64 + at as u64)
            };
            take(lists.values(), &places.iter().map(item).collect::<UInt64Array>(), None).map(Vector::from)
        });
        Ok(Chunk { columns: columns.collect::<Result<_, _>>()?, rows: places.len() })
    }
}

impl Operator for Unnesting {
    fn run(self: Arc<Self>, run: Run) -> Chunks {
        generate(move |mut output| async move {
            let (mut chunks, memory) = (self.input.start(&run), run.resources.reserve("the lists to unnest"));
            while let Some(chunk) = chunks.try_next().await? {
                memory.resize(chunk.flat_bytes());
                let lists = self.plan.lists.iter().map(|&at| as_lists(&chunk.columns[at]));
                let lists = lists.collect::<Result<Vec<_>>>()?;
                let counts: Vec<_> = (0..chunk.rows).map(|row| self.count(&lists, row)).collect();
                let (mut row, mut done) = (0, 0);
                while row < chunk.rows {
                    let mut places = Vec::new();
                    while row < chunk.rows && places.len() < CHUNK_ROWS {
                        let end = counts[row].min(done + CHUNK_ROWS - places.len());
                        places.extend((done..end).map(|at| (row, at)));
                        (row, done) = if end == counts[row] { (row + 1, 0) } else { (row, end) };
                    }
                    output.emit(self.rows(&chunk, &lists, &places)?).await;
                }
            }
            Ok(())
        })
    }
}
