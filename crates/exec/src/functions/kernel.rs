//! Applies a [`Summary`] to groups and to frames.

use std::convert::identity;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, LargeBinaryArray, PrimitiveArray};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use dorsal_vector::{Index, Vector, canonical_nans, run_ranges};

use super::frame::Frame;
use super::inputs::{Inputs, whole};
use super::summary::{Native, Summary};
use super::tree::Tree;
use crate::groups::Groups;
use crate::pace;

/// Returns a value for each frame. It is fastest when frame starts and ends never move back.
pub(crate) type Slider = Box<dyn FnMut(&[Range<usize>]) -> Result<ArrayRef> + Send>;

/// Returns a state for each range of rows.
pub(crate) type RangeStates = Box<dyn Fn(&[Range<usize>]) -> Result<ArrayRef> + Send + Sync>;

/// The type of the single column that holds a kernel's serialised state.
pub(super) const STATE: DataType = DataType::LargeBinary;

/// The least average run length at which it pays to add a run's rows together.
const LONG_RUN: usize = 16;

pub(crate) trait Kernel: GroupsAccumulator {
    fn update(&mut self, arguments: &[Vector], groups: &Groups, counted: Option<BooleanBuffer>)
    -> Result<()>;

    /// Whether a group's state grows with its rows.
    fn grows(&self) -> bool;

    /// If the kernel holds groups, there must be two. Every frame then also counts the first group's rows before its own,
    /// and the second group's rows after them.
    fn slide(self: Box<Self>, arguments: &[Vector], counted: Option<BooleanBuffer>) -> Result<Slider>;

    /// Only for a kernel that does not grow.
    fn over_ranges(
        &self,
        arguments: &[Vector],
        counted: Option<BooleanBuffer>,
        rows: usize,
    ) -> Result<RangeStates>;
}

pub(super) type Factory = Arc<dyn Fn() -> Box<dyn Kernel> + Send + Sync>;

/// Makes a kernel factory for the summary `S`. `finish` computes a summary's value, which is then cast to `output`.
pub(super) fn kernel<const N: usize, S: Summary<N>, O: ArrowPrimitiveType>(
    output: &DataType,
    finish: impl Fn(&S) -> Result<Option<O::Native>> + Clone + Send + Sync + 'static,
) -> Factory {
    let output = output.clone();
    Arc::new(move || {
        let finish =
            Finish::<_, O> { one: finish.clone(), output: output.clone(), _type: Default::default() };
        Box::new(Summaries::<N, S, _, _> { groups: Vec::new(), heap_bytes: 0, finish })
    })
}

struct Finish<F, O> {
    one: F,
    output: DataType,
    _type: std::marker::PhantomData<fn() -> O>,
}

impl<F, O: ArrowPrimitiveType> Finish<F, O> {
    fn array(&self, values: Vec<Option<O::Native>>) -> Result<ArrayRef> {
        let values = PrimitiveArray::<O>::from_iter(values);
        let values: ArrayRef = match PrimitiveArray::<O>::is_compatible(&self.output) {
            true => Arc::new(values.with_data_type(self.output.clone())),
            false => cast(&values.with_data_type(whole::<O>()), &self.output)?,
        };
        Ok(canonical_nans(&values)?)
    }
}

struct Summaries<const N: usize, S, F, O> {
    groups: Vec<S>,
    heap_bytes: usize,
    finish: Finish<F, O>,
}

impl<const N: usize, S: Summary<N>, F, O> Summaries<N, S, F, O> {
    #[inline]
    fn change(&mut self, group: usize, change: impl FnOnce(&mut S)) {
        let summary = &mut self.groups[group];
        let before = summary.heap_bytes();
        change(summary);
        if S::GROWS && summary.heap_bytes() != before {
            self.heap_bytes = self.heap_bytes + summary.heap_bytes() - before;
        }
    }

    /// `group` gives the group of each row from its item in `rows`.
    fn add_rows<T: Copy>(&mut self, inputs: &Inputs<N, S::Input>, rows: &[T], group: impl Fn(T) -> usize) {
        let columns = inputs.columns.each_ref().map(|column| &column[..rows.len()]);
        let add = |row: usize| {
            self.change(group(rows[row]), |summary| summary.add(columns.map(|column| column[row])))
        };
        match &inputs.counted {
            Some(counted) => counted.set_indices().for_each(add),
            None => (0..rows.len()).for_each(add),
        }
    }

    fn add_run(&mut self, inputs: &Inputs<N, S::Input>, run: Range<usize>, group: usize) {
        let mut add = |rows: Range<usize>| {
            let columns: [&[Native<S::Input>]; N] =
                inputs.columns.each_ref().map(|column| &column[rows.clone()]);
            self.change(group, |summary| summary.add_all(columns, rows.len()));
        };
        match inputs.counted.as_ref().map(|counted| counted.slice(run.start, run.len())) {
            None => add(run),
            // The summary reads no values, so only the number of rows matters.
            Some(counted) if N == 0 => add(0..counted.count_set_bits()),
            Some(counted) => {
                counted.set_slices().for_each(|(start, end)| add(run.start + start..run.start + end))
            }
        }
    }

