//! Job resources, on their coordinator.
//!
//! A Job may have several attempts, on different workers. It ends with exactly one entry in the commit log, a commit or
//! an abort, and that entry is its outcome whichever attempt reports it. So an old attempt that wakes up changes nothing.

mod adoption;
mod attempt;
mod export;
mod job_deletion;
mod map_reduce;
mod order;
mod preview;
mod results;
mod rounds;
mod stream;
mod work;

pub(crate) use adoption::{Adoption, earlier_job};
pub use attempt::JobAttempt;
pub(crate) use attempt::JobRunner;
pub(crate) use export::ExportRunner;
pub use job_deletion::JobDeletion;
pub(crate) use job_deletion::JobDeletions;
pub use order::JobOrder;
pub(crate) use results::ResultReader;
pub(crate) use stream::{StreamMetrics, StreamRunner};
pub(crate) use work::WorkRunner;
