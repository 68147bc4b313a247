//! Runs a stream's query on a part of its table. Everything here must be polled on the job's threads.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::sql::sqlparser::ast::Ident;
use dorsal_error::{FailureKind, Result};
use dorsal_model::{JobId, StreamMode};
use dorsal_sql::{Parameters, Script, StreamInput, StreamView};
use dorsal_storage::{Partitions, Segment, Writer};
use jiff::Timestamp;

use super::output::{GroupColumn, Output, without_trace};
use super::scope::Scope;
use super::spec::StreamSpec;
use super::windows::{Span, Windows};
use crate::transaction::Transaction;

/// Each group column is one more to read from the changed rows and from the output.
const MOST_GROUP_COLUMNS: usize = 4;

/// A stream's query, checked against its tables.
pub(super) struct StreamQuery {
    pub spec: Arc<StreamSpec>,
    pub mode: StreamMode,
    pub groups: Vec<GroupColumn>,
    /// The [`identities`] of the tables that it was checked against.
    tables: [(JobId, u64); 2],
}

/// They change when the source or the output is made again, or when one of its columns changes.
fn identities(spec: &StreamSpec, transaction: &Transaction) -> Result<[(JobId, u64); 2]> {
    let [source, output] =
        [&spec.definition.table, &spec.definition.into].map(|name| transaction.table(name));
    Ok([source?, output?].map(|table| (table.drop_id, table.shape)))
}

impl StreamQuery {
    /// Finds what is wrong with the query, or with its columns for `into`, before any row is read.
    pub async fn check(
        spec: Arc<StreamSpec>,
        mode: StreamMode,
        transaction: &Arc<Transaction>,
    ) -> Result<Self> {
        let query =
            Self { spec: spec.clone(), mode, groups: Vec::new(), tables: identities(&spec, transaction)? };
        let input = match &spec.windows {
            Some(windows) => query.input(windows, &Scope::of_windows(i64::MIN..i64::MAX)),
            None => StreamInput::Rows { least_id: 0 },
        };
        let given = query.run(transaction, Partitions::default(), input.clone()).await?.schema();
        let given = if spec.is_traced(mode) { without_trace(&given).into() } else { given };
        let arrangement = transaction.arrange(&spec.definition.into, &given)?;
        if mode == StreamMode::Append {
            return Ok(query);
        }
        let copied =
            transaction.stream_groups(query.script(spec.script.clone(), input.clone(), true), &input).await?;
        let source = transaction.table(&spec.definition.table)?.layout.schema().clone();
        let groups = arrangement.sources.iter().zip(arrangement.table.fields()).enumerate().filter_map(
            |(at, (from, field))| {
                let (from, of) = ((*from)?, field.data_type());
                let name = copied[from].clone()?;
                // Source and output are compared with the same values, so those must not change on the way.
                let is_exact =
                    of.is_integer() || matches!(of, DataType::Utf8 | DataType::Boolean | DataType::Date32);
                let is_kept = source.field_with_name(&name).ok()?.data_type() == of
                    && given.field(from).data_type() == of;
                (is_exact && is_kept).then(|| GroupColumn {
                    name,
                    given: from,
                    stored: (at, Field::clone(field)),
                })
            },
        );
        Ok(Self { groups: groups.take(MOST_GROUP_COLUMNS).collect(), ..query })
    }

    /// A new table of the same name may have other columns, so the query must then be checked again.
    pub fn check_is_current(&self, transaction: &Transaction) -> Result<()> {
        match identities(&self.spec, transaction)? == self.tables {
            true => Ok(()),
            false => {
                Err(FailureKind::Conflict
                    .because("one of the stream's tables has been altered or made again"))
            }
        }
    }

    pub fn input(&self, windows: &Windows, scope: &Scope) -> StreamInput {
        StreamInput::Windows {
            column: windows.column.clone(),
            grid: windows.grid.clone(),
            group_columns: self.groups.iter().map(|group| group.name.clone()).collect(),
            regions: scope.0.clone(),
        }
    }

