//! Appends rows to a table.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::compute::can_cast_types;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use dorsal_error::{FailureKind, Result};
use dorsal_storage::Segment;
use dorsal_vector::type_name;
use futures::{Stream, StreamExt};

use super::state::Transaction;
use crate::commit::{Arrival, TableWrite};
use crate::write::{TableWriter, count_rows};

impl Transaction {
    /// The rows have the table's columns. Gives their number. It must be polled on the job's threads.
    pub(crate) async fn add_rows(
        &self,
        table: &str,
        rows: impl Stream<Item = Result<RecordBatch>> + Unpin,
    ) -> Result<u64> {
        let write = self.write_to(table)?;
        let mut writer = TableWriter::new(&self.writer, &write.table).push_all(rows).await?;
        if let Some(count) = self.hold_if_few(&mut writer) {
            return Ok(count);
        }
        let added = writer.finish().await?;
        // Only now, so that a statement never reads its own output.
        self.add_segments(write, added).await
    }

    /// Gives the number of their rows.
    pub(super) async fn add_segments(&self, mut write: TableWrite, added: Vec<Arc<Segment>>) -> Result<u64> {
        let count = count_rows(&added);
        write.add(added, Arrival::Insert, &self.finder).await?;
        self.keep(write);
        Ok(count)
    }

    /// Takes the writer's rows for a shared commit, if the transaction may have one. Gives their number.
    pub(crate) fn hold_if_few(&self, writer: &mut TableWriter<'_>) -> Option<u64> {
        // A write that would replace a stream's row is refused, and must not take the others of a group with it.
        let may_fail = writer.table.layout.key().is_some()
            && !self.snapshot.catalog.owners(&writer.table.name).is_empty();
        let small = (self.only_appends && !may_fail).then(|| writer.take_small())??;
        Some(self.state.lock().small.insert(small).rows.rows)
    }

    /// Appends to the table that a stream names as `into`. Gives the number of rows.
    pub(crate) async fn append(&self, into: &str, rows: SendableRecordBatchStream) -> Result<u64> {
        let arrangement = self.arrange(into, &rows.schema())?;
        self.add_rows(into, rows.map(|batch| arrangement.apply(&batch?, Vec::new()))).await
    }

    pub(crate) fn arrange(&self, into: &str, given: &Schema) -> Result<Arrangement> {
        let table = self.table(into)?.layout.schema().clone();
        let sources = sources(given, &table).map_err(|cause| {
            FailureKind::Invalid.because(format!("cannot write to table {into}: {cause}"))
        })?;
        Ok(Arrangement { sources, table })
    }
}

/// How the columns of some rows fill those of a table.
pub(crate) struct Arrangement {
    /// For each of the table's columns, the given column that fills it.
    pub sources: Vec<Option<usize>>,
    pub table: SchemaRef,
}

impl Arrangement {
    /// The rows with the table's columns, and then the `hidden` ones.
    pub fn apply(&self, rows: &RecordBatch, hidden: Vec<(&str, ArrayRef)>) -> Result<RecordBatch> {
        let columns = self.sources.iter().zip(self.table.fields()).map(|(source, field)| match source {
            Some(at) => (&**field.name(), rows.column(*at).clone()),
            None => (&**field.name(), new_null_array(field.data_type(), rows.num_rows())),
        });
        Ok(RecordBatch::try_from_iter(columns.chain(hidden))?)
    }
}

/// By name if every given column has one of the table's. Otherwise by position, as for `INSERT INTO`,
/// unless that would put a column anywhere but where its name says.
fn sources(given: &Schema, table: &Schema) -> Result<Vec<Option<usize>>, String> {
    let places: Vec<_> = given.fields().iter().map(|field| table.index_of(field.name()).ok()).collect();
    let by_name: Vec<_> = table.fields().iter().map(|field| given.index_of(field.name()).ok()).collect();
    let is_in_place = |(at, place): (usize, &Option<usize>)| place.is_none_or(|place| place == at);
    let sources = if by_name.iter().flatten().count() == places.len() {
        by_name
    } else if places.len() == by_name.len() && places.iter().enumerate().all(is_in_place) {
        (0..places.len()).map(Some).collect()
    } else {
        let [given, table] = [given, table]
            .map(|schema| schema.fields().iter().map(|field| &**field.name()).collect::<Vec<_>>().join(", "));
        return Err(format!(
            "the rows have the columns ({given}), and the table has ({table}); give them the table's names"
        ));
    };
    table
        .fields()
        .iter()
        .zip(&sources)
        .try_for_each(|(to, from)| check(from.map(|at| given.field(at)), to))?;
    Ok(sources)
}

fn check(from: Option<&Field>, to: &Field) -> Result<(), String> {
    match from {
        None if !to.is_nullable() => {
            Err(format!("the rows lack the column {}, which is not nullable", to.name()))
        }
        Some(from) if !can_cast_types(from.data_type(), to.data_type()) => Err(format!(
            "column {} cannot take values of the type {}",
            to.name(),
            type_name(from.data_type())
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::DataType;

    use super::*;

    fn matched(given: &str) -> Option<Vec<Option<usize>>> {
        let schema = |names: &str| {
            Schema::new(
                names
                    .split(' ')
                    .map(|name| Field::new(name, DataType::Int64, name != "ts"))
                    .collect::<Vec<_>>(),
            )
        };
        sources(&schema(given), &schema("ts high low")).ok()
    }

    #[test]
    fn columns_go_by_name_or_else_by_position_and_never_against_their_names() {
        assert_eq!(matched("low ts high").unwrap(), [Some(1), Some(2), Some(0)]);
        assert_eq!(matched("ts low").unwrap(), [Some(0), None, Some(1)]);
        assert_eq!(matched("window_start high min").unwrap(), [Some(0), Some(1), Some(2)]);
        for refused in
            ["window_start low high", "window_start high", "high low", "ts high low close", "ts ts"]
        {
            assert_eq!(matched(refused), None, "{refused}");
        }
    }
}
