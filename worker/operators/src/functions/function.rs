//! One call of an aggregate, ready to run.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, UInt64Type};
use datafusion::common::{DFSchema, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Expr, ExprSchemable, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::{AggregateFunctionExpr, LoweredAggregateBuilder};
use dorsal_vector::{Index, Joint, Vector, ordinals, run_ranges};

use super::catalogue;
use super::kernel::{Factory, Kernel, STATE, Slider};
use super::prepared::{OneGroup, Prepared};
use crate::aggregate::Groups;
use crate::formula::PROPERTIES;

#[derive(Clone)]
pub struct Function {
    way: Way,
    pub(super) name: String,
    pub(super) output: FieldRef,
    /// With those of its `ORDER BY` at the end.
    pub(super) argument_types: Vec<DataType>,
}

#[derive(Clone)]
enum Way {
    Own(Factory),
    /// With whether it has a `GROUP BY`. DataFusion has other code for one that has not.
    Stock(Arc<AggregateFunctionExpr>, bool),
}

/// A function's state in every group.
pub(crate) enum Tally {
    Own(Box<dyn Kernel>),
    Stock(Box<dyn GroupsAccumulator>),
}

impl Function {
    pub fn new(call: &AggregateFunction, is_grouped: bool, input: &DFSchema) -> Result<Self> {
        let arguments = call.params.args.iter().chain(call.params.order_by.iter().map(|sort| &sort.expr));
        let argument_types =
            arguments.map(|argument| argument.get_type(input)).collect::<Result<Vec<_>>>()?;
        let expr = Expr::AggregateFunction(call.clone());
        let output = expr.to_field(input)?.1;
        let way = match catalogue::find(
            call,
            argument_types.first().unwrap_or(&DataType::Null),
            output.data_type(),
        )? {
            Some(factory) => Way::Own(factory),
            None => {
                // The filter is applied by whoever feeds it, and may hold what only a whole plan can lower.
                let mut call = call.clone();
                call.params.filter = None;
                let (expr, context) = (Expr::AggregateFunction(call), Default::default());
                let stock =
                    LoweredAggregateBuilder::new(&expr, input, input.as_arrow(), &PROPERTIES, &context);
                Way::Stock(stock.build()?.aggregate, is_grouped)
            }
        };
        Ok(Self { way, name: call.func.name().into(), output, argument_types })
    }

    /// Whether it is Dorsal's, and not DataFusion's.
    pub fn is_own(&self) -> bool {
        matches!(self.way, Way::Own(_))
    }

    /// Whether it needs its rows sorted for it, which a subtask does not do.
    pub fn needs_order(&self) -> bool {
        matches!(&self.way, Way::Stock(stock, _) if !stock.order_bys().is_empty() && self.edge().is_none())
    }

    pub fn state_fields(&self) -> Result<Vec<FieldRef>> {
        match &self.way {
            Way::Own(_) => Ok(vec![Arc::new(Field::new("state", STATE, true))]),
            Way::Stock(stock, _) => stock.state_fields(),
        }
    }

    /// For DataFusion to run on the call's arguments.
    pub fn over_rows(self) -> Arc<AggregateUDF> {
        Arc::new(Prepared::new(self, false).into())
    }

    /// For DataFusion to run on the columns of subtasks' states.
    pub fn over_states(self) -> Arc<AggregateUDF> {
        Arc::new(Prepared::new(self, true).into())
    }

    pub(crate) fn start(&self) -> Result<Tally> {
        Ok(match &self.way {
            Way::Own(factory) => Tally::Own(factory()),
            Way::Stock(stock, true) if stock.groups_accumulator_supported() => {
                Tally::Stock(stock.create_groups_accumulator()?)
            }
            Way::Stock(stock, _) => {
                let stock = stock.clone();
                Tally::Stock(Box::new(GroupsAccumulatorAdapter::new(move || stock.create_accumulator())))
            }
        })
    }

    pub(super) fn start_one(&self) -> Result<Box<dyn Accumulator>> {
        match &self.way {
            Way::Own(factory) => OneGroup::start(factory),
            Way::Stock(stock, _) => stock.create_accumulator(),
        }
    }

    pub(crate) fn slide(&self, arguments: &[Vector], counted: Option<BooleanBuffer>) -> Result<Slider> {
        match &self.way {
            Way::Own(factory) => factory().slide(arguments, counted),
            Way::Stock(..) => internal_err!("{} has no frames of Dorsal's", self.name),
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

    /// For `last_value` true, and for `first_value` false.
    fn edge(&self) -> Option<bool> {
        ["first_value", "last_value"].iter().position(|name| *name == self.name).map(|at| at == 1)
    }

    /// Fewer rows that give the same result, with their groups, if the encoding shows some.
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
