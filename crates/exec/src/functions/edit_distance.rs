//! `levenshtein`. Its time is the product of the texts' lengths, so unlike DataFusion's it pauses as it goes.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::error::Result;

use super::Internal;
use crate::pace;

const STEPS_BETWEEN_PAUSES: usize = 1 << 16;

pub const EDIT_DISTANCE: Internal = Internal::new("edit_distance", |arguments| match arguments {
    [a, b] => Some(distances(a, b)),
    _ => None,
});

fn distances(a: &ArrayRef, b: &ArrayRef) -> Result<ArrayRef> {
    let (a, b) = (cast(a, &DataType::LargeUtf8)?, cast(b, &DataType::LargeUtf8)?);
    // `costs[i]` is the distance from the first `i` characters of `b` to the part of `a` that has been read.
    let (mut costs, mut steps) = (Vec::new(), 0);
    let mut distance = |(a, b): (&str, &str)| {
        costs.clear();
        costs.extend(0..=b.chars().count() as i32);
        for letter in a.chars() {
            let mut diagonal = costs[0];
            costs[0] += 1;
            for (at, other) in b.chars().enumerate() {
                let least = (diagonal + i32::from(letter != other)).min(costs[at].min(costs[at + 1]) + 1);
                diagonal = std::mem::replace(&mut costs[at + 1], least);
            }
            steps += costs.len();
            if steps > STEPS_BETWEEN_PAUSES {
                steps = 0;
                pace::pause()?;
            }
        }
        Ok(costs[costs.len() - 1])
    };
    let pairs = a.as_string::<i64>().iter().zip(b.as_string::<i64>());
    let distances = pairs.map(|(a, b)| a.zip(b).map(&mut distance).transpose());
    Ok(Arc::new(distances.collect::<Result<Int32Array>>()?))
}
