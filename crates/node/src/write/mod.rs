//! Turns a job's rows into segments, and uploads them to the workers that are to hold them. It commits nothing.

mod buffer;
mod table_writer;
mod target;
mod writer;

pub(crate) use buffer::{WriteBuffer, row_text};
pub(crate) use table_writer::{SmallWrite, TableWriter};
pub(crate) use target::WriteTarget;
pub(crate) use writer::{SegmentWriter, SegmentWriters, count_rows};
