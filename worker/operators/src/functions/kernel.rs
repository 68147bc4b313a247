//! Applies a [`Summary`] to groups and to frames.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeBinaryArray, PrimitiveArray};
use arrow::buffer::{BooleanBuffer, OffsetBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use dorsal_vector::{Index, Vector, run_ranges};

use super::summary::{Native, Summary};
use crate::aggregate::Groups;
use crate::formula::truth;

/// Gives a value for each frame. It is quickest when neither end of the frames moves back.
pub(crate) type Slider = Box<dyn FnMut(&[Range<usize>]) -> Result<ArrayRef> + Send>;

/// Its state is one column of this type.
pub(super) const STATE: DataType = DataType::LargeBinary;

pub(crate) trait Kernel: GroupsAccumulator {
    fn update(&mut self, arguments: &[Vector], groups: &Groups, counted: Option<BooleanBuffer>)
    -> Result<()>;

    fn slide(self: Box<Self>, arguments: &[Vector], counted: Option<BooleanBuffer>) -> Result<Slider>;
}

pub(super) type Factory = Arc<dyn Fn() -> Box<dyn Kernel> + Send + Sync>;

/// `finish` gives a summary's value, which is then cast to `output`.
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

/// As a stand-in for another type, a decimal has no fraction.
fn whole<T: ArrowPrimitiveType>() -> DataType {
    match T::DATA_TYPE {
        DataType::Decimal128(digits, _) => DataType::Decimal128(digits, 0),
        other => other,
    }
}

struct Finish<F, O> {
    one: F,
    output: DataType,
    _type: std::marker::PhantomData<fn() -> O>,
}

impl<F, O: ArrowPrimitiveType> Finish<F, O> {
    fn array(&self, values: Vec<Option<O::Native>>) -> Result<ArrayRef> {
        let values = PrimitiveArray::<O>::from_iter(values);
        match PrimitiveArray::<O>::is_compatible(&self.output) {
            true => Ok(Arc::new(values.with_data_type(self.output.clone()))),
            false => Ok(cast(&values.with_data_type(whole::<O>()), &self.output)?),
        }
    }
}

struct Summaries<const N: usize, S, F, O> {
    groups: Vec<S>,
    heap_bytes: usize,
    finish: Finish<F, O>,
}

/// The first `N` arguments, and the rows that count and have no NULL in any.
struct Inputs<const N: usize, T: ArrowPrimitiveType> {
    columns: [ScalarBuffer<T::Native>; N],
    counted: Option<BooleanBuffer>,
}

impl<const N: usize, T: ArrowPrimitiveType> Inputs<N, T> {
    fn new(arguments: &[Vector], counted: Option<BooleanBuffer>) -> Result<Self> {
        let mut columns = std::array::from_fn(|_| Vec::new().into());
        for (column, argument) in columns.iter_mut().zip(arguments) {
            let mut values = argument.flat()?;
            if !PrimitiveArray::<T>::is_compatible(values.data_type()) {
                values = cast(&values, &whole::<T>())?;
            }
            *column = values.as_primitive::<T>().values().clone();
        }
        let counted =
            arguments.iter().filter_map(Vector::validity).chain(counted).reduce(|all, one| &all & &one);
        Ok(Self { columns, counted })
    }

    fn add_to(&self, summary: &mut impl Summary<N, Input = T>, row: usize) {
        if self.counted.as_ref().is_none_or(|counted| counted.value(row)) {
            summary.add(self.columns.each_ref().map(|column| column[row]));
        }
    }
}

impl<const N: usize, S: Summary<N>, F, O> Summaries<N, S, F, O> {
    #[inline]
    fn change(&mut self, group: usize, change: impl FnOnce(&mut S)) {
        let summary = &mut self.groups[group];
        let before = summary.heap_bytes();
        change(summary);
        if S::GROWS && summary.heap_bytes() != before {
            self.heap_bytes += summary.heap_bytes() - before;
        }
    }

    fn add_rows(&mut self, inputs: &Inputs<N, S::Input>, groups: &[usize]) {
        let columns = inputs.columns.each_ref().map(|column| &column[..groups.len()]);
        let add =
            |row: usize| self.change(groups[row], |summary| summary.add(columns.map(|column| column[row])));
        match &inputs.counted {
            Some(counted) => counted.set_indices().for_each(add),
            None => (0..groups.len()).for_each(add),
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
            // With no values to read, any rows will do.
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

fn states<const N: usize>(summaries: &[impl Summary<N>]) -> Result<Vec<ArrayRef>> {
    let (mut bytes, mut ends) = (Vec::new(), vec![0]);
    for summary in summaries {
        bytes = postcard::to_extend(summary, bytes).map_err(|cause| internal_datafusion_err!("{cause}"))?;
        ends.push(bytes.len() as i64);
    }
    Ok(vec![Arc::new(LargeBinaryArray::new(OffsetBuffer::new(ends.into()), bytes.into(), None))])
}

fn flat_inputs<const N: usize, T: ArrowPrimitiveType>(
    values: &[ArrayRef],
    filter: Option<&BooleanArray>,
) -> Result<Inputs<N, T>> {
    let counted = filter.map(|filter| truth(&Vector::new(Arc::new(filter.clone()), Index::Flat)));
    Inputs::new(&values.iter().cloned().map(Vector::from).collect::<Vec<_>>(), counted)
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
        self.add_rows(&flat_inputs(values, filter)?, groups);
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
        let values = self.take(emit).iter().map(&self.finish.one).collect::<Result<_>>()?;
        self.finish.array(values)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        states(&self.take(emit))
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let inputs = flat_inputs(values, filter)?;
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
            Index::Runs(ends) => {
                run_ranges(ends).zip(&groups.ids).for_each(|(run, &id)| self.add_run(&inputs, run, id))
            }
            _ => self.add_rows(&inputs, groups.by_row()),
        }
        Ok(())
    }

    fn slide(self: Box<Self>, arguments: &[Vector], counted: Option<BooleanBuffer>) -> Result<Slider> {
        let inputs = Inputs::new(arguments, counted)?;
        let (finish, mut frame) =
            (self.finish, Frame { inputs, front: Vec::new(), back: S::default(), held: 0..0 });
        Ok(Box::new(move |frames| {
            let mut values = Vec::with_capacity(frames.len());
            for rows in frames {
                values.push(frame.summarise(rows.clone(), &finish.one)?);
            }
            finish.array(values)
        }))
    }
}

/// A queue made of two stacks, so that each row is merged a few times however long the frame is.
struct Frame<const N: usize, S: Summary<N>> {
    inputs: Inputs<N, S::Input>,
    /// Summaries of the last one, two, three and so on of the rows before `held`.
    front: Vec<S>,
    back: S,
    /// The rows that `back` summarises.
    held: Range<usize>,
}

impl<const N: usize, S: Summary<N>> Frame<N, S> {
    fn summarise<T>(&mut self, rows: Range<usize>, finish: impl Fn(&S) -> T) -> T {
        let (earliest, has_moved) = (self.held.start - self.front.len(), rows.start != self.held.start);
        // A stack of summaries that grow would take the square of the frame in memory.
        if rows.start < earliest
            || rows.start >= self.held.end
            || rows.end < self.held.end
            || (S::GROWS && has_moved)
        {
            self.front.clear();
            (self.back, self.held) = (S::default(), rows.start..rows.start);
        } else if rows.start > self.held.start {
            self.front.clear();
            for row in (rows.start..self.held.end).rev() {
                let mut summary = S::default();
                self.inputs.add_to(&mut summary, row);
                self.front.last().inspect(|later| summary.merge(later));
                self.front.push(summary);
            }
            (self.back, self.held.start) = (S::default(), self.held.end);
        }
        (self.held.end..rows.end).for_each(|row| self.inputs.add_to(&mut self.back, row));
        self.held.end = rows.end;
        let Some(front) = (self.held.start - rows.start).checked_sub(1) else { return finish(&self.back) };
        let mut both = S::default();
        both.merge(&self.front[front]);
        both.merge(&self.back);
        finish(&both)
    }
}
