//! Divides rows into ranges of their sort order.
//!
//! The rows before the first bound are partition 0, those that tie with it are partition 1, and so on. So a value that many
//! rows share gets an odd partition of its own, which needs no sorting and can be split anywhere.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{ArrayRef, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::{Field, FieldRef, Schema};
use datafusion::common::float_semantics::normalize_floats;
use datafusion::error::Result;
use dorsal_vector::{Chunk, Vector, ordinals};
use foldhash::quality::FixedState;
use futures::{StreamExt, TryStreamExt};

use crate::formula::Formulas;
use crate::sort::{SortKeys, sort};
use crate::spill::Resources;
use crate::{Chunks, Operation, Order, Step};

/// Takes one row out of each `every` rows. `place` says which, from the number of rows taken so far.
fn one_in(chunks: Chunks, every: usize, place: impl Fn(usize) -> usize + Send + 'static) -> Chunks {
    let (mut taken, mut start) = (0, 0);
    let pick = move |chunk: Result<Chunk>| {
        let (chunk, mut rows) = (chunk?, Vec::new());
        while let row = taken * every + place(taken) - start
            && row < chunk.rows
        {
            rows.push(row as u32);
            taken += 1;
        }
        start += chunk.rows;
        Ok(chunk.take(&rows.into())?)
    };
    chunks.map(pick).boxed()
}

/// The rows are scattered, so that a pattern in the input cannot mislead, but are the same on every run.
pub(crate) fn sample(chunks: Chunks, every: usize) -> Chunks {
    one_in(chunks, every, move |taken| FixedState::default().hash_one(taken) as usize % every)
}

/// A step that gives the keys of `orders` for one in `every` of the rows of `step`, which must handle each row by itself.
pub fn sampling(step: &Step, orders: &[Order], every: usize) -> Result<Step> {
    fn thinned(step: &Step, every: usize) -> Step {
        let (operation, inputs) = match step.operation {
            Operation::Read(_) => (Operation::Sample(every), vec![step.clone()]),
            _ => (step.operation.clone(), step.inputs.iter().map(|input| thinned(input, every)).collect()),
        };
        Step::new(operation, inputs, &step.schema)
    }
    let keys: Vec<_> = orders.iter().map(|order| order.term.clone()).collect();
    let formulas = Formulas::new(&keys, step.schema.fields())?;
    let fields: Vec<_> = formulas.iter().map(|key| Field::new("", key.data_type.clone(), true)).collect();
    Ok(Step::new(Operation::Project(keys), [thinned(step, every)], &Arc::new(Schema::new(fields))))
}

/// Sorts a sample of the keys of `orders`, and takes a bound for each `every` of them.
pub async fn bounds(
    keys: Chunks,
    orders: &[Order],
    every: usize,
    resources: Resources,
) -> Result<Vec<Chunk>> {
    let sorted = sort(
        keys,
        SortKeys::of_last_columns(orders.iter().map(Order::options).collect::<Arc<_>>()),
        resources,
    );
    let mut bounds: Vec<_> = one_in(sorted, every, move |_| every - 1).try_collect().await?;
    bounds.retain(|chunk| chunk.rows > 0);
    Ok(bounds)
}

pub(super) struct Bounds {
    keys: SortKeys,
    /// For each key, its value in each bound.
    values: Vec<ArrayRef>,
}

/// The bounds that tie with a row in the keys compared so far.
type Ties = (u32, u32);

impl Bounds {
    pub fn new(orders: &[Order], fields: &[FieldRef], bounds: &[Chunk]) -> Result<Self> {
        let values = Chunk::concat(bounds)?.columns.into_iter().map(|key| Ok(normalize_floats(&key.flat()?)));
        Ok(Self { keys: SortKeys::of_terms(orders, fields)?, values: values.collect::<Result<_>>()? })
    }

    pub fn partitions(&self, chunk: &Chunk) -> Result<Vec<u32>> {
        let keys = self.keys.add_to(chunk.clone())?.keys.columns;
        let mut ties = keys[0].index().spread(by_first_key(&keys[0], &self.values[0], self.keys.options[0])?);
        for (key, bounds, &options) in itertools::izip!(&keys, &self.values, &*self.keys.options).skip(1) {
            if ties.iter().any(|(first, end)| first < end) {
                narrow(&mut ties, &key.flat()?, bounds, options)?;
            }
        }
        Ok(ties.into_iter().map(|(first, end)| first * 2 + u32::from(first < end)).collect())
    }
}

/// The ties of each of the key's stored values.
fn by_first_key(key: &Vector, bounds: &ArrayRef, options: SortOptions) -> Result<Vec<Ties>> {
    let plain = |values: &ArrayRef| ordinals(values).filter(|_| values.null_count() == 0);
    let Some((values, plain_bounds)) = plain(key.values()).zip(plain(bounds)) else {
        let mut ties = vec![(0, bounds.len() as u32); key.values().len()];
        return narrow(&mut ties, key.values(), bounds, options).map(|()| ties);
    };
    let flip = if options.descending { !0 } else { 0 };
    let bounds: Vec<_> = plain_bounds.iter().map(|bound| bound ^ flip).collect();
    let ties = values.iter().map(|value| value ^ flip).map(|value| {
        let first = bounds.partition_point(|&bound| bound < value);
        let end = match bounds.get(first) == Some(&value) {
            true => bounds.partition_point(|&bound| bound <= value),
            false => first,
        };
        (first as u32, end as u32)
    });
    Ok(ties.collect())
}

fn narrow(ties: &mut [Ties], values: &ArrayRef, bounds: &ArrayRef, options: SortOptions) -> Result<()> {
    let compare = make_comparator(bounds, &normalize_floats(values), options)?;
    let positions: Vec<_> = (0..bounds.len()).collect();
    for (row, (first, end)) in ties.iter_mut().enumerate().filter(|(_, (first, end))| first < end) {
        *first +=
            positions[*first as usize..*end as usize].partition_point(|&at| compare(at, row).is_lt()) as u32;
        let rest = &positions[*first as usize..*end as usize];
        *end = match rest.first().is_some_and(|&at| compare(at, row).is_eq()) {
            true => *first + rest.partition_point(|&at| compare(at, row).is_eq()) as u32,
            false => *first,
        };
    }
    Ok(())
}
