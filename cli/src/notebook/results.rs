//! The results that the page pages through. It holds only the rows in view, so it stays quick.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use parking_lot::Mutex;

use crate::client::Answer;
use crate::output;

/// A browser cannot scroll much further.
const MOST_ROWS: usize = 500_000;
const MOST_BYTES: usize = 256 << 20;
const KEPT_BYTES: usize = 1 << 30;
const KEPT_RESULTS: usize = 1000;
/// Of one value in the grid. The download has it whole.
const MOST_CHARACTERS: usize = 10_000;

pub(super) struct Held {
    pub id: String,
    pub sql: String,
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
    pub rows: usize,
    /// Whether the query had more rows, and was stopped.
    pub is_cut: bool,
    bytes: usize,
}

impl Held {
    pub async fn read(sql: String, Answer { schema, batches: mut more }: Answer) -> Result<Self> {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let mut held = Self { id, sql, schema, batches: Vec::new(), rows: 0, is_cut: false, bytes: 0 };
        while !held.is_cut
            && let Some(batch) = more.try_next().await?
        {
            let room = if held.bytes < MOST_BYTES { MOST_ROWS - held.rows } else { 0 };
            held.is_cut = batch.num_rows() > room;
            let batch = batch.slice(0, room.min(batch.num_rows()));
            held.rows += batch.num_rows();
            held.bytes += dorsal_node::ipc::size(&batch)?;
            held.batches.push(batch);
        }
        Ok(held)
    }

    pub fn page(&self, mut skip: usize, count: usize) -> Result<Vec<Vec<Option<String>>>> {
        let mut rows = Vec::new();
        for batch in &self.batches {
            let start = skip.min(batch.num_rows());
            skip -= start;
            let length = (batch.num_rows() - start).min(count - rows.len());
            if length > 0 {
                rows.extend(output::texts(&batch.slice(start, length))?);
            }
        }
        for value in rows.iter_mut().flatten().flatten() {
            if let Some((end, _)) = value.char_indices().nth(MOST_CHARACTERS) {
                value.replace_range(end.., "…");
            }
        }
        Ok(rows)
    }
}

/// The oldest make way for new ones.
#[derive(Default)]
pub(super) struct Results(Mutex<VecDeque<Arc<Held>>>);

impl Results {
    pub fn keep(&self, result: Held) {
        let mut kept = self.0.lock();
        kept.push_back(Arc::new(result));
        while kept.len() > KEPT_RESULTS || kept.iter().map(|held| held.bytes).sum::<usize>() > KEPT_BYTES {
            kept.pop_front();
        }
    }

    pub fn get(&self, id: &str) -> Option<Arc<Held>> {
        self.0.lock().iter().find(|held| held.id == id).cloned()
    }
}
