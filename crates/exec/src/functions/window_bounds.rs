//! The bounds of a stream's windows in a zone whose clock changes, which `date_bin` cannot give.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, TimestampNanosecondArray};
use arrow::datatypes::{Int64Type, TimestampNanosecondType};
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use dorsal_model::WindowGrid;

use super::Internal;

/// `(time, shift, slide, offset, zone)` gives [`WindowGrid::bound`]. The last three must be constants.
pub const WINDOW_BOUND: Internal = Internal::new("window_bound", window_bound);

fn window_bound(arguments: &[ArrayRef]) -> Option<Result<ArrayRef>> {
    let [times, shifts, slide, offset, zone] = arguments else { return None };
    let (given, shifts) =
        (times.as_primitive_opt::<TimestampNanosecondType>()?, shifts.as_primitive_opt::<Int64Type>()?);
    let constant = |values: &ArrayRef| values.as_primitive_opt::<Int64Type>()?.values().first().copied();
    let (Some(slide), Some(offset)) = (constant(slide), constant(offset)) else {
        return Some(Ok(times.clone()));
    };
    let grid = match WindowGrid::new(slide, slide, offset, Some(zone.as_string_opt::<i32>()?.value(0))) {
        Ok(grid) => grid,
        Err(cause) => return Some(Err(exec_datafusion_err!("{cause}"))),
    };
    // Neighbouring rows are nearly always in one window, and a zone is slow to consult.
    let mut last = (0..0, 0, 0);
    let bounds = given.iter().zip(shifts.values()).map(|(time, &shift)| {
        let time = time?;
        if !last.0.contains(&time) || last.1 != shift {
            last = (grid.bound(time, 0)..grid.bound(time, slide), shift, grid.bound(time, shift));
        }
        Some(last.2)
    });
    Some(Ok(Arc::new(bounds.collect::<TimestampNanosecondArray>().with_timezone_opt(given.timezone()))))
}
