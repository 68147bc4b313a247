//! One batch of a stream that has the mode `Update` and windows, up to its commit. It must be polled on the job's threads.
//!
//! The queued changes only say which windows and groups to compute. Their rows always come from the table as it is in
//! the batch's snapshot, so it does no harm to compute a window twice.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::partition;
use arrow::datatypes::TimestampNanosecondType;
use datafusion::sql::sqlparser::ast::Ident;
use dorsal_error::Result;
use dorsal_sql::{Parameters, Region, Script};
use dorsal_storage::{Segment, StoredStream, StreamBatch, TraceStats};
use futures::TryStreamExt;
use jiff::Timestamp;

use super::query::StreamQuery;
use super::schedule::{Schedule, common};
use super::scope::{Scope, groups_of};
use super::windows::{Span, Windows};
use crate::transaction::Transaction;

pub(super) struct WindowBatch<'a> {
    pub query: &'a StreamQuery,
    pub windows: &'a Windows,
    pub transaction: &'a Arc<Transaction>,
    pub most_rows: u64,
    pub now: Timestamp,
    /// Whether open windows are due too.
    pub is_quiet: bool,
}

impl WindowBatch<'_> {
    pub async fn run(&self, stored: StoredStream) -> Result<StreamBatch> {
        let &Self { query, windows, transaction, .. } = self;
        let (writer, column) = (query.writer(transaction)?, query.time_column(transaction, windows)?);
        let (source, span) =
            (transaction.snapshot().table(&query.spec.definition.table), |segment: &Segment| {
                Span::of(segment, column)
            });
        let (kept_until, partitions) = (
            windows.kept_until(&writer, source),
            source.map(|source| source.partitions.clone()).unwrap_or_default(),
        );
        let first = kept_until.max(writer.since.map_or(i64::MIN, |since| windows.grid.first_open(since)));
        let mut schedule = Schedule { windows, first, clock: stored.clock, pending: stored.pending };

        let added: Vec<_> = stored.unread.iter().flat_map(|change| change.added.iter()).cloned().collect();
        schedule.note_arrivals(added.iter().map(|segment| span(segment)), self.now.as_nanosecond() as i64);
        let has_removals = stored.unread.iter().any(|change| !change.removed.is_empty());
        let prompt =
            if stored.is_rebuilding { 0..0 } else { schedule.prompt(query.spec.is_live(), has_removals) };
        let (mut examined, mut rows) = (Vec::new(), 0);
        for segment in stored.unread.iter().flat_map(|change| change.segments()) {
            let touched = schedule.touched(span(segment));
            if common(&touched, &prompt).is_empty() || rows >= self.most_rows {
                schedule.postpone(touched);
            } else {
                rows += segment.live_rows();
                examined.push(segment.clone());
            }
        }
        let mut scope = Scope::default();
        for Region { starts, groups } in self.changed_by(examined, first).await?.0 {
            schedule.postpone(common(&starts, &(prompt.end..i64::MAX)));
            // A window that had rows before the stream began has yet to be written for its other groups.
            let groups = groups.filter(|_| Some(starts.start) > writer.since);
            scope.add(Region { starts: common(&starts, &prompt), groups });
        }
        let (is_quiet, most_rows) =
            if stored.is_rebuilding { (true, u64::MAX) } else { (self.is_quiet, self.most_rows) };
        let (due, is_partial) = schedule.take_due(
            is_quiet,
            || partitions.segments().map(|segment| span(segment)).collect(),
            most_rows,
        );
        due.into_iter().for_each(|starts| scope.add(Region::whole(starts)));

        let (stale, late_rows) = match stored.is_rebuilding {
            true => (Scope::of_windows(kept_until..i64::MAX), 0),
            false => (scope.clone(), query.count_late(transaction, windows, added, Some(first)).await?),
        };
        if !stale.0.is_empty() {
            let ranges: Vec<Range<i64>> = stale.0.iter().map(|region| region.starts.clone()).collect();
            let may_be_stale = |stats: &TraceStats| ranges.iter().any(|starts| stats.may_have_traces(starts));
            let is_stale = move |window, groups: &[_], row| stale.contains(window, groups, row);
            query.output(transaction).delete(writer.id, may_be_stale, is_stale).await?;
        }
        let written_rows =
            if scope.0.is_empty() { 0 } else { query.write(transaction, partitions, &scope).await? };
        let (Schedule { clock, pending, .. }, version, appends) =
            (schedule, stored.version, stored.unread.len());
        Ok(StreamBatch {
            version,
            appends,
            pending,
            clock,
            is_partial,
            written_rows,
            late_rows,
            ..StreamBatch::default()
        })
    }

    /// The windows from `first` on, and the groups, whose output depends on the rows of `segments`.
    async fn changed_by(&self, segments: Vec<Arc<Segment>>, first: i64) -> Result<Scope> {
        let (&Self { query, windows, transaction, .. }, mut scope) = (self, Scope::default());
        if segments.is_empty() {
            return Ok(scope);
        }
        let (table, quoted) = (&query.spec.definition.table, |name: &String| Ident::with_quote('"', name));
        let groups = query
            .groups
            .iter()
            .enumerate()
            .map(|(at, group)| format!(", {} AS group_{at}", quoted(&group.name)));
        let sql = format!(
            "SELECT DISTINCT window_start{} FROM {} ORDER BY 1",
            groups.collect::<String>(),
            quoted(table)
        );
        let input = query.input(windows, &Scope::of_windows(first..i64::MAX));
        transaction.narrow(table, segments.into())?;
        let mut rows =
            transaction.execute(query.script(Script::parse(&sql, &Parameters::new())?, input, false)).await?;
        while let Some(batch) = rows.try_next().await? {
            let (start, groups) = batch.columns().split_at(1);
            for rows in partition(start)?.ranges() {
                let starts = windows
                    .grid
                    .dependants(start[0].as_primitive::<TimestampNanosecondType>().value(rows.start));
                scope.add(Region {
                    starts: common(&starts, &(first..i64::MAX)),
                    groups: groups_of(groups, rows)?,
                });
            }
        }
        Ok(scope)
    }
}
