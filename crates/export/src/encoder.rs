//! What the formats share.

use std::collections::HashSet;

use anyhow::Result;
use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{Fields, SchemaRef};

/// Each call returns the bytes that are ready. The first bytes wait for the first call, so a
/// query that fails before its first row prints nothing.
pub trait Encoder: Send {
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>>;
    fn finish(&mut self) -> Result<Vec<u8>>;
}

/// Numbers repeated names (`a`, `a_1`), for formats whose readers keep one column of each name.
pub fn distinct_names(fields: &Fields) -> Fields {
    let mut taken: HashSet<_> = fields.iter().map(|field| field.name().clone()).collect();
    let mut seen = HashSet::new();
    let renamed = fields.iter().map(|field| {
        let mut name = field.name().clone();
        if !seen.insert(field.name()) {
            let mut numbered = (1..).map(|number| format!("{name}_{number}"));
            name =
                numbered.find(|candidate| taken.insert(candidate.clone())).expect("numbers do not run out");
        }
        field.as_ref().clone().with_name(name)
    });
    renamed.collect()
}

/// The same values under the names and types of `schema`.
pub fn with_schema(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let checked = CastOptions { safe: false, ..CastOptions::default() };
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(array, field)| cast_with_options(array, field.data_type(), &checked));
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_, _>>()?, &rows)?)
}
