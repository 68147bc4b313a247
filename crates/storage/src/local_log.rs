//! One worker's copy of the commit log.
//!
//! A record first arrives as a *proposal*, which may still lose the compare-and-swap of the pool's head. When the
//! worker learns that the record won, it notes the record as committed by moving it into `commits/`.
//!
//! The worker accepts a proposal only directly after the last record that it knows to be committed. So a worker that
//! holds a proposal also holds all earlier history, as records or as a checkpoint.

use std::ops::RangeInclusive;
use std::sync::Arc;

use dorsal_model::Head;
use parking_lot::{Mutex, RwLock};

use crate::disk::Disk;
use crate::log_files::LogFiles;
use crate::{Catalog, Erasure, Result, SealedRecord, StorageError};

/// How much of the commit log a worker keeps.
#[derive(Clone, Copy, Debug)]
pub struct LogRetention {
    /// Start-up replays at most this many records.
    pub checkpoint_interval: u64,
    pub records: u64,
}

impl Default for LogRetention {
    fn default() -> Self {
        Self { checkpoint_interval: 256, records: 10_000 }
    }
}

#[derive(Debug)]
pub struct LocalLog {
    retention: LogRetention,
    /// This lock is held across disk writes. It is separate from `state`, so that readers never wait for the disk.
    files: Mutex<LogFiles>,
    state: RwLock<State>,
}

#[derive(Debug, Default)]
struct State {
    catalog: Catalog,
    proposals: Vec<Head>,
}

impl LocalLog {
    /// Replays the log from the newest intact checkpoint. Replay stops before a damaged record, until a peer's copy
    /// replaces that record.
    pub(crate) fn open(disk: Arc<Disk>, retention: LogRetention) -> Result<Self> {
        let mut files = LogFiles::open(disk)?;
        let mut catalog = None;
        while let Some(&newest) = files.checkpoints.last().filter(|_| catalog.is_none()) {
            catalog = files.checkpoint(newest)?;
        }
        let local = Self { retention, files: Mutex::new(files), state: RwLock::default() };
        local.go_on_from(&mut local.files.lock(), catalog.unwrap_or_default())?;
        Ok(local)
    }

    /// The state as of the last record that this worker knows to be committed.
    pub fn snapshot(&self) -> Catalog {
        self.state.read().catalog.clone()
    }

    pub fn head(&self) -> Head {
        self.state.read().catalog.head()
    }

    /// The last record known to be committed, and the pending proposals, both read at the same moment.
    pub fn head_and_proposals(&self) -> (Head, Vec<Head>) {
        let state = self.state.read();
        (state.catalog.head(), state.proposals.clone())
    }

    /// The sequence numbers of the records that this worker should keep.
    pub fn kept(&self) -> RangeInclusive<u64> {
        let catalog = &self.state.read().catalog;
        let last = catalog.head().sequence;
        last.saturating_sub(self.retention.records).max(catalog.erasure().done) + 1..=last
    }

    /// The sequence numbers of the records on disk. Some may be older than `kept`, until a checkpoint removes them.
    pub fn stored(&self) -> Vec<u64> {
        self.files.lock().records.iter().copied().collect()
    }

    /// Reads a committed record. `None` if it is past the local head, is too old to be kept, or was damaged.
    pub fn record(&self, sequence: u64) -> Result<Option<SealedRecord>> {
        if sequence > self.head().sequence { Ok(None) } else { self.files.lock().record(sequence) }
    }

    /// Syncs a record that may become the next one.
    pub fn propose(&self, record: &SealedRecord) -> Result<()> {
        let mut files = self.files.lock();
        self.check_is_next(record)?;
        files.write_proposal(record)?;
        self.state.write().proposals = files.proposals.clone();
        Ok(())
    }

    /// Notes the proposal for `committed` as committed, if this worker holds it and it is the next record. `committed`
    /// must have been the pool's head at some time.
    pub fn mark_committed(&self, committed: Head) -> Result<()> {
        let mut files = self.files.lock();
        if committed.sequence == self.head().sequence + 1
            && let Some(record) = files.proposal(committed)?
        {
            self.check_is_next(&record)?;
            files.mark_committed(committed)?;
            self.advance(&mut files, &record)?;
        }
        Ok(())
    }