    pub fn script(&self, script: Script, input: StreamInput, is_traced: bool) -> Script {
        script.for_stream(StreamView { table: self.spec.definition.table.clone(), input, is_traced })
    }

    async fn run(
        &self,
        transaction: &Arc<Transaction>,
        source: Partitions,
        input: StreamInput,
    ) -> Result<SendableRecordBatchStream> {
        transaction.narrow(&self.spec.definition.table, source)?;
        transaction
            .execute(self.script(self.spec.script.clone(), input, self.spec.is_traced(self.mode)))
            .await
    }

    pub fn output<'a>(&'a self, transaction: &'a Transaction) -> Output<'a> {
        Output { transaction, into: &self.spec.definition.into, groups: &self.groups }
    }

    /// What the output table knows of the stream. It forgets the stream when it is dropped.
    pub fn writer(&self, transaction: &Transaction) -> Result<Writer> {
        let (name, into) = (&self.spec.name, &self.spec.definition.into);
        let writer = transaction.snapshot().writer(name, into).cloned();
        writer.ok_or_else(|| FailureKind::Conflict.because(format!("table {into} has been dropped")))
    }

    /// Writes the query's result for the rows of `source`. In a stream with windows, that is for those in `scope`. Gives
    /// the number of rows written.
    pub async fn write(
        &self,
        transaction: &Arc<Transaction>,
        source: Partitions,
        scope: &Scope,
    ) -> Result<u64> {
        let writer = transaction.snapshot().writer(&self.spec.name, &self.spec.definition.into);
        let input = match &self.spec.windows {
            _ if source.is_empty() => return Ok(0),
            Some(windows) => self.input(windows, scope),
            None => StreamInput::Rows { least_id: writer.map_or(0, |writer| writer.floor) },
        };
        let rows = self.run(transaction, source, input).await?;
        if !self.spec.is_traced(self.mode) {
            return transaction.append(&self.spec.definition.into, rows).await;
        }
        let looks_back = self.spec.windows.as_ref().is_some_and(|windows| windows.grid.lookback > 0);
        let writer = writer.filter(|_| self.mode == StreamMode::Update).map(|writer| writer.id);
        self.output(transaction).write(rows, looks_back.then_some(scope), writer).await
    }

    /// The position of the column of times.
    pub fn time_column(&self, transaction: &Transaction, windows: &Windows) -> Result<usize> {
        let table = transaction.table(&self.spec.definition.table)?;
        table.layout.definition().column_index(&windows.column).ok_or_else(|| {
            FailureKind::Invalid
                .because(format!("table {} no longer has the column {}", table.name, windows.column))
        })
    }

    /// Counts the rows of `added` that have no time, or are only in windows before `first`.
    pub async fn count_late(
        &self,
        transaction: &Arc<Transaction>,
        windows: &Windows,
        mut added: Vec<Arc<Segment>>,
        first: Option<i64>,
    ) -> Result<u64> {
        let (column, before) =
            (self.time_column(transaction, windows)?, first.map(|first| windows.late_before(first)));
        added.retain(|segment| {
            Span::of(segment, column).has_nulls || Span::of(segment, column).has_rows_before(before)
        });
        if added.is_empty() {
            return Ok(0);
        }
        transaction.narrow(&self.spec.definition.table, added.into())?;
        let [table, time] =
            [&self.spec.definition.table, &windows.column].map(|name| Ident::with_quote('"', name));
        let before = before
            .filter(|&nanos| nanos > i64::MIN)
            .and_then(|nanos| Timestamp::from_nanosecond(nanos.into()).ok());
        let is_early = before.map_or("false".into(), |before| format!("{time} < '{before}'"));
        let sql = format!("SELECT count(*) FROM {table} WHERE {time} IS NULL OR {is_early}");
        transaction.count(Script::parse(&sql, &Parameters::new())?).await
    }
}
