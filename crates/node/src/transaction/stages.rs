//! Runs a plan's stages on the tables as a transaction sees them.

use std::sync::Arc;

use dorsal_error::Result;
use dorsal_protocol::Batches;
use dorsal_sql::{ROW_NUMBER, RowSource, Stages};
use dorsal_storage::Segment;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::state::Transaction;
use crate::outputs::{Output, Product};
use crate::stage::{Sink, StageOptions};
use crate::tables::KnownTable;
use crate::write::{TableWriter, WriteTarget};

impl Transaction {
    /// The rows that reach the coordinator. They must be polled on the job's threads.
    pub fn rows_of(&self, stages: Stages, sink: Sink) -> Batches {
        self.run_stages(stages, sink).map_ok(Output::into_batches).try_flatten().boxed()
    }

    /// Turns the rows into segments of the table, on the workers if the rows are spread over them.
    pub(super) async fn write_segments(
        &self,
        table: &KnownTable,
        rows: RowSource,
    ) -> Result<Vec<Arc<Segment>>> {
        let (stages, _broadcasts) = match rows {
            RowSource::Gathered(rows) => {
                return TableWriter::new(&self.writer, table).push_all(rows.err_into()).await?.finish().await;
            }
            RowSource::Spread(stages, broadcasts) => {
                (stages.by_partitions_of(table.layout.definition().clone()), broadcasts)
            }
        };
        let mut outputs = self.run_stages(stages, Sink::Table(WriteTarget::of(table, self.writer.base)));
        let mut all = Vec::new();
        while let Some(output) = outputs.try_next().await? {
            if let Product::Segments(segments) = output.product {
                self.writer.staged.adopt(segments.iter().map(|segment| segment.file.id));
                all.extend(segments);
            }
        }
        Ok(all)
    }

    fn run_stages(&self, stages: Stages, sink: Sink) -> BoxStream<'static, Result<Output>> {
        let scans = || stages.0.iter().flat_map(|stage| &stage.scans);
        // A table that has been dropped most likely had the usual number.
        let copies =
            |name| self.table(name).map_or(self.tables.replicas(None), |table| table.replication_factor);
        let numbered = scans().filter(|scan| scan.columns.contains(&ROW_NUMBER));
        let numbers = numbered
            .flat_map(|scan| self.segments(&scan.name).into_iter().map(|segment| segment.file.id).zip(0..));
        let options = StageOptions {
            job: self.job.clone(),
            ledger: self.ledger.clone(),
            replication_factors: scans().map(|scan| (scan.name.clone(), copies(&scan.name))).collect(),
            segment_numbers: numbers.collect(),
        };
        self.shared.stages.run(stages, options, sink)
    }
}
