//! A temporary file that counts against its job's spill space.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use dorsal_error::{Failure, FailureKind, Result};

use super::space::JobSpill;

/// The file has no name, so the kernel frees its space when it is dropped or the process dies.
#[derive(Debug)]
pub(super) struct TempFile {
    file: File,
    length: AtomicU64,
    job: Arc<JobSpill>,
}

impl TempFile {
    pub fn new(job: &Arc<JobSpill>) -> Result<Arc<Self>> {
        let file = tempfile::tempfile_in(&job.space.folder).map_err(failure)?;
        Ok(Arc::new(Self { file, length: 0.into(), job: job.clone() }))
    }

    pub fn length(&self) -> u64 {
        self.length.load(Relaxed)
    }

    /// Returns where in the file the bytes are.
    pub fn append(&self, bytes: &[u8]) -> Result<Range<u64>> {
        let length = bytes.len() as u64;
        self.job.claim(length)?;
        let start = self.length.fetch_add(length, Relaxed);
        self.file.write_all_at(bytes, start).map_err(failure)?;
        Ok(start..start + length)
    }

    pub fn read(&self, place: Range<u64>) -> Result<Bytes> {
        let mut bytes = vec![0; (place.end - place.start) as usize];
        self.file.read_exact_at(&mut bytes, place.start).map_err(failure)?;
        Ok(bytes.into())
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        self.job.release(self.length());
    }
}

fn failure(cause: io::Error) -> Failure {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => FailureKind::OutOfSpillSpace,
        _ => FailureKind::Unavailable,
    }
    .because(format!("cannot spill to the worker's volume: {cause}"))
}
