//! `twavg(value, time)`: the mean in which each value counts for as long as it was in force.

use arrow::array::{ArrayRef, AsArray, ListArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use dorsal_vector::canonical_nans;
use itertools::Itertools;

/// It keeps every point, because the rows of two subtasks may interleave in time.
#[derive(Debug, Default)]
pub(super) struct TimeWeighted(Vec<(i64, f64)>);

impl TimeWeighted {
    /// Values with one time count as their mean. The last time has no length, unless it is the only one.
    fn mean(&mut self) -> Option<f64> {
        self.0.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let levels = self.0.chunk_by(|a, b| a.0 == b.0);
        let mut levels =
            levels.map(|tied| (tied[0].0, tied.iter().map(|point| point.1).sum::<f64>() / tied.len() as f64));
        match self.0.last()?.0.abs_diff(self.0[0].0) {
            0 => levels.next().map(|(_, value)| value),
            span => {
                let areas =
                    levels.tuple_windows().map(|((from, value), (to, _))| value * to.abs_diff(from) as f64);
                Some(areas.sum::<f64>() / span as f64)
            }
        }
    }
}

impl Accumulator for TimeWeighted {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let times = cast(&columns[1], &DataType::Int64)?;
        let points = times.as_primitive::<Int64Type>().iter().zip(columns[0].as_primitive::<Float64Type>());
        self.0.extend(points.filter_map(|(time, value)| time.zip(value)));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let [values, times] = [0, 1].map(|at| states[at].as_list::<i32>().iter().flatten());
        values.zip(times).try_for_each(|(values, times)| self.update_batch(&[values, times]))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = ListArray::from_iter_primitive::<Float64Type, _, _>([Some(
            self.0.iter().map(|point| Some(point.1)),
        )]);
        let times = ListArray::from_iter_primitive::<Int64Type, _, _>([Some(
            self.0.iter().map(|point| Some(point.0)),
        )]);
        Ok([values, times].map(|list| ScalarValue::List(list.into())).into())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&canonical_nans(&ScalarValue::Float64(self.mean()).to_array()?)?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.0.capacity() * size_of::<(i64, f64)>()
    }
}
