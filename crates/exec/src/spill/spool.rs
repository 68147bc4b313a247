//! A sequence of chunks that stays in memory while the job has room for it, and otherwise moves to a file.

use std::ops::Range;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use dorsal_vector::{Chunk, ipc};
use futures::{StreamExt, stream};

use super::Resources;
use super::file::TempFile;
use super::space::JobSpill;
use crate::{Chunks, pace};

pub struct Spool {
    blocks: Vec<Block>,
    memory: MemoryReservation,
    spill: Arc<JobSpill>,
    /// Once there is a file, all blocks are in it. So a spool that has spilled leaves the memory to other operators.
    file: Option<Arc<TempFile>>,
}

/// One chunk of a spool. Its memory is freed when its last clone is dropped.
#[derive(Clone, Debug)]
pub struct Block {
    pub rows: usize,
    /// Its size as flat arrays.
    pub bytes: usize,
    place: Place,
}

#[derive(Clone, Debug)]
enum Place {
    /// Until the block is taken out, the spool's own reservation covers the chunk.
    Memory {
        chunk: Chunk,
        reserved: Option<Arc<MemoryReservation>>,
    },
    File(Arc<TempFile>, Range<u64>),
}

/// The blocks that were taken out of a spool, which can be read any number of times.
#[derive(Clone, Debug, Default)]
pub struct Spooled(pub Vec<Block>);

impl Spool {
    pub fn new(resources: &Resources, purpose: &str) -> Self {
        let (memory, spill) = (resources.reserve_spillable(purpose), resources.spill.clone());
        Self { blocks: Vec::new(), memory, spill, file: None }
    }

    /// A spool for rows that are already known not to fit in memory.
    pub(crate) fn on_disk(resources: &Resources) -> Result<Self> {
        Ok(Self { file: Some(TempFile::new(&resources.spill)?), ..Self::new(resources, "spilled rows") })
    }

    /// Adds the chunk if that needs no disk, and otherwise gives it back.
    pub fn push_in_memory(&mut self, chunk: Chunk) -> Result<(), Chunk> {
        if self.file.is_some() || self.memory.try_grow(chunk.bytes()).is_err() {
            return Err(chunk);
        }
        let (rows, bytes) = (chunk.rows, chunk.flat_bytes());
        self.blocks.push(Block { rows, bytes, place: Place::Memory { chunk, reserved: None } });
        Ok(())
    }

    pub fn push(&mut self, chunk: Chunk) -> Result<()> {
        let Err(chunk) = self.push_in_memory(chunk) else { return Ok(()) };
        let file = match &self.file {
            Some(file) => file.clone(),
            None => self.move_to_file()?,
        };
        self.blocks.push(Block::write(&chunk, file)?);
        Ok(())
    }

    fn move_to_file(&mut self) -> Result<Arc<TempFile>> {
        let file = TempFile::new(&self.spill)?;
        for block in &mut self.blocks {
            pace::pause()?;
            *block = Block::write(&block.read()?, file.clone())?;
        }
        self.memory.free();
        Ok(self.file.insert(file).clone())
    }

    /// Takes out the blocks so far. Each gets its own part of the reservation, so that the memory is freed as the blocks
    /// are consumed.
    pub fn take(&mut self) -> Spooled {
        for block in &mut self.blocks {
            if let Place::Memory { chunk, reserved } = &mut block.place {
                *reserved = Some(Arc::new(self.memory.split(chunk.bytes())));
            }
        }
        Spooled(std::mem::take(&mut self.blocks))
    }
}

impl Block {
    fn write(chunk: &Chunk, file: Arc<TempFile>) -> Result<Self> {
        let batch = chunk.to_unnamed_batch()?;
        let (bytes, place) = (ipc::size(&batch)?, file.append(&ipc::encode(&batch.schema(), &[batch])?)?);
        Ok(Self { rows: chunk.rows, bytes, place: Place::File(file, place) })
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self.place, Place::Memory { .. })
    }

    pub fn read(&self) -> Result<Chunk> {
        Ok(match &self.place {
            Place::Memory { chunk, .. } => chunk.clone(),
            Place::File(file, place) => ipc::decode(file.read(place.clone())?)?.1.remove(0).into(),
        })
    }
}

impl Spooled {
    pub fn rows(&self) -> usize {
        self.0.iter().map(|block| block.rows).sum()
    }

    /// The rows' size as flat arrays.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|block| block.bytes).sum()
    }

    /// The chunks in order. The stream yields when the time slice ends.
    pub fn read(self) -> Chunks {
        let read = async |block: Block| {
            pace::checkpoint().await;
            block.read()
        };
        stream::iter(self.0).then(read).boxed()
    }
}