    fn take(&mut self, emit: EmitTo) -> Vec<S> {
        let taken = emit.take_needed(&mut self.groups);
        self.heap_bytes -= taken.iter().map(S::heap_bytes).sum::<usize>();
        taken
    }
}

/// Pauses before each summary that may be large, and otherwise only now and then.
fn pause_for<const N: usize, S: Summary<N>>(at: usize) -> Result<()> {
    if S::GROWS || at % 8192 == 8191 { pace::pause() } else { Ok(()) }
}

fn states<const N: usize, S: Summary<N>>(summaries: &[S]) -> Result<Vec<ArrayRef>> {
    let (mut bytes, mut ends) = (Vec::new(), vec![0]);
    for (at, summary) in summaries.iter().enumerate() {
        pause_for::<N, S>(at)?;
        bytes = postcard::to_extend(summary, bytes).map_err(|cause| internal_datafusion_err!("{cause}"))?;
        ends.push(bytes.len() as i64);
    }
    Ok(vec![Arc::new(LargeBinaryArray::new(OffsetBuffer::new(ends.into()), bytes.into(), None))])
}

fn range_states<const N: usize, S: Summary<N>>(
    arguments: &[Vector],
    counted: Option<BooleanBuffer>,
    rows: usize,
) -> Result<RangeStates> {
    let tree = Tree::<N, S>::new(Inputs::new(arguments, counted)?, rows)?;
    Ok(Box::new(move |ranges| {
        let summaries: Vec<_> = ranges.iter().map(|rows| tree.summarise(rows.clone())).collect();
        Ok(states(&summaries)?.remove(0))
    }))
}

impl<const N: usize, S: Summary<N>, F, O: ArrowPrimitiveType> GroupsAccumulator for Summaries<N, S, F, O>
where
    F: Fn(&S) -> Result<Option<O::Native>> + Send + 'static,
{
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.groups.resize_with(total, S::default);
        self.add_rows(&Inputs::of_arrays(values, filter)?, groups, identity);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        self.groups.resize_with(total, S::default);
        for (state, &group) in states[0].as_binary::<i64>().iter().zip(groups) {
            let other = postcard::from_bytes(state.unwrap_or_default());
            let other = other
                .map_err(|cause| internal_datafusion_err!("cannot read an aggregate's state: {cause}"))?;
            self.change(group, |summary| summary.merge(&other));
        }
        Ok(())
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let summaries = self.take(emit).into_iter().enumerate();
        let values =
            summaries.map(|(at, summary)| pause_for::<N, S>(at).and_then(|()| (self.finish.one)(&summary)));
        let values = values.collect::<Result<_>>()?;
        self.finish.array(values)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        states(&self.take(emit))
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let inputs = Inputs::of_arrays(values, filter)?;
        let mut summaries: Vec<_> = (0..values[0].len()).map(|_| S::default()).collect();
        summaries.iter_mut().enumerate().for_each(|(row, summary)| inputs.add_to(summary, row));
        states(&summaries)
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<S>() + self.heap_bytes
    }
}

impl<const N: usize, S: Summary<N>, F, O: ArrowPrimitiveType> Kernel for Summaries<N, S, F, O>
where
    F: Fn(&S) -> Result<Option<O::Native>> + Send + 'static,
{
    fn update(
        &mut self,
        arguments: &[Vector],
        groups: &Groups,
        counted: Option<BooleanBuffer>,
    ) -> Result<()> {
        let inputs = Inputs::new(arguments, counted)?;
        self.groups.resize_with(groups.total, S::default);
        match &groups.index {
            Index::Runs(ends) if ends.last().is_some_and(|&rows| ends.len() * LONG_RUN <= rows as usize) => {
                run_ranges(ends).zip(&groups.ids).for_each(|(run, &id)| self.add_run(&inputs, run, id))
            }
            Index::Codes(codes) => {
                let ids = &groups.ids[..];
                self.add_rows(&inputs, codes, |code| ids[code as usize])
            }
            _ => self.add_rows(&inputs, groups.by_row(), identity),
        }
        Ok(())
    }

    fn grows(&self) -> bool {
        S::GROWS
    }

    fn slide(self: Box<Self>, arguments: &[Vector], counted: Option<BooleanBuffer>) -> Result<Slider> {
        let (Self { finish, groups, .. }, mut frame) =
            (*self, Frame::<N, S>::new(Inputs::new(arguments, counted)?));
        Ok(Box::new(move |frames| {
            let value = |within: &S| {
                let [before, after] = &groups[..] else { return (finish.one)(within) };
                let mut all = S::default();
                [before, within, after].into_iter().for_each(|part| all.merge(part));
                (finish.one)(&all)
            };
            let mut values = Vec::with_capacity(frames.len());
            for (at, rows) in frames.iter().enumerate() {
                pause_for::<N, S>(at)?;
                values.push(frame.summarise(rows.clone(), value)?);
            }
            finish.array(values)
        }))
    }

    fn over_ranges(
        &self,
        arguments: &[Vector],
        counted: Option<BooleanBuffer>,
        rows: usize,
    ) -> Result<RangeStates> {
        range_states::<N, S>(arguments, counted, rows)
    }
}
