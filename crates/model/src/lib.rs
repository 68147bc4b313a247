//! The types that the operator and the workers share. They are separate from the resource definitions, so that a
//! worker's inner crates do not depend on Kubernetes.
//!
//! - Tables: `table`, `column`, `level` and `retention` define a table, and `table_options` fills in what SQL leaves out.
//!   `column_change` alters a table. `partition` maps rows to partitions and slots, using the values of `scalar`. `view`
//!   is a named query. `moment` names a table's earlier states, and `history` says for how long they are kept.
//! - Jobs: `load`, `source`, `export`, `backup`, `map_reduce` and `stream` describe the work, and `progress` describes its state.
//!   `window` and `window_grid` define a stream's windows, and `template` puts parameters into paths.
//! - Pools: the operator writes the `placement`, each worker answers with a `report`, and `ids` has the identifiers.
//! - Users: `limits` says how much of a pool one user may take.
//!
//! Invariant: partition keys, bucket hashes and Job fingerprints are stored on disk, so the same input must give the
//! same value in every release.

mod backup;
mod column;
mod column_change;
mod export;
mod history;
mod ids;
mod key;
mod level;
mod limits;
mod load;
mod map_reduce;
mod moment;
mod partition;
mod placement;
mod progress;
mod report;
mod retention;
mod scalar;
mod source;
mod stream;
mod table;
mod table_options;
mod template;
mod versions;
mod view;
mod window;
mod window_grid;

pub use backup::{BackupSource, BackupSummary, RestoreState, RestoreTable, TakeBackup};
pub use column::{Column, ColumnType, PLAIN_TYPES};
pub use column_change::ColumnChange;
pub use export::{Destination, Export, ExportFormat};
pub use history::HistoryLength;
pub use ids::{Checksum, Head, JobId, WorkerId};
pub use key::{Keep, Key, KeyViolations};
pub use level::{Level, LevelType, TimeUnit, proper_zone_name};
pub use limits::{Owner, UserLimits};
pub use load::{
    Compression, CsvOptions, EpochUnit, FileFormat, JsonOrient, Load, LoadCounts, MAX_LOAD_ID, ReadOptions,
};
pub use map_reduce::MapReduce;
pub use moment::Moment;
pub use partition::{PartitionKey, Partitioner};
pub use placement::{Duty, MAX_REPLICATION_FACTOR, Member, Placement, Site, Slot, TIMELINE_SLOT};
pub use progress::{Attempted, CANCELLED, JobResult, PYTHON_ERROR, Share, SubtaskCounts, Wait, Work};
pub use report::{HistorySize, Holdings, SlotReport, TableReport, ViewReport, WorkerReport, tls_fingerprint};
pub use retention::Retention;
pub use scalar::Scalar;
pub use source::{ClaimSource, ConfigMapSource, S3Source, Source, WorkloadIdentity};
pub use stream::{Emit, Stream, StreamMode, StreamProgress, StreamStart};
pub use table::{
    FormerColumns, InvalidTable, Table, TableDefinition, TableSpec, check_name, resource_name, sql_name,
    table_name,
};
pub use table_options::{TableOptions, TableSettings};
pub use template::{as_path_part, fill_parameters};
pub use versions::Versions;
pub use view::{View, ViewDefinition};
pub use window::Window;
pub use window_grid::WindowGrid;
