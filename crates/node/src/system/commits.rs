//! The rows of `system.commits`.

use std::sync::Arc;

use dorsal_cluster::CommitLog;
use dorsal_error::Result;
use dorsal_runtime::Disk;
use dorsal_storage::{
    Catalog, Commit, CommitSummary, Ending, Page, Point, SealedRecord, StorageError, Volume,
};
use serde_json::{Value, json};

use crate::past::PastReader;

const MOST_OLDER_COMMITS: usize = 10_000;

/// Every commit of the records that are kept, and before those the ones that a user might want to undo.
pub(super) async fn commit_rows(
    log: &Arc<CommitLog>,
    disk: &Disk,
    past: &PastReader,
    snapshot: &Catalog,
) -> Result<Vec<Value>> {
    let last = snapshot.head().sequence;
    // Users look here to learn whether a write happened, so a record is never just left out.
    let read = move |volume: &Volume| {
        let (mut rows, mut first) = (Vec::new(), last + 1);
        for sequence in *volume.log.kept().start()..=last {
            match volume.log.record(sequence)? {
                Some(record) => {
                    rows.extend(record.record().commits.iter().flat_map(|commit| rows_of(&record, commit)));
                    first = first.min(sequence);
                }
                None if volume.log.kept().contains(&sequence) => {
                    return Err(StorageError::NoRecord(sequence));
                }
                None => {}
            }
        }
        Ok((rows, first))
    };
    let (recent, first) = match disk.run(read).await {
        Err(_) if log.fill_history().await.is_ok() => disk.run(read).await?,
        listed => listed?,
    };
    Ok([older_rows(past, snapshot, first).await?, recent].concat())
}

async fn older_rows(past: &PastReader, snapshot: &Catalog, before: u64) -> Result<Vec<Value>> {
    let newest_first = |page: &Page| -> Vec<_> {
        let older = page.notable.iter().rev().filter(|(at, _)| at.sequence < before);
        older.map(|(at, summary)| summary_row(*at, summary)).collect()
    };
    let (timeline, mut rows) = (snapshot.timeline(), newest_first(&snapshot.timeline().recent));
    for page in timeline
        .pages
        .iter()
        .rev()
        .filter(|page| page.has_notable && page.first.sequence < before)
        .collect::<Vec<_>>()
    {
        if rows.len() < MOST_OLDER_COMMITS {
            rows.extend(newest_first(&past.page(page).await?));
        }
    }
    Ok(rows.into_iter().take(MOST_OLDER_COMMITS).rev().collect())
}

fn summary_row(at: Point, summary: &CommitSummary) -> Value {
    json!({
        "sequence": at.sequence,
        "commit_time": at.time,
        "job_id": summary.job,
        "job_name": summary.job_name,
        "user_name": summary.user,
        "outcome": "Committed",
        "tables": summary.tables.join(","),
        "changes": summary.changes.join("; "),
        "rows_added": summary.rows_added,
        "rows_removed": summary.rows_removed,
    })
}

/// Jobs that shared a commit get a row each. The first has all the segments, and all the removed rows.
fn rows_of(record: &SealedRecord, commit: &Commit) -> Vec<Value> {
    let mut whole = summary_row(
        Point { sequence: record.head().sequence, time: record.record().time },
        &commit.summary(),
    );
    let added = || commit.tables.values().flat_map(|change| &change.added);
    whole["segments_added"] = json!(added().count());
    whole["segments_removed"] =
        json!(commit.tables.values().map(|change| change.removed.len()).sum::<usize>());
    whole["bytes_added"] = json!(added().map(|segment| segment.file.bytes).sum::<u64>());
    match commit.outcome.as_ref().map(|outcome| &outcome.ending) {
        None | Some(Ending::Succeeded { .. }) => {}
        Some(Ending::Aborted { .. }) => whole["outcome"] = json!("Aborted"),
        Some(Ending::Deleted) => whole["outcome"] = json!("Deleted"),
    }
    let shares = commit.shared_by.iter().enumerate().map(|(at, sharer)| {
        let mut row = whole.clone();
        (row["job_id"], row["user_name"], row["rows_added"]) =
            (json!(sharer.job), json!(sharer.user), json!(sharer.rows));
        for column in ["segments_added", "segments_removed", "bytes_added", "rows_removed"]
            .into_iter()
            .filter(|_| at > 0)
        {
            row[column] = json!(0);
        }
        row
    });
    if commit.shared_by.is_empty() { vec![whole] } else { shares.collect() }
}
