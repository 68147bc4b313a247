//! One call of an aggregate, ready to run.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, UInt64Type};
use datafusion::common::{DFSchema, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Accumulator, Expr, ExprSchemable, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::{AggregateFunctionExpr, LoweredAggregateBuilder};
use dorsal_vector::{Index, Joint, Vector, ordinals, run_ranges};
use itertools::Itertools;

use super::buffered::Buffering;
use super::kernel::{Factory, Kernel, RangeStates, STATE, Slider};
use super::one_group::OneGroup;
use super::refill::{self, Reuse};
use super::{PROPERTIES, moving_percentile, registry};
use crate::groups::Groups;

#[derive(Clone)]
pub struct Function {
    way: Way,
    pub(super) name: String,
    pub(super) output: FieldRef,
    /// The call's arguments, followed by the sort terms that can affect its result.
    pub inputs: Vec<Expr>,
    pub(super) input_types: Vec<DataType>,
    /// Replaces DataFusion's implementation in a sliding frame.
    for_frames: Option<Factory>,
    /// The fraction, if the function is a percentile of all the floats in its frame.
    percentile: Option<f64>,
}

#[derive(Clone)]
enum Way {
    Own(Factory),
    /// DataFusion's implementation, and whether there is a `GROUP BY`. DataFusion has separate code for each case.
    Stock(Arc<AggregateFunctionExpr>, bool),
    Buffered(Arc<Buffering>),
}

/// A function's state in every group.
pub(crate) enum Tally {
    Own(Box<dyn Kernel>),
    Stock(Box<dyn GroupsAccumulator>),
}

impl Function {
    pub fn new(call: &AggregateFunction, is_grouped: bool, input: &DFSchema) -> Result<Self> {
        // The caller applies the filter, which may contain expressions that can be lowered only within a whole plan.
        let mut call = call.clone();
        call.params.filter = None;
        let types =
            |exprs: &[Expr]| exprs.iter().map(|expr| expr.get_type(input)).collect::<Result<Vec<_>>>();
        let (output, mut inputs) =
            (Expr::AggregateFunction(call.clone()).to_field(input)?.1, call.params.args.clone());
        let argument_types = types(&inputs)?;
        let first_type = argument_types.first().unwrap_or(&DataType::Null);
        let way = if let Some(factory) = registry::find(&call, first_type, output.data_type())? {
            Way::Own(factory)
        } else if Buffering::is_needed(&call, &argument_types) {
            inputs.extend(call.params.order_by.iter().map(|sort| sort.expr.clone()));
            Way::Buffered(Arc::new(Buffering::new(&call, types(&inputs)?, input)?))
        } else {
            let terms = call.params.order_by.into_iter().unique_by(|sort| sort.expr.clone());
            call.params.order_by = terms.collect();
            let (expr, context) = (Expr::AggregateFunction(call.clone()), Default::default());
            let stock = LoweredAggregateBuilder::new(&expr, input, input.as_arrow(), &PROPERTIES, &context);
            let stock = stock.build()?.aggregate;
            // DataFusion drops the sort terms of an order-insensitive function, such as `max`.
            inputs.extend(
                call.params.order_by.iter().take(stock.order_bys().len()).map(|sort| sort.expr.clone()),
            );
            Way::Stock(stock, is_grouped)
        };
        let (name, for_frames) = (call.func.name().into(), registry::bitwise(&call, output.data_type()));
        let percentile = registry::percentile_of_floats(&call, first_type).filter(|_| !call.params.distinct);
        Ok(Self { way, name, output, input_types: types(&inputs)?, inputs, for_frames, percentile })
    }

    pub(crate) fn output_type(&self) -> &DataType {
        self.output.data_type()
    }

    /// Whether Dorsal implements the function, rather than DataFusion.
    pub(crate) fn is_own(&self) -> bool {
        !matches!(self.way, Way::Stock(..))
    }

    /// Whether the coordinator must run the function through [`Self::over_rows`]. If DataFusion plans `last_value`
    /// itself and finds the input sorted, it panics on a batch that a `FILTER` has emptied.
    pub fn needs_preparing(&self) -> bool {
        self.is_own() || self.edge().is_some()
    }

    /// Whether the function needs all of a group's rows in order, which a subtask cannot provide.
    pub fn needs_order(&self) -> bool {
        match &self.way {
            Way::Own(_) => false,
            Way::Stock(stock, _) => !stock.order_bys().is_empty() && self.edge().is_none(),
            Way::Buffered(buffering) => buffering.sorts(),
        }
    }

    pub fn state_fields(&self) -> Result<Vec<FieldRef>> {
        match &self.way {
            Way::Own(_) => Ok(vec![Arc::new(Field::new("state", STATE, true))]),
            Way::Stock(stock, _) => stock.state_fields(),
            Way::Buffered(buffering) => Ok(buffering.state_fields()),
        }
    }

    pub(crate) fn start(&self) -> Result<Tally> {
        Ok(match &self.way {
            Way::Own(factory) => Tally::Own(factory()),
            Way::Stock(stock, true) if stock.groups_accumulator_supported() => {
                Tally::Stock(stock.create_groups_accumulator()?)
            }
            _ => {
                let function = self.clone();
                Tally::Stock(Box::new(GroupsAccumulatorAdapter::new(move || function.start_one())))
            }
        })
    }

    pub(super) fn start_one(&self) -> Result<Box<dyn Accumulator>> {
        match &self.way {
            Way::Own(factory) => OneGroup::start(factory),
            Way::Stock(stock, _) => stock.create_accumulator(),
            Way::Buffered(buffering) => Ok(buffering.clone().start()),
        }
    }

    /// A kernel for sliding frames, if the function has one.
    pub(crate) fn frame_kernel(&self) -> Option<Box<dyn Kernel>> {
        match (&self.way, &self.for_frames) {
            (Way::Own(factory), _) | (_, Some(factory)) => Some(factory()),
            _ => None,
        }
    }

    pub(crate) fn sums_up_ranges(&self) -> bool {
        matches!(&self.way, Way::Own(factory) if !factory().grows())
    }

    pub(crate) fn over_ranges(
        &self,
        arguments: &[Vector],
        counted: Option<BooleanBuffer>,
        rows: usize,
    ) -> Result<RangeStates> {
        match &self.way {
            Way::Own(factory) => factory().over_ranges(arguments, counted, rows),
            _ => internal_err!("{} has no summary", self.name),
        }
    }

    pub(crate) fn slide(&self, arguments: &[Vector], counted: Option<BooleanBuffer>) -> Result<Slider> {
        match &self.way {
            _ if let Some(fraction) = self.percentile => {
                moving_percentile::slider(fraction, self.output_type().clone(), arguments, counted)
            }
            _ if let Some(kernel) = self.frame_kernel() => kernel.slide(arguments, counted),
            // These accumulators retract a row exactly, because floats never reach this branch.
            Way::Stock(stock, _) if self.name == "count" || (self.name == "avg" && !stock.is_distinct()) => {
                let stock = stock.clone();
                refill::slider(
                    move || stock.create_sliding_accumulator(),
                    Reuse::Retracting,
                    arguments,
                    counted,
                )
            }
            _ => {
                let function = self.clone();
                let only_keeps = matches!(&self.way, Way::Stock(stock, _) if self.name == "array_agg" && !stock.is_distinct());
                refill::slider(
                    move || function.start_one(),
                    if only_keeps { Reuse::Never } else { Reuse::Growing },
                    arguments,
                    counted,
                )
            }
        }
    }

    pub(crate) fn update(
        &self,
        tally: &mut Tally,
        arguments: &[Vector],
        groups: &Groups,
        counted: Option<BooleanBuffer>,
    ) -> Result<()> {
        if let Tally::Own(kernel) = tally {
            return kernel.update(arguments, groups, counted);
        }
        if counted.is_none()
            && let Some((values, ids)) = self.rows_that_matter(arguments, groups)?
        {
            return tally.update_batch(&values, &ids, None, groups.total);
        }
        let values = arguments.iter().map(Vector::flat).collect::<Result<Vec<_>, _>>()?;
        let filter = counted.map(|counted| BooleanArray::new(counted, None));
        tally.update_batch(&values, groups.by_row(), filter.as_ref(), groups.total)
    }

    /// `Some(true)` for `last_value`, `Some(false)` for `first_value`, and `None` for other functions.
    fn edge(&self) -> Option<bool> {
        ["first_value", "last_value"].iter().position(|name| *name == self.name).map(|at| at == 1)
    }

    /// Uses the encoding to pick fewer rows that give the same result, and returns them with their group ids. `None` if
    /// there is no such shortcut.
    fn rows_that_matter(
        &self,
        arguments: &[Vector],
        groups: &Groups,
    ) -> Result<Option<(Vec<ArrayRef>, Vec<usize>)>> {
        let Way::Stock(stock, _) = &self.way else { return Ok(None) };
        let ignores_repeats =
            stock.is_distinct() || ["min", "max", "approx_distinct"].contains(&stock.fun().name());
        if ignores_repeats
            && groups.index != Index::Flat
            && arguments.iter().all(|one| *one.index() != Index::Flat)
        {
            let all: Vec<_> = arguments.iter().cloned().chain([groups.to_vector()]).collect();
            let mut values = Joint::of(&all, all[0].rows())?.used()?.0;
            let ids = values.pop().expect("the groups come last");
            return Ok(Some((
                values,
                ids.as_primitive::<UInt64Type>().values().iter().map(|&id| id as usize).collect(),
            )));
        }
        let (Some(is_last), [order], [_, key], Index::Runs(ends)) =
            (self.edge(), stock.order_bys(), arguments, &groups.index)
        else {
            return Ok(None);
        };
        let key = key.flat()?;
        let Some(key) = ordinals(&key).filter(|_| key.null_count() == 0 && !stock.ignore_nulls()) else {
            return Ok(None);
        };
        let rank = |&row: &usize| if order.options.descending { !key[row] } else { key[row] };
        let edges = run_ranges(ends)
            .filter_map(|run| if is_last { run.max_by_key(rank) } else { run.min_by_key(rank) });
        let edges = UInt32Array::from_iter_values(edges.map(|row| row as u32));
        let values =
            arguments.iter().map(|argument| argument.take(&edges)?.flat()).collect::<Result<_, _>>()?;
        Ok(Some((values, groups.ids.clone())))
    }
}

impl Deref for Tally {
    type Target = dyn GroupsAccumulator;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Own(kernel) => &**kernel,
            Self::Stock(stock) => &**stock,
        }
    }
}

impl DerefMut for Tally {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Own(kernel) => &mut **kernel,
            Self::Stock(stock) => &mut **stock,
        }
    }
}
