//! The rows of `system.history`, `system.snapshots` and `system.backups`.

use std::collections::{BTreeMap, BTreeSet};

use dorsal_storage::{Catalog, FileId, Segment, StoredTable};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::past::earliest_time;

fn present_files(catalog: &Catalog) -> BTreeSet<FileId> {
    catalog.tables().flat_map(|(_, table)| table.segments()).map(|segment| segment.file.id).collect()
}

pub(super) fn history_rows(catalog: &Catalog, now: Timestamp) -> Vec<Value> {
    let (kept, mut counted, mut bytes) = (catalog.kept(), present_files(catalog), BTreeMap::<_, u64>::new());
    let files = || {
        kept.iter()
            .flat_map(|kept| kept.segments.iter().map(|(segment, until)| (kept.name, &segment.file, until)))
    };
    counted.extend(files().filter(|(.., until)| until.is_none()).map(|(_, file, _)| file.id));
    for (table, file, _) in files().filter(|(_, file, _)| counted.insert(file.id)) {
        *bytes.entry(table).or_default() += file.bytes;
    }
    let rows = catalog.names_with_history().map(|name| {
        json!({
            "table_name": name,
            "is_dropped": catalog.table(name).is_none(),
            "history": catalog.history_length(name),
            "earliest_time": earliest_time(catalog, name, now),
            "bytes": bytes.get(name.as_str()).copied().unwrap_or_default(),
        })
    });
    rows.collect()
}

pub(super) fn snapshot_rows(catalog: &Catalog) -> Vec<Value> {
    let present = present_files(catalog);
    let rows = catalog.snapshots().map(|(name, snapshot)| {
        let segments = snapshot.tables.values().flat_map(StoredTable::segments);
        let own_bytes =
            |segment: &Segment| if present.contains(&segment.file.id) { 0 } else { segment.file.bytes };
        json!({
            "name": name,
            "sequence": snapshot.at.sequence,
            "commit_time": snapshot.at.time,
            "user_name": snapshot.creator,
            "tables": snapshot.tables.size(),
            "bytes": segments.map(|segment| own_bytes(segment)).sum::<u64>(),
        })
    });
    rows.collect()
}

pub(super) fn backup_rows(catalog: &Catalog) -> Vec<Value> {
    let rows = catalog.backups().map(|(folder, name, sequence)| {
        json!({"folder": folder, "name": name, "sequence": (sequence > 0).then_some(sequence)})
    });
    rows.collect()
}
