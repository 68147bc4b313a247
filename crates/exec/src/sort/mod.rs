//! Sorts rows. The sort is stable.
//!
//! `piles` sorts rows in memory, at almost no cost where the segments already have them in order. Rows that do not fit
//! go to disk as sorted `runs`, which are then merged. `top` keeps only the first rows.

mod keys;
mod permutation;
mod piles;
mod radix;
mod runs;
mod sorter;
mod top;

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::error::Result;

pub(crate) use self::keys::SortKeys;
pub(crate) use self::piles::sorted;
pub(crate) use self::sorter::sort;
pub(crate) use self::top::Top;
use crate::operator::{Operator, Run};
use crate::{Chunks, Order, Pipeline};

pub(crate) struct Sort {
    input: Pipeline,
    keys: SortKeys,
}

impl Sort {
    pub fn new(input: Pipeline, orders: &[Order], fields: &[FieldRef]) -> Result<Self> {
        Ok(Self { input, keys: SortKeys::of_terms(orders, fields)? })
    }
}

impl Operator for Sort {
    fn run(self: Arc<Self>, run: Run) -> Chunks {
        sort(self.input.start(&run), self.keys.clone(), run.resources)
    }
}
