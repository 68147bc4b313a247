//! Restores a whole pool or one table, on the coordinator.

use std::collections::BTreeMap;
use std::sync::Arc;

use dorsal_backup::{Backup, Folder};
use dorsal_error::{Failure, Result};
use dorsal_model::{BackupSource, RestoreTable, TableSettings, TableSpec, check_name, table_name};
use dorsal_storage::{
    DefinitionChange, Ended, Ending, FileId, HistoryChange, Image, Resumption, Segment, StoredFile,
    StoredTable, StoredView,
};
use futures::TryStreamExt;

use super::Backups;
use super::batches::{Batches, Placed, place_files};
use super::copier::{Copy, Place};
use crate::transaction::Transaction;

/// What a restore has brought back.
#[derive(Clone, Debug)]
pub struct Restored {
    pub backup: String,
    pub tables: u64,
    pub rows: u64,
}

/// The pool's new file for each file of the backup.
struct NewFiles(BTreeMap<FileId, StoredFile>);

impl NewFiles {
    /// The traces of load ids go by the snapshots in which rows were first written, so the segment keeps those.
    fn segment(&self, old: &Arc<Segment>) -> Arc<Segment> {
        Arc::new(Segment {
            file: self.0[&old.file.id].clone(),
            rewritten_from: Some(old.origins()),
            ..Segment::clone(old)
        })
    }

    /// Sequence numbers begin anew in the restored pool, so the old ones would name other commits.
    fn ended(&self, mut ended: Ended) -> Ended {
        let outcome = Arc::make_mut(&mut ended.outcome);
        if let Ending::Succeeded { files, .. } = &mut outcome.ending {
            files.iter_mut().for_each(|file| *file = self.0[&file.id].clone());
        }
        (outcome.snapshot, ended.sequence) = (None, 0);
        ended
    }
}

/// A declared table that has never been written is not in the log, and only its spec tells of it.
fn table_in(image: &Image, name: &str) -> Option<StoredTable> {
    let empty = |spec: &TableSpec| StoredTable {
        key: spec.key.clone().map(Arc::new),
        history: spec.history,
        ..StoredTable::new(Arc::new(spec.definition.clone()))
    };
    image
        .tables
        .get(name)
        .and_then(|table| table.applied_to(None))
        .or_else(|| image.declared_tables.get(name).map(empty))
}

fn count_rows(table: &StoredTable) -> u64 {
    table.segments().map(|segment| segment.live_rows()).sum()
}

impl Backups {
    pub async fn restore_pool(
        &self,
        transaction: &Arc<Transaction>,
        from: &BackupSource,
    ) -> Result<Restored> {
        let (place, folder, backup) = self.open(from).await?;
        let (image, user, mut tables) = (&backup.image, transaction.job.caller().name, BTreeMap::new());
        for name in image.tables.keys().chain(image.declared_tables.keys()) {
            let Some(mut table) = table_in(image, name) else { continue };
            // Without its manifest, SQL would not see a declared table. The manifest adopts it once it is applied.
            let unowned = image.declared_tables.get(name).filter(|_| !transaction.is_declared(name));
            let made = unowned.map(|spec| TableSettings {
                replication_factor: Some(spec.replication_factor),
                ..TableSettings::of(user.clone())
            });
            table.settings = table
                .settings
                .as_deref()
                .cloned()
                .or(made)
                .map(|settings| transaction.fitted(settings))
                .transpose()?;
            tables.insert(name.as_str(), table);
        }
        let copies = |name: &str| transaction.copies_for(name, tables.get(name)?.settings.as_deref()).ok();
        let files = place_files(image, &*self.membership.pool()?).into_values().collect();
        let new = self.fetch(transaction, (place, &folder), &backup, files, copies).await?;

        let Backup { name, image, checksum } = backup.clone();
        let restored = Restored {
            backup: name.to_string(),
            tables: tables.len() as u64,
            rows: tables.values().map(count_rows).sum(),
        };
        for (own, mut table) in tables {
            table.partitions = table.partitions.map(|segment| new.segment(segment));
            transaction.put_table(own, &table, format!("backup {name}"), None)?;
        }
        let unowned = image.declared_views.into_iter().filter(|(name, _)| !transaction.declares_view(name));
        let unowned =
            unowned.map(|(name, definition)| (name, StoredView { definition, creator: user.clone() }));
        for (name, view) in image.views.into_iter().chain(unowned) {
            transaction.redefine(DefinitionChange::SetView { name, view: Some(view) })?;
        }
        let mut streams = image.streams;
        streams.values_mut().for_each(|stream| stream.map_segments(|segment| new.segment(segment)));
        transaction.change_history(HistoryChange::Resume(Box::new(Resumption {
            backup: (restored.backup.clone(), checksum),
            ended: image.ended.into_iter().map(|(job, ended)| (job, new.ended(ended))).collect(),
            streams,
            next_row_id: image.next_row_id,
        })));
        Ok(restored)
    }

