//! A small table for this crate's tests: `id` in two ranges, sorted by a required `name`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use bytes::Bytes;
use dorsal_model::{Head, JobId, PartitionKey, Scalar};

use crate::{
    Commit, Draft, Ending, FileId, FileKind, Layout, Outcome, Record, SealedRecord, Segment, TableChange,
};

type Row<'a> = (Option<i32>, Option<&'a str>);

pub fn layout() -> Layout {
    let definition = serde_json::json!({
        "columns": [
            {"name": "id", "type": "INTEGER", "nullable": true},
            {"name": "name", "type": "VARCHAR", "nullable": false},
        ],
        "partitionBy": [{"column": "id", "type": "Range", "bounds": ["0", "100", "500"]}],
        "sortBy": ["name"],
    });
    Layout::new(serde_json::from_value(definition).unwrap()).unwrap()
}

pub fn rows(rows: &[Row<'_>]) -> Vec<ArrayRef> {
    let ids: Int32Array = rows.iter().map(|row| row.0).collect();
    let names: StringArray = rows.iter().map(|row| row.1).collect();
    vec![Arc::new(ids), Arc::new(names)]
}

pub fn encode(values: &[Row<'_>]) -> (Segment, Bytes) {
    let batch = RecordBatch::try_new(layout().schema().clone(), rows(values)).unwrap();
    let (partition, rows) =
        (PartitionKey(vec![Scalar::Int(0)]), (0..values.len()).map(|row| (0, row)).collect());
    let draft = Draft { layout: Arc::new(layout()), partition, batches: [batch].into(), rows };
    futures::executor::block_on(draft.encode(new_id(), no_pause)).unwrap()
}

pub fn new_id() -> FileId {
    FileId { base: 0, unique: uuid::Uuid::new_v4(), kind: FileKind::Segment }
}

pub async fn no_pause() {}

pub fn record(parent: Head, job: &str) -> SealedRecord {
    let added = vec![Arc::new(encode(&[(Some(1), Some(job))]).0)];
    let change = TableChange { definition: Some(layout().definition().clone()), added, ..Default::default() };
    let ending = Ending::aborted("Cancelled", "");
    let outcome = Some(Outcome::new(job.into(), ending));
    let commit = Commit::new(JobId(job.into()), [("t".into(), change)].into(), outcome);
    SealedRecord::new(Record { parent, time: jiff::Timestamp::UNIX_EPOCH, horizon: 0, commits: vec![commit] })
}
