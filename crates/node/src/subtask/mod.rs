//! Runs subtasks on this worker's replicas or on the rows of earlier stages, for a coordinator on any worker.
//!
//! A subtask names its exact segments, so a replica that is behind can refuse it but cannot answer with other rows.
//! Its output is handed over only when it is complete, so a retry repeats nothing. Outputs go back in the order
//! asked, and new subtasks start only while the coordinator keeps reading.

mod fragment;
mod group;
mod runner;
mod scan;

pub(crate) use fragment::Fragment;
pub(crate) use group::{
    QueuedSubtask, SHARE_RECHECK, StageDetails, SubtaskGroup, SubtaskInput, Subtasks, Tools,
};
pub(crate) use runner::{RunSubtasks, SubtaskReply, SubtaskRunner};
pub(crate) use scan::{Input, REMOVAL, SegmentReader, TRACE_COLUMNS};
