//! A worker's storage: segments and the commit log on disk, and decoded columns in memory.
//!
//! - `volume` opens the data folder, which holds the worker's id, its `files` (segments and results) and its log.
//! - `local_log` is the worker's copy of the commit log, stored by `log_files`. `record`, `change`,
//!   `definition_change`, `history_change` and `stream_change` define what a record holds.
//! - `catalog` is the state that results from replaying the log: views, tables with their `partitions` and `loads`, each
//!   `stream` and what is known of its `output`, subscribers' `leases`, Jobs' outcomes, and the `footprints` that keep
//!   scripts serialisable. It also has the tables' history, and the `timeline` of the records.
//!   An `outcome` is how a Job ended, and an `image` is what a backup keeps of a catalog.
//! - `layout` splits rows into partitions. `segment` encodes and decodes them, using `order`, `statistics` and
//!   `scalars`. `cache` holds the decoded columns.
//! - `rows` and `row_set` name single rows, and `key_index` finds those with equal keys.
//! - `sealed` adds checksums and format versions, and `disk` makes crash-safe writes on a `filesystem`.
//!
//! Invariant: everything on disk is checksummed and versioned, and after a crash each file is complete or absent.
//!
//! Calls block, and the caller decides which thread makes them. `docs/formats.md` describes the files.

mod cache;
mod catalog;
mod change;
mod definition_change;
mod disk;
mod error;
mod file_id;
mod files;
mod filesystem;
mod footprints;
mod history_change;
mod image;
mod key_index;
mod layout;
mod leases;
mod loads;
mod local_log;
mod log_files;
mod merge_policy;
mod order;
mod outcome;
mod output;
mod partitions;
mod record;
mod row_set;
mod rows;
mod scalars;
mod sealed;
mod segment;
mod statistics;
mod stream;
mod stream_change;
mod timeline;
mod volume;

pub use cache::{CacheCounts, ColumnCache, column_bytes};
pub use catalog::{ArchivePlan, Catalog, Erasure, Kept, NamedSnapshot, Removals, Removed, StoredTable};
pub use change::{DeletedRows, KeyChange, TableChange, TableDelta};
pub use definition_change::{DefinitionChange, Restoration, StoredView};
pub use error::{Result, StorageError};
pub use file_id::{FileId, FileKind};
pub use files::{Files, Room, StoredFile};
pub use filesystem::{FileSystem, Space};
pub use footprints::{Dependencies, Footprints, Reads, SerialOrder, TableNames};
pub use history_change::{Archive, HistoryChange, Resumption};
pub use image::Image;
pub use key_index::KeyIndex;
pub use layout::{BadRow, Layout};
pub use leases::{Lease, Leases};
pub use loads::LoadTrace;
pub use local_log::{LocalLog, LogRetention};
pub use merge_policy::{MergePolicy, SegmentSize, write_delay};
pub use outcome::{Ended, Ending, Outcome};
pub use output::{ExpiredRows, TraceStats, Writer, trace_fields};
pub use partitions::{Partition, Partitions};
pub use record::{Commit, Record, SealedRecord, Sharer};
pub use row_set::RowSet;
pub use rows::{Hidden, Positions, REMOVAL_COLUMN, ROW_ID_COLUMN, RowIds};
pub use scalars::scalar_at;
pub use segment::{
    BATCH_ROWS, DecodedColumn, Draft, Encoder, MAX_SEGMENT_ROWS, Position, Segment, decode_column,
    decode_rows, position_in_file,
};
pub use statistics::ColumnStats;
pub use stream::{QueuedChange, StoredStream};
pub use stream_change::{
    Configuration, EventClock, Restart, StreamBatch, StreamChange, StreamDefinition, StreamSettings,
    StreamStep,
};
pub use timeline::{CommitSummary, Mark, Page, Point, StoredPage, Timeline};
pub use volume::Volume;

#[cfg(test)]
mod fixtures;
