//! Joins.

mod as_of;
mod as_of_index;
mod band;
mod hash;
mod keys;
mod matcher;
mod null_aware;
mod pairs;
mod search;
mod totals;

use arrow::array::new_null_array;
use arrow::datatypes::Fields;
use dorsal_vector::Vector;

pub(crate) use self::as_of::AsOfJoin;
pub(crate) use self::hash::HashJoin;
pub use self::matcher::build_bytes;
pub(crate) use self::null_aware::NullAwareJoin;
pub(crate) use self::totals::Totalling;
pub use self::totals::builds_no_pairs;

/// NULL columns, which pad the missing side of unmatched rows.
fn nulls(fields: &Fields, rows: usize) -> Vec<Vector> {
    fields.iter().map(|field| Vector::constant(new_null_array(field.data_type(), 1), rows)).collect()
}
