//! `mode` and `entropy`, which count the rows of each value of any plain type.

use std::cmp::Ordering;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::common::ScalarValue;
use datafusion::common::float_semantics::normalize_floats;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use foldhash::HashMap;
use itertools::Itertools;

#[derive(Debug)]
pub(super) struct Frequencies {
    counts: HashMap<ScalarValue, u64>,
    /// What the values hold outside the map.
    heap_bytes: usize,
    input: DataType,
    is_mode: bool,
}

impl Frequencies {
    pub fn start(input: &DataType, is_mode: bool) -> Box<dyn Accumulator> {
        Box::new(Self { counts: HashMap::default(), heap_bytes: 0, input: input.clone(), is_mode })
    }

    fn add(&mut self, values: &ArrayRef, count: impl Fn(usize) -> u64) -> Result<()> {
        let values = normalize_floats(values);
        for row in 0..values.len() {
            let value = ScalarValue::try_from_array(&values, row)?;
            if !value.is_null() {
                *self.counts.entry(value).or_insert_with_key(|value| {
                    self.heap_bytes += value.size() - size_of::<ScalarValue>();
                    0
                }) += count(row);
            }
        }
        Ok(())
    }

    /// The least value wins a tie, so the result does not depend on the order of the rows.
    fn mode(&self) -> Result<ScalarValue> {
        let best = self
            .counts
            .iter()
            .min_by(|a, b| b.1.cmp(a.1).then_with(|| a.0.partial_cmp(b.0).unwrap_or(Ordering::Equal)));
        best.map_or_else(|| ScalarValue::try_new_null(&self.input), |(value, _)| Ok(value.clone()))
    }

    fn entropy(&self) -> f64 {
        let rows = self.counts.values().sum::<u64>() as f64;
        let counts = self.counts.values().sorted_unstable().map(|&count| count as f64);
        counts.fold(0.0, |bits, count| bits + count / rows * (rows / count).log2())
    }
}

impl Accumulator for Frequencies {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], |_| 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let [values, counts] = [0, 1].map(|at| states[at].as_list::<i32>().iter().flatten());
        values.zip(counts).try_for_each(|(values, counts)| {
            self.add(&values, |row| counts.as_primitive::<UInt64Type>().value(row))
        })
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let (values, counts): (Vec<_>, Vec<_>) =
            self.counts.iter().map(|(value, &count)| (value.clone(), count.into())).unzip();
        let lists = [(values, &self.input), (counts, &DataType::UInt64)];
        Ok(lists.map(|(items, of)| ScalarValue::List(ScalarValue::new_list_nullable(&items, of))).into())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if self.is_mode { self.mode() } else { Ok(self.entropy().into()) }
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.counts.capacity() * size_of::<(ScalarValue, u64)>() + self.heap_bytes
    }
}
