//! The files of the commit log: committed records, proposals and checkpoints.
//!
//! A file that fails its checksum is set aside, and from then on counts as missing.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use dorsal_model::Head;

use crate::disk::{Disk, Found};
use crate::{Catalog, Result, SealedRecord};

#[derive(Debug)]
pub(crate) struct LogFiles {
    disk: Arc<Disk>,
    pub records: BTreeSet<u64>,
    pub checkpoints: BTreeSet<u64>,
    pub proposals: Vec<Head>,
}

fn record_path(sequence: u64) -> String {
    format!("commits/{sequence:020}.json")
}

fn checkpoint_path(sequence: u64) -> String {
    format!("checkpoints/{sequence:020}.json")
}

fn proposal_path(head: Head) -> String {
    format!("proposals/{:020}-{}.json", head.sequence, head.checksum)
}

impl LogFiles {
    pub fn open(disk: Arc<Disk>) -> Result<Self> {
        let sequence = |name: String| name.strip_suffix(".json")?.parse().ok();
        let head = |name: String| {
            let (sequence, checksum) = name.strip_suffix(".json")?.split_once('-')?;
            Some(Head { sequence: sequence.parse().ok()?, checksum: checksum.to_owned().try_into().ok()? })
        };
        Ok(Self {
            records: disk.list("commits")?.into_iter().filter_map(sequence).collect(),
            checkpoints: disk.list("checkpoints")?.into_iter().filter_map(sequence).collect(),
            proposals: disk.list("proposals")?.into_iter().filter_map(head).collect(),
            disk,
        })
    }

    pub fn record(&mut self, sequence: u64) -> Result<Option<SealedRecord>> {
        let record = read_sealed(&self.disk, &record_path(sequence), SealedRecord::open)?;
        if record.is_none() {
            self.records.remove(&sequence);
        }
        Ok(record)
    }

    pub fn write_record(&mut self, record: &SealedRecord) -> Result<()> {
        self.disk.write(&record_path(record.head().sequence), record.bytes())?;
        self.records.insert(record.head().sequence);
        Ok(())
    }

    pub fn set_record_aside(&mut self, sequence: u64) -> Result<()> {
        self.records.remove(&sequence);
        self.disk.set_aside(&record_path(sequence))
    }

    pub fn proposal(&mut self, head: Head) -> Result<Option<SealedRecord>> {
        let record = read_sealed(&self.disk, &proposal_path(head), SealedRecord::open)?;
        self.proposals.retain(|other| record.is_some() || *other != head);
        Ok(record)
    }

    pub fn write_proposal(&mut self, record: &SealedRecord) -> Result<()> {
        self.disk.write(&proposal_path(record.head()), record.bytes())?;
        self.proposals.push(record.head());
        Ok(())
    }

    pub fn mark_committed(&mut self, proposal: Head) -> Result<()> {
        self.disk.rename(&proposal_path(proposal), &record_path(proposal.sequence))?;
        self.records.insert(proposal.sequence);
        Ok(())
    }

    /// Removes the proposals up to `sequence`, each of which has won or lost.
    pub fn settle_proposals(&mut self, sequence: u64) -> Result<()> {
        let mut settled = self.proposals.extract_if(.., |proposal| proposal.sequence <= sequence);
        settled.try_for_each(|proposal| self.disk.remove(&proposal_path(proposal)))
    }

    pub fn checkpoint(&mut self, sequence: u64) -> Result<Option<Catalog>> {
        let catalog =
            read_sealed(&self.disk, &checkpoint_path(sequence), |bytes, what| Catalog::open(&bytes, what))?;
        if catalog.is_none() {
            self.checkpoints.remove(&sequence);
        }
        Ok(catalog)
    }

    /// Whether any file is left that tells of the state before the record `sequence`.
    pub fn has_any_until(&self, sequence: u64) -> bool {
        self.records.first().is_some_and(|&first| first <= sequence)
            || self.checkpoints.first().is_some_and(|&first| first < sequence)
    }

    /// Deletes the records and checkpoints that have been set aside.
    pub fn discard_damaged(&self) -> Result<()> {
        let is_own = |name: &String| {
            ["commits-", "proposals-", "checkpoints-"].iter().any(|own| name.starts_with(own))
        };
        let mut own = self.disk.list("damaged")?.into_iter().filter(is_own);
        own.try_for_each(|name| self.disk.remove(&format!("damaged/{name}")))
    }

    /// Writes a checkpoint and deletes old records. Keeps the previous checkpoint and the records after it, in case the
    /// new checkpoint gets damaged. Also keeps every record from `first_kept` on.
    pub fn write_checkpoint(&mut self, catalog: &Catalog, first_kept: u64) -> Result<()> {
        self.disk.write(&checkpoint_path(catalog.head().sequence), &catalog.seal())?;
        self.checkpoints.insert(catalog.head().sequence);
        let Some(&spare) = self.checkpoints.iter().nth_back(1) else { return Ok(()) };
        for old in self.checkpoints.extract_if(..spare, |_| true) {
            self.disk.remove(&checkpoint_path(old))?;
        }
        let mut old = self.records.extract_if(..first_kept.min(spare + 1), |_| true);
        old.try_for_each(|old| self.disk.remove(&record_path(old)))
    }
}

/// `None` if the file is missing, or is damaged and has now been set aside.
pub(crate) fn read_sealed<T>(
    disk: &Disk,
    name: &str,
    open: impl FnOnce(Bytes, &str) -> Result<T>,
) -> Result<Option<T>> {
    match disk.read(name)? {
        Found::Nothing => return Ok(None),
        Found::Unreadable => {}
        Found::Content(bytes) => match open(bytes.into(), name) {
            Err(crate::StorageError::Damaged { .. }) => {}
            opened => return opened.map(Some),
        },
    }
    disk.set_aside(name).map(|()| None)
}
