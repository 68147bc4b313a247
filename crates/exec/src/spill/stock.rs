//! Gives DataFusion's operators their spill files from the job's spill space.

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::error::Result;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use dorsal_error::Failure;
use futures::{Stream, stream};

use super::file::TempFile;
use super::space::JobSpill;
use crate::pace;

const READ_BYTES: u64 = 128 << 10;

impl JobSpill {
    pub fn disk_manager(self: &Arc<Self>) -> Result<Arc<DiskManager>> {
        DiskManager::builder().with_temp_file_factory(Arc::new(Factory(self.clone()))).build().map(Arc::new)
    }
}

struct Factory(Arc<JobSpill>);

impl TempFileFactory for Factory {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(StockFile(TempFile::new(&self.0)?)))
    }
}

struct StockFile(Arc<TempFile>);

impl SpillFile for StockFile {
    fn size(&self) -> Option<u64> {
        Some(self.0.length())
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let (file, mut start) = (self.0.clone(), 0);
        Ok(Box::pin(stream::iter(std::iter::from_fn(move || {
            let place = start..file.length().min(start + READ_BYTES);
            start = place.end;
            (!place.is_empty()).then(|| Ok(file.read(place)?))
        }))))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Self(self.0.clone())))
    }
}

impl io::Write for StockFile {
    /// DataFusion writes a whole spill file in one poll, so each write pauses.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        pace::pause().map_err(|error| io::Error::other(Failure::from(error)))?;
        self.0.append(bytes).map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for StockFile {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
