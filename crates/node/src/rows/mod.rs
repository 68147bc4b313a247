//! Finds single rows in segments, by their ids, their keys or their traces. It reads the segments on this worker, from any replica.

mod by_id;
mod by_key;
mod by_trace;

use std::sync::Arc;

use dorsal_runtime::JobThreads;

use crate::subtask::SegmentReader;

/// It reads on the job's threads, and may be called from anywhere.
#[derive(Clone)]
pub(crate) struct RowFinder {
    pub segments: SegmentReader,
    pub threads: Arc<JobThreads>,
}
