//! A mapReduce's code, and what it prints.

use std::sync::Arc;

use dorsal_sql::Parameters;
use serde::{Deserialize, Serialize};

/// All that a process is told before its first call.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Program {
    pub python: String,
    pub parameters: Parameters,
    /// The names of the source's columns.
    pub columns: Vec<String>,
    pub iterates: bool,
    /// What `map` gets in this round, as only the runner can read it.
    pub value: Option<Arc<str>>,
}

/// Appends to `kept`, and drops all but its last 8 KiB.
pub(crate) fn keep_printed(kept: &mut String, more: &str) {
    const MOST_BYTES: usize = 8192;
    kept.push_str(more);
    kept.drain(..kept.ceil_char_boundary(kept.len().saturating_sub(MOST_BYTES)));
}
