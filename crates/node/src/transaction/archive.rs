//! Copies removed rows into an archive, so that history can let go of the files that they were in.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, UInt64Type};
use dorsal_error::Result;
use dorsal_sql::ROW_NUMBER;
use dorsal_storage::{
    Archive, ArchivePlan, Draft, HistoryChange, REMOVAL_COLUMN, Removals, Removed, Room, Segment,
};
use dorsal_vector::ipc;
use futures::TryStreamExt;

use super::rewrite::kept_columns;
use super::state::Transaction;
use crate::subtask::REMOVAL;
use crate::tables::KnownTable;

impl Transaction {
    /// `table` has the columns of the plan's era. It must be polled on the job's threads.
    pub(crate) async fn archive(&self, table: &KnownTable, plan: ArchivePlan) -> Result<()> {
        let ArchivePlan { name, era, partition, inputs, floor, survivors, .. } = plan;
        let old: Vec<_> = inputs.iter().map(|removed| removed.segment.clone()).collect();
        let (fields, columns) = kept_columns(table, &old);
        let ending_in = |last: DataType| {
            let last = Arc::new(Field::new(REMOVAL_COLUMN, last, false));
            Arc::new(Schema::new([&fields[..], &[last]].concat()))
        };
        let (schema, memory) = (ending_in(DataType::Int64), self.job.threads.reserve("an archive"));
        let (mut stayed, mut batches) = (self.finder.live_ids(&survivors).await?, Vec::new());
        for removed in &inputs {
            let mut segment = removed.after(floor);
            if let Some((at, _)) = removed.unlisted() {
                let listed_with_them = removed.after(at.sequence - 1);
                segment = segment.without(&self.finder.take_positions(&listed_with_them, &mut stayed).await?);
            }
            let sequences = sequences(removed);
            let (last, read) = if sequences.is_some() {
                (ROW_NUMBER, ending_in(DataType::UInt64))
            } else {
                (REMOVAL, schema.clone())
            };
            let wanted = [&columns[..], &[last]].concat();
            let mut chunks = self.shared.segments.read(self.job.threads.clone(), &[segment], wanted, &read);
            while let Some(chunk) = chunks.try_next().await? {
                let mut values = chunk.to_batch(&read)?.columns().to_vec();
                if let Some(sequences) = &sequences {
                    let numbers = values[fields.len()].as_primitive::<UInt64Type>();
                    values[fields.len()] =
                        Arc::new(numbers.unary::<_, Int64Type>(|at| sequences[at as usize])) as ArrayRef;
                }
                let batch = RecordBatch::try_new(schema.clone(), values)?;
                memory.try_grow(ipc::size(&batch)?)?;
                batches.push(batch);
            }
        }
        let draft = Draft::of_all(table.layout.clone(), partition.clone(), batches);
        let new = self.writer.store(table, vec![draft], Room::Reserve).await?.remove(0);
        self.change_history(HistoryChange::Archive(Archive {
            table: name,
            era,
            partition,
            taken: inputs.iter().map(|removed| (removed.segment.file.id, removed.span())).collect(),
            segment: Arc::new(Segment {
                rewritten_from: Segment::origins_of(&old),
                ..Arc::unwrap_or_clone(new)
            }),
        }));
        Ok(())
    }
}

/// For each position in the file, the record that removed its row. `None` for an archive, which has that in a column.
fn sequences(Removed { segment, removals }: &Removed) -> Option<Vec<i64>> {
    let Removals::Listed(removals) = removals else { return None };
    let mut sequences = vec![0; segment.rows as usize];
    for removal in removals {
        removal
            .positions
            .iter()
            .for_each(|position| sequences[position as usize] = removal.at.sequence.cast_signed());
    }
    Some(sequences)
}