    /// Appends a record that a peer knows to be committed. Does nothing if the local log has already reached it.
    pub fn append(&self, record: &SealedRecord) -> Result<()> {
        let mut files = self.files.lock();
        if record.head().sequence <= self.head().sequence {
            return Ok(());
        }
        self.check_is_next(record)?;
        files.write_record(record)?;
        self.advance(&mut files, record)
    }

    /// Jumps to a peer's snapshot, when the records up to it are no longer kept.
    pub fn adopt(&self, catalog: Catalog) -> Result<()> {
        let mut files = self.files.lock();
        let own = self.snapshot();
        if own.origin().is_some() && own.origin() != catalog.origin() {
            return Err(StorageError::OtherHistory);
        }
        if catalog.head().sequence <= own.head().sequence {
            return Ok(());
        }
        files.write_checkpoint(&catalog, *self.kept().start())?;
        self.go_on_from(&mut files, catalog)
    }

    /// The newest record that this worker should keep but lacks, identified by its successor's parent link.
    pub fn gap(&self) -> Result<Option<Head>> {
        let mut files = self.files.lock();
        match self.kept().rev().find(|sequence| !files.records.contains(sequence)) {
            Some(missing) => self.head_at(&mut files, missing),
            None => Ok(None),
        }
    }

    /// Takes a peer's copy of the record that [`gap`](Self::gap) named.
    pub fn fill_gap(&self, record: &SealedRecord) -> Result<()> {
        let mut files = self.files.lock();
        match self.head_at(&mut files, record.head().sequence)? == Some(record.head()) {
            true => files.write_record(record),
            false => Err(StorageError::OtherHistory),
        }
    }

    /// Reads the checkpoints, and writes a new one if any is damaged.
    pub fn scrub_checkpoints(&self) -> Result<()> {
        let mut files = self.files.lock();
        for sequence in files.checkpoints.clone() {
            if files.checkpoint(sequence)?.is_none() {
                files.write_checkpoint(&self.snapshot(), *self.kept().start())?;
            }
        }
        Ok(())
    }

    /// Whether `head` is the last record known to be committed, or an ancestor of that record. Fails if the record
    /// needed to decide is not on this worker.
    pub fn contains(&self, head: Head) -> Result<bool> {
        let last = self.head();
        if head.sequence >= last.sequence {
            return Ok(head == last);
        }
        let known = self.head_at(&mut self.files.lock(), head.sequence)?;
        known.map(|known| known == head).ok_or(StorageError::NoRecord(head.sequence + 1))
    }

    fn head_at(&self, files: &mut LogFiles, sequence: u64) -> Result<Option<Head>> {
        match self.head() {
            last if sequence >= last.sequence => Ok(Some(last).filter(|last| last.sequence == sequence)),
            _ => Ok(files.record(sequence + 1)?.map(|next| next.record().parent)),
        }
    }

    fn check_is_next(&self, record: &SealedRecord) -> Result<()> {
        let follows = record.record().parent == self.head();
        follows.then_some(()).ok_or(StorageError::NotNext(record.head().sequence))
    }

    fn advance(&self, files: &mut LogFiles, record: &SealedRecord) -> Result<()> {
        let mut catalog = self.snapshot();
        catalog.advance(record);
        self.go_on_from(files, catalog)?;
        let (catalog, newest) = (self.snapshot(), files.checkpoints.last().copied().unwrap_or_default());
        // A purge needs two checkpoints, since the log must never rest on a single one.
        let Erasure { asked, done } = catalog.erasure();
        let is_erasing = files.has_any_until(done);
        if catalog.head().sequence.saturating_sub(newest) >= self.retention.checkpoint_interval
            || newest < asked
            || is_erasing
        {
            files.write_checkpoint(&catalog, *self.kept().start())?;
        }
        if is_erasing { files.discard_damaged() } else { Ok(()) }
    }

