//! Runs one batch of a stream, up to its commit. It must be polled on the job's threads.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use datafusion::sql::sqlparser::ast::Ident;
use dorsal_error::{FailureKind, Result};
use dorsal_model::Scalar;
use dorsal_sql::{Parameters, Script, Windowed};
use dorsal_storage::{
    MergePolicy, Partitions, Segment, SegmentSize, StoredStream, StreamBatch, StreamDefinition, TableChange,
    scalar_at,
};
use jiff::Timestamp;

use super::windows::{Span, Windows};
use crate::transaction::Transaction;

pub(crate) struct StreamQuery {
    pub definition: StreamDefinition,
    pub script: Script,
    pub windows: Option<Windows>,
    /// About how many rows one batch covers while the stream is behind.
    pub batch_rows: u64,
    pub merge_policy: MergePolicy,
}

impl StreamQuery {
    /// Finds what is wrong with the query, or with its columns for `into`, before any row is read.
    pub async fn check(&self, transaction: &Arc<Transaction>) -> Result<()> {
        transaction.narrow(&self.definition.table, Partitions::default())?;
        let rows = transaction.execute(self.query(i64::MIN..i64::MAX)).await?;
        transaction.arrange(&self.definition.into, &rows.schema()).map(drop)
    }

    pub async fn run(&self, transaction: &Arc<Transaction>, stored: StoredStream) -> Result<StreamBatch> {
        let most_rows = self.batch_rows;
        let mut batch =
            StreamBatch { version: stored.version, clock: stored.clock, ..StreamBatch::default() };
        let (mut new, mut rows) = (Vec::new(), 0);
        // A batch never splits a commit's rows. With windows it reads all commits, so that the fewest rows are late.
        for append in stored.unread.iter() {
            if rows >= most_rows && self.windows.is_none() {
                break;
            }
            new.extend(append.segments.iter().cloned());
            (batch.appends, rows) = (batch.appends + 1, rows + append.rows());
        }
        let Some(windows) = &self.windows else {
            batch.written_rows = self.write(transaction, new, i64::MIN..i64::MAX).await?;
            return Ok(batch);
        };

        let table = transaction.table(&self.definition.table)?;
        let column = table.layout.definition().column_index(&windows.column).ok_or_else(|| {
            FailureKind::Invalid
                .because(format!("table {} no longer has the column {}", table.name, windows.column))
        })?;
        let (mut open, from) = (stored.open, stored.clock.closed_until);
        open.extend(&new);
        let latest = self.latest_beside_deleted(transaction, windows, &open).await?;
        let span = |segment: &Segment| {
            Span::of(segment, column).at_most(if segment.deleted.is_empty() {
                Some(i64::MAX)
            } else {
                latest
            })
        };
        let spans: Vec<_> = open.segments().map(|segment| span(segment)).collect();
        (batch.clock, batch.is_partial) = windows.close(stored.clock, &spans, most_rows);
        let until = batch.clock.closed_until;

        new.retain(|segment| span(segment).has_nulls || span(segment).has_rows_before(from));
        batch.late_rows = self.count_late(transaction, windows, new, from).await?;
        if let Some(end) = until.filter(|_| until > from) {
            let closing = open.segments().filter(|segment| span(segment).has_rows_before(until));
            batch.written_rows =
                self.write(transaction, closing.cloned().collect(), from.unwrap_or(i64::MIN)..end).await?;
        }
        batch.open.remove(open.segments().filter(|segment| !span(segment).has_rows_from(until)));
        if !batch.is_partial {
            open.change(&batch.open);
            self.merge(transaction, &open, &mut batch.open).await?;
        }
        Ok(batch)
    }

    fn query(&self, times: Range<i64>) -> Script {
        let Some(Windows { column, size, .. }) = &self.windows else { return self.script.clone() };
        let windowed = Windowed {
            table: self.definition.table.clone(),
            column: column.clone(),
            size_nanos: *size,
            times,
        };
        self.script.clone().with_windows(windowed)
    }

    async fn write(
        &self,
        transaction: &Arc<Transaction>,
        input: Vec<Arc<Segment>>,
        times: Range<i64>,
    ) -> Result<u64> {
        if input.is_empty() {
            return Ok(0);
        }
        transaction.narrow(&self.definition.table, input.into())?;
        transaction.append(&self.definition.into, transaction.execute(self.query(times)).await?).await
    }

    /// The latest time in the segments that have deleted rows. Their statistics may show a later one, which would close
    /// windows too early.
    async fn latest_beside_deleted(
        &self,
        transaction: &Arc<Transaction>,
        windows: &Windows,
        open: &Partitions,
    ) -> Result<Option<i64>> {
        let segments: Vec<_> =
            open.segments().filter(|segment| !segment.deleted.is_empty()).cloned().collect();
        if segments.is_empty() {
            return Ok(None);
        }
        transaction.narrow(&self.definition.table, segments.into())?;
        let [table, time] =
            [&self.definition.table, &windows.column].map(|name| Ident::with_quote('"', name));
        let latest = Script::parse(&format!("SELECT max({time}) FROM {table}"), &Parameters::new())?;
        Ok(match transaction.first_rows(latest).await?.as_ref().and_then(|row| scalar_at(row.column(0), 0)) {
            Some(Scalar::Int(nanos)) => Some(nanos as i64),
            _ => None,
        })
    }

    async fn count_late(
        &self,
        transaction: &Arc<Transaction>,
        windows: &Windows,
        suspects: Vec<Arc<Segment>>,
        closed_until: Option<i64>,
    ) -> Result<u64> {
        if suspects.is_empty() {
            return Ok(0);
        }
        transaction.narrow(&self.definition.table, suspects.into())?;
        let [table, time] =
            [&self.definition.table, &windows.column].map(|name| Ident::with_quote('"', name));
        let closed = closed_until.and_then(|nanos| Timestamp::from_nanosecond(nanos.into()).ok());
        let is_closed = closed.map_or("false".into(), |closed| format!("{time} < '{closed}'"));
        let sql = format!("SELECT count(*) FROM {table} WHERE {time} IS NULL OR {is_closed}");
        transaction.count(Script::parse(&sql, &Parameters::new())?).await
    }

    /// Every append adds segments, and a long window would otherwise close over a great many.
    async fn merge(
        &self,
        transaction: &Transaction,
        open: &Partitions,
        change: &mut TableChange,
    ) -> Result<()> {
        for segments in open.values() {
            let segments: Vec<_> = segments.iter().cloned().collect();
            let sizes: Vec<_> = segments.iter().map(|segment| SegmentSize::of(segment)).collect();
            for merge in self.merge_policy.due(&sizes, Duration::ZERO) {
                let old = &segments[merge];
                change.replace(&old[0], transaction.rewrite(&self.definition.table, old).await?);
                change.remove(old);
            }
        }
        Ok(())
    }
}
