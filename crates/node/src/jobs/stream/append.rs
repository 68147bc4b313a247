//! One batch of a stream in the mode `Append`, up to its commit. It must be polled on the job's threads.
//!
//! Such a stream counts every row that was ever appended, so it keeps the segments of its open windows for itself.

use std::sync::Arc;
use std::time::Duration;

use datafusion::sql::sqlparser::ast::Ident;
use dorsal_error::Result;
use dorsal_model::Scalar;
use dorsal_sql::{Parameters, Script};
use dorsal_storage::{
    MergePolicy, Partitions, Segment, SegmentSize, StoredStream, StreamBatch, TableChange, scalar_at,
};

use super::query::StreamQuery;
use super::scope::Scope;
use super::windows::{Span, Windows};
use crate::transaction::Transaction;

pub(super) struct AppendBatch<'a> {
    pub query: &'a StreamQuery,
    pub transaction: &'a Arc<Transaction>,
    pub most_rows: u64,
    pub merge_policy: MergePolicy,
}

impl AppendBatch<'_> {
    pub async fn run(&self, stored: StoredStream) -> Result<StreamBatch> {
        let &Self { query, transaction, most_rows, .. } = self;
        let mut batch =
            StreamBatch { version: stored.version, clock: stored.clock, ..StreamBatch::default() };
        let (mut new, mut rows) = (Vec::new(), 0);
        // A batch never splits a commit's rows. With windows it reads all commits, so that the fewest rows are late.
        for change in stored.unread.iter() {
            if rows >= most_rows && query.spec.windows.is_none() {
                break;
            }
            new.extend(change.added.iter().cloned());
            (batch.appends, rows) = (batch.appends + 1, rows + change.rows());
        }
        let Some(windows) = &query.spec.windows else {
            batch.written_rows = query.write(transaction, new.into(), &Scope::default()).await?;
            return Ok(batch);
        };

        let column = query.time_column(transaction, windows)?;
        let (mut open, from) = (stored.open, stored.clock.closed_until);
        open.extend(&new);
        let latest = self.latest_beside_deleted(windows, &open).await?;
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

        batch.late_rows = query.count_late(transaction, windows, new, from).await?;
        if let Some(end) = until.filter(|_| until > from) {
            let closing = Scope::of_windows(from.unwrap_or(i64::MIN)..end);
            batch.written_rows = query.write(transaction, open.clone(), &closing).await?;
        }
        let needed_from = until.map(|until| windows.grid.visible_from(until));
        batch.open.remove(open.segments().filter(|segment| !span(segment).has_rows_from(needed_from)));
        if !batch.is_partial {
            open.change(&batch.open);
            self.merge(&open, &mut batch.open).await?;
        }
        Ok(batch)
    }

    /// The latest time in the segments that have deleted rows. Their statistics may show a later one, which would close
    /// windows too early.
    async fn latest_beside_deleted(&self, windows: &Windows, open: &Partitions) -> Result<Option<i64>> {
        let segments: Vec<_> =
            open.segments().filter(|segment| !segment.deleted.is_empty()).cloned().collect();
        if segments.is_empty() {
            return Ok(None);
        }
        self.transaction.narrow(&self.query.spec.definition.table, segments.into())?;
        let [table, time] =
            [&self.query.spec.definition.table, &windows.column].map(|name| Ident::with_quote('"', name));
        let latest = Script::parse(&format!("SELECT max({time}) FROM {table}"), &Parameters::new())?;
        Ok(
            match self
                .transaction
                .first_rows(latest)
                .await?
                .as_ref()
                .and_then(|row| scalar_at(row.column(0), 0))
            {
                Some(Scalar::Int(nanos)) => Some(nanos as i64),
                _ => None,
            },
        )
    }

    /// Every append adds segments, and a long window would otherwise close over a great many.
    async fn merge(&self, open: &Partitions, change: &mut TableChange) -> Result<()> {
        for segments in open.values() {
            let segments: Vec<_> = segments.iter().cloned().collect();
            let sizes: Vec<_> = segments.iter().map(|segment| SegmentSize::of(segment)).collect();
            for merge in self.merge_policy.due(&sizes, Duration::ZERO) {
                let old = &segments[merge];
                change.replace(
                    &old[0],
                    self.transaction.rewrite(&self.query.spec.definition.table, old).await?,
                );
                change.remove(old);
            }
        }
        Ok(())
    }
}