    /// Replays the committed records that follow `catalog`, and makes the result the log's current state.
    fn go_on_from(&self, files: &mut LogFiles, mut catalog: Catalog) -> Result<()> {
        while let Some(&next) = files.records.get(&(catalog.head().sequence + 1)) {
            match files.record(next)? {
                Some(record) if record.record().parent == catalog.head() => catalog.advance(&record),
                Some(_) => files.set_record_aside(next)?,
                None => {}
            }
        }
        let settled = files.settle_proposals(catalog.head().sequence);
        *self.state.write() = State { catalog, proposals: files.proposals.clone() };
        settled
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::Volume;
    use crate::filesystem::Folder;
    use crate::fixtures::record;

    fn open(folder: impl AsRef<Path>) -> LocalLog {
        let disk = Disk::open(Arc::new(Folder::open(folder.as_ref()).unwrap())).unwrap();
        LocalLog::open(disk, LogRetention { checkpoint_interval: 4, records: 6 }).unwrap()
    }

    fn grow(local: &LocalLog, count: usize) -> Vec<SealedRecord> {
        let append = |job: usize| {
            let next = record(local.head(), &job.to_string());
            local.append(&next).map(|()| next).unwrap()
        };
        (0..count).map(append).collect()
    }

    fn damage(folder: impl AsRef<Path>, kind: &str, sequence: u64) {
        let path = folder.as_ref().join(format!("{kind}/{sequence:020}.json"));
        std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace("Cancelled", "Cancelles"))
            .unwrap();
    }

    #[test]
    fn a_proposal_counts_only_once_marked_even_across_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let (winner, loser) = (record(Head::default(), "winner"), record(Head::default(), "loser"));
        open(&folder).propose(&winner).unwrap();
        open(&folder).propose(&loser).unwrap();
        assert_eq!(open(&folder).head(), Head::default());

        open(&folder).mark_committed(winner.head()).unwrap();
        let local = open(&folder);
        assert_eq!(local.head_and_proposals(), (winner.head(), Vec::new()));
        assert!(local.contains(winner.head()).unwrap() && local.contains(Head::default()).unwrap());
        assert!(!local.contains(loser.head()).unwrap());
    }

    #[test]
    fn a_record_is_taken_only_with_its_ancestors() {
        let folder = tempfile::tempdir().unwrap();
        let local = Volume::open(folder.path()).unwrap().log;
        let orphan = record(record(Head::default(), "first").head(), "second");
        assert!(matches!(local.propose(&orphan), Err(StorageError::NotNext(2))));
        assert!(matches!(local.append(&orphan), Err(StorageError::NotNext(2))));
    }

    #[test]
    fn old_records_go_and_a_damaged_checkpoint_still_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (records, whole) = {
            let local = open(&folder);
            (grow(&local, 22), local.snapshot())
        };
        assert_eq!(folder.path().join("commits").read_dir().unwrap().count(), 8);
        damage(&folder, "checkpoints", 20);
        let local = open(&folder);
        assert_eq!(local.snapshot(), whole);
        assert_eq!((local.kept(), local.stored()), (17..=22, Vec::from_iter(15..=22)));
        assert!(matches!(local.contains(records[2].head()), Err(StorageError::NoRecord(4))));
    }

    #[test]
    fn the_chain_stops_before_a_damaged_record_and_goes_on_past_a_good_copy() {
        let folder = tempfile::tempdir().unwrap();
        let records = grow(&open(&folder), 3);
        damage(&folder, "commits", 2);
        let local = open(&folder);
        assert_eq!(local.head(), records[0].head());
        local.append(&records[1]).unwrap();
        assert_eq!(local.head(), records[2].head());
    }

    #[test]
    fn a_snapshot_is_adopted_only_from_the_same_history_and_the_records_follow() {
        let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let [ahead, empty, foreign] = folders.each_ref().map(open);
        let records = grow(&ahead, 9);
        foreign.append(&record(Head::default(), "other")).unwrap();
        assert!(matches!(foreign.adopt(ahead.snapshot()), Err(StorageError::OtherHistory)));

        empty.adopt(ahead.snapshot()).unwrap();
        assert!(matches!(
            empty.fill_gap(&record(records[7].head(), "other")),
            Err(StorageError::OtherHistory)
        ));
        for record in records[3..].iter().rev() {
            assert_eq!(empty.gap().unwrap(), Some(record.head()));
            empty.fill_gap(record).unwrap();
        }
        assert_eq!((empty.gap().unwrap(), empty.snapshot()), (None, ahead.snapshot()));
    }
}