    /// The new table has the rows, the key and the load ids. It has no retention, which might delete what is wanted back.
    pub async fn restore_table(
        &self,
        transaction: &Arc<Transaction>,
        order: RestoreTable,
    ) -> Result<Restored> {
        let (name, into) = (table_name(&order.table), table_name(&order.into));
        check_name(&into).map_err(|rule| Failure::refusal(format!("cannot use the name {into}: {rule}")))?;
        let taken =
            format!("the name {into} is taken, and a restore overwrites nothing; restore into another");
        transaction.check_is_free(&into).map_err(|_| Failure::refusal(taken))?;
        let (place, folder, backup) = self.open(&order.from).await?;
        let lacks = || Failure::refusal(format!("backup {} has no table {name}", backup.name));
        let mut table = table_in(&backup.image, &name).ok_or_else(lacks)?;
        let declared = backup.image.declared_tables.get(&name).map(|spec| spec.replication_factor);
        let replication_factor =
            table.settings.as_ref().and_then(|settings| settings.replication_factor).or(declared);
        let settings = transaction.fitted(TableSettings {
            replication_factor,
            ..TableSettings::of(transaction.job.caller().name)
        })?;

        let mut placed = place_files(&backup.image, &*self.membership.pool()?);
        let files = table.segments().filter_map(|segment| placed.remove(&segment.file.id)).collect();
        let copies = transaction.copies_for(&into, Some(&settings))?;
        let new = self.fetch(transaction, (place, &folder), &backup, files, |_| Some(copies)).await?;
        // No stream of this pool has written the rows, so their traces mean nothing here, and nor do the ids after them.
        let plain = |segment: &_| {
            Arc::new(Segment { traced: None, row_ids: None, ..Segment::clone(&new.segment(segment)) })
        };
        table = StoredTable {
            settings: Some(settings),
            history: table.history,
            partitions: table.partitions.map(plain),
            loads: table.loads,
            key: table.key,
            ..StoredTable::new(table.definition)
        };
        transaction.put_table(&into, &table, format!("table {name} of backup {}", backup.name), None)?;
        Ok(Restored { backup: backup.name.to_string(), tables: 1, rows: count_rows(&table) })
    }

    async fn open(&self, from: &BackupSource) -> Result<(Place, Folder, Backup)> {
        let place = Place { store: from.source.clone(), path: from.path.clone(), is_written: false };
        let folder = self.copier.open(&place)?;
        folder.backup(from.backup.as_deref()).await.map(|backup| (place, folder, backup))
    }

    /// `copies` gives the number of replicas of a table.
    async fn fetch(
        &self,
        transaction: &Arc<Transaction>,
        (place, folder): (Place, &Folder),
        backup: &Backup,
        files: Vec<Placed<'_>>,
        copies: impl Fn(&str) -> Option<usize>,
    ) -> Result<NewFiles> {
        folder.check_has(backup.name, files.iter().map(|placed| placed.file).collect()).await?;
        let least = self.membership.pool()?.least_copies();
        let files = files.into_iter().map(|Placed { file, slot, table }| {
            let copies = table.and_then(&copies).unwrap_or(least);
            (slot, Copy::Fetch { backup: backup.name.to_string(), file: file.clone(), slot, copies })
        });
        let batches = Batches::new(transaction.clone(), self.membership.clone(), place, files.collect())?;
        let fetched = self
            .dispatcher
            .run(transaction.job.clone(), batches)
            .map_ok(|copied| copied.fetched)
            .try_concat()
            .await?;
        Ok(NewFiles(fetched.into_iter().collect()))
    }
}
