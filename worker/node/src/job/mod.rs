//! Coordinating a job: one transaction, from its snapshot to its commit.

mod background;
mod buffer;
mod call;
mod compaction;
mod conflicts;
mod delete;
mod deletion;
mod dispatch;
mod interactive;
mod load;
mod preview;
mod registry;
mod relay;
mod removals;
mod report;
mod results;
mod retention;
mod rewrite;
mod routing;
mod staging;
mod transaction;
mod writer;

pub use background::{BackgroundJob, JobOrder};
pub(crate) use compaction::{Merge, compact};
pub(crate) use deletion::delete_job;
pub(crate) use interactive::{Interactive, define_tables};
pub(crate) use load::{FileTask, read_file};
pub(crate) use registry::{Coordinated, Origin, Registry};
pub(crate) use removals::Removals;
pub use results::Rows;
pub(crate) use results::read_result;
pub(crate) use retention::delete_before;
pub(crate) use staging::{Staged, Unwanted, discard_unwanted};
