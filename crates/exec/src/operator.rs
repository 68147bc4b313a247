//! What every operator implements, and what it gets when it runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::NullArray;
use arrow::datatypes::SchemaRef;
use dorsal_vector::{Chunk, Vector};

use crate::Chunks;
use crate::spill::Resources;

/// Supplies the input rows for one run of a pipeline.
pub trait Source: Send + Sync {
    /// The rows of `input` in one time group, or in all groups for `None`. Each input and group is read at most once.
    fn read(&self, input: usize, schema: &SchemaRef, time_group: Option<u32>) -> Chunks;

    /// False only if `input` is sure to have no rows.
    fn may_have_rows(&self, _input: usize) -> bool {
        true
    }

    /// The number of time groups. In the as-of join's direction, every time in a group comes strictly before every time
    /// in the next group.
    fn time_groups(&self) -> u32 {
        1
    }
}

#[derive(Clone)]
pub(crate) struct Run {
    pub source: Arc<dyn Source>,
    pub time_group: Option<u32>,
    pub resources: Resources,
}

impl Run {
    pub fn new(source: Arc<dyn Source>, resources: Resources) -> Self {
        Self { source, time_group: None, resources }
    }

    pub fn in_time_group(&self, time_group: u32) -> Self {
        Self { time_group: Some(time_group), ..self.clone() }
    }
}

pub(crate) trait Operator: Send + Sync {
    fn run(self: Arc<Self>, run: Run) -> Chunks;
}

/// The columns of an operator's output that later operators read.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Needed(Option<BTreeSet<usize>>);

impl Needed {
    pub const ALL: Self = Self(None);
    pub const NONE: Self = Self(Some(BTreeSet::new()));

    pub fn and(&self, more: impl IntoIterator<Item = usize>) -> Self {
        Self(self.0.as_ref().map(|some| some.iter().copied().chain(more).collect()))
    }

    /// The needed columns within `columns`, renumbered from the start of that range.
    pub fn among(&self, columns: std::ops::Range<usize>) -> Self {
        Self(self.0.as_ref().map(|some| some.range(columns.clone()).map(|at| at - columns.start).collect()))
    }

    pub fn has(&self, column: usize) -> bool {
        self.0.as_ref().is_none_or(|some| some.contains(&column))
    }

    /// Replaces each unneeded column with a constant NULL, which costs nothing to copy.
    pub fn keep(&self, mut chunk: Chunk) -> Chunk {
        for (_, column) in chunk.columns.iter_mut().enumerate().filter(|(at, _)| !self.has(*at)) {
            *column = Vector::constant(Arc::new(NullArray::new(1)), chunk.rows);
        }
        chunk
    }
}
