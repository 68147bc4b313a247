//! Finds a table as it was at some moment, or says why that state is not kept.

use std::sync::Arc;

use dorsal_cluster::{CommitLog, ReplicaStore};
use dorsal_error::{Failure, Result};
use dorsal_model::Moment;
use dorsal_runtime::Platform;
use dorsal_storage::{Catalog, Mark, Page, StoredPage, StoredTable};
use jiff::{SignedDuration, Timestamp};

/// A commit whose time is further ahead than this was made by a worker with a wrong clock.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_mins(1);

/// The caller must hold a snapshot, which keeps the files from being collected. It need not be the newest.
#[derive(Clone)]
pub(crate) struct PastReader {
    pub log: Arc<CommitLog>,
    pub replicas: Arc<ReplicaStore>,
    pub platform: Arc<dyn Platform>,
}

/// One state of one table.
pub(crate) struct PastState {
    /// `None` if the name stood for no table.
    pub table: Option<StoredTable>,
    /// The record, if the state comes from the table's history and not from a named snapshot.
    pub in_history: Option<u64>,
}

impl PastReader {
    pub async fn table(&self, name: &str, moment: &Moment) -> Result<PastState> {
        let catalog = self.log.catalog();
        if let Some(snapshot) = catalog.snapshot_for(moment) {
            return Ok(PastState { table: snapshot.tables.get(name).cloned(), in_history: None });
        } else if *moment == Moment::Commit(catalog.head().sequence) {
            return Ok(PastState { table: catalog.table(name).cloned(), in_history: None });
        }
        let (mark, start) =
            (self.mark(&catalog, moment).await?, earliest_time(&catalog, name, self.platform.now()));
        let earliest = self.find(&catalog, &Moment::Time(start)).await?.map_or(0, |mark| mark.at.sequence);
        let is_kept = |mark: &Mark| match moment {
            Moment::Time(time) => *time >= start,
            _ => mark.at.sequence >= earliest.max(catalog.floor(name).sequence),
        };
        match mark.filter(is_kept) {
            Some(mark) => {
                Ok(PastState { table: catalog.table_at(name, mark), in_history: Some(mark.at.sequence) })
            }
            None if catalog.timeline().first().is_none() => Err(Failure::refusal(format!(
                "table {name} is not kept as of {moment}: history begins with the next write"
            ))),
            None => Err(Failure::refusal(format!(
                "table {name} is not kept as of {moment}; the earliest time that is kept is {start} (commit {earliest})"
            ))),
        }
    }

    /// The record that the moment refers to.
    pub async fn sequence(&self, moment: &Moment) -> Result<u64> {
        match (self.log.catalog().snapshot_for(moment), moment) {
            (Some(snapshot), _) => Ok(snapshot.at.sequence),
            (None, Moment::Commit(sequence)) if *sequence <= self.log.head().sequence => Ok(*sequence),
            (None, _) => self.kept_mark(moment).await.map(|mark| mark.at.sequence),
        }
    }

    pub async fn kept_mark(&self, moment: &Moment) -> Result<Mark> {
        let catalog = self.log.catalog();
        self.mark(&catalog, moment).await?.ok_or_else(|| {
            Failure::refusal(match catalog.timeline().first() {
                Some(first) => {
                    format!(
                        "nothing is kept as of {moment}; the earliest time that is kept is {} (commit {})",
                        first.time, first.sequence
                    )
                }
                None => format!("nothing is kept as of {moment}: history begins with the next write"),
            })
        })
    }

    /// `None` if the timeline does not reach back so far.
    async fn mark(&self, catalog: &Catalog, moment: &Moment) -> Result<Option<Mark>> {
        let (now, head) = (self.platform.now(), catalog.head().sequence);
        let ahead = catalog.timeline().last().filter(|last| last.at.time > now + CLOCK_TOLERANCE);
        Err(Failure::refusal(match moment {
            Moment::Snapshot(name) if catalog.snapshot_for(moment).is_some() => {
                format!("{name} is a snapshot already")
            }
            Moment::Snapshot(name) => format!("snapshot {name} does not exist"),
            Moment::Commit(sequence) if *sequence > head => {
                format!("there is no commit {sequence}; the last is {head}")
            }
            Moment::Time(time) if *time > now => format!("{time} is in the future; it is {now} now"),
            Moment::Time(_) if let Some(last) = ahead => format!(
                "a worker's clock has dated a commit {}, so times cannot be trusted until then; name a commit instead",
                last.at.time
            ),
            _ => return self.find(catalog, moment).await,
        }))
    }

    async fn find(&self, catalog: &Catalog, moment: &Moment) -> Result<Option<Mark>> {
        Ok(match catalog.timeline().page_for(moment) {
            Some(page) => self.page(page).await?.mark_at(moment),
            None => catalog.timeline().recent.mark_at(moment),
        })
    }

    pub async fn page(&self, page: &StoredPage) -> Result<Page> {
        Ok(Page::open(&self.replicas.read_anywhere(&page.file).await?)?)
    }
}

/// Older states may still be on the disks. They are refused too, so that what works does not depend on when they go.
pub(crate) fn earliest_time(catalog: &Catalog, table: &str, now: Timestamp) -> Timestamp {
    catalog.floor(table).time.max(catalog.history_length(table).start(now))
}
