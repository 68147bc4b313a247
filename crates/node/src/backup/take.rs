//! Makes one backup, on its coordinator.
//!
//! The job's snapshot keeps the files. A later attempt takes a new snapshot, and sends only what the folder still lacks.

use std::collections::BTreeMap;
use std::sync::Arc;

use dorsal_backup::{Keep, Pruned};
use dorsal_error::{Failure, Result};
use dorsal_model::{BackupSummary, Slot, TakeBackup};
use dorsal_storage::HistoryChange;
use futures::TryStreamExt;
use jiff::Timestamp;

use super::Backups;
use super::batches::{Batches, place_files};
use super::copier::{Copy, Place};
use crate::transaction::Transaction;

impl Backups {
    /// `since` is a time from before the transaction began.
    pub async fn take(
        &self,
        transaction: &Arc<Transaction>,
        order: TakeBackup,
        since: Timestamp,
    ) -> Result<BackupSummary> {
        let TakeBackup { destination, path, keep_last, keep_days } = order;
        let place = Place { store: destination, path, is_written: true };
        let (folder, catalog) = (self.copier.open(&place)?, transaction.snapshot());
        let image = transaction.image(since);
        let mut writing =
            folder.begin(&image, catalog.restored_from().map(|(_, checksum)| *checksum)).await?;

        let placed = place_files(&image, &*self.membership.pool()?);
        let transfers = std::mem::take(&mut writing.transfers).into_iter();
        let files = transfers.map(|transfer| {
            (placed.get(&transfer.file.id).map_or(Slot(0), |placed| placed.slot), Copy::Send(transfer))
        });
        let batches =
            Batches::new(transaction.clone(), self.membership.clone(), place.clone(), files.collect())?;
        let sent: Vec<_> = self
            .dispatcher
            .run(transaction.job.clone(), batches)
            .map_ok(|copied| copied.sent_bytes)
            .try_collect()
            .await?;
        folder.finish(&writing).await?;

        // To start again would add a backup every few seconds, so a failure here is final.
        let pruned =
            folder.prune(writing.name, Keep { last: keep_last, days: keep_days }, self.platform.now()).await;
        let Pruned { deleted, kept } = pruned.map_err(|cause| {
            let message =
                format!("backup {} is whole, but old ones could not be deleted: {cause}", writing.name);
            Failure::refusal(message)
        })?;
        let own = [place.store, place.path].join("/").trim_end_matches('/').to_owned();
        let known = catalog
            .backups()
            .filter(|(folder, ..)| **folder == own)
            .map(|(_, name, sequence)| (name.clone(), sequence));
        let known: BTreeMap<_, _> = known.chain([(writing.name.to_string(), image.sequence)]).collect();
        let backups = kept
            .iter()
            .map(|name| name.to_string())
            .map(|name| (name.clone(), known.get(&name).copied().unwrap_or_default()));
        transaction.change_history(HistoryChange::ListBackups { folder: own, backups: backups.collect() });
        Ok(BackupSummary {
            name: writing.name.to_string(),
            time: image.time,
            files: writing.files(),
            bytes: writing.bytes(),
            sent_bytes: sent.iter().sum::<u64>() + 2 * writing.image_bytes(),
            pruned: deleted,
        })
    }
}
