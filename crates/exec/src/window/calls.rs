//! Chooses how one window function is evaluated.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{
    AggregateFunction, NullTreatment, WindowFunction, WindowFunctionParams,
};
use datafusion::logical_expr::{EmitTo, Expr, ExprSchemable, WindowFunctionDefinition, lit};
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_planner::create_window_expr;
use dorsal_vector::{Chunk, Index, Vector, fixed_size};

use super::block::{Evaluator, Partitions};
use super::frames::{frames, is_whole};
use super::picks::{self, Count, Values};
use super::ranks::{self, Rank};
use crate::aggregate::{Call, Filtered};
use crate::formula::Formula;
use crate::functions::PROPERTIES;
use crate::functions::comparing::has_interval;
use crate::groups::Groups;
use crate::operator::Needed;
use crate::term::{Term, scope};

pub(super) struct WindowCall {
    pub over: WindowFunctionParams,
    pub way: Way,
    /// The columns that the call reads.
    pub needed: Needed,
}

pub(super) enum Way {
    Rank(Rank),
    Tile(Count),
    /// `lead` if `sign` is 1, and `lag` if it is -1.
    Shift {
        value: Formula,
        distance: Count,
        sign: isize,
        default: Option<Formula>,
    },
    /// A negative count starts from the frame's end.
    Nth(Formula, Count),
    /// The first argument from the row where the last argument is least (true) or greatest (false).
    Extreme(Filtered, bool),
    Aggregate(Call),
    /// A function that DataFusion evaluates on whole partitions, with the positions and schema of its input columns.
    Partitionwise(Arc<dyn WindowExpr>, Vec<usize>, SchemaRef),
}

impl Way {
    fn of(call: &WindowFunction, fields: &[FieldRef]) -> Result<Self> {
        let (name, expr) = (call.fun.name(), Expr::from(call.clone()));
        let ((columns, schema), params) = (scope(&expr, fields)?, &call.params);
        let (formula, count) = (|expr| Formula::new(expr, fields), |expr: &Expr| Count::new(expr, fields));
        let extreme = || {
            let inputs = Filtered::new(&params.args, params.filter.as_deref(), fields)?;
            Ok(Self::Extreme(inputs, name.ends_with("min")))
        };
        if let WindowFunctionDefinition::AggregateUDF(function) = &call.fun {
            if matches!(name, "arg_min" | "arg_max") {
                return extreme();
            }
            let WindowFunctionParams { args, distinct, filter, null_treatment, .. } = params.clone();
            let call =
                AggregateFunction::new_udf(function.clone(), args, distinct, filter, vec![], null_treatment);
            let (call, output) = (Call::new(&call, true, fields)?, expr.get_type(&schema)?);
            let stock_will_do = is_whole(params) && !output.is_nested() && !has_interval(&output);
            return match matches!(name, "min" | "max") && !call.function.is_own() && !stock_will_do {
                true => extreme(),
                false => Ok(Self::Aggregate(call)),
            };
        }
        Ok(match (name, &params.args[..]) {
            _ if let Some(rank) = Rank::named(name) => Self::Rank(rank),
            ("ntile", [tiles]) => Self::Tile(count(tiles)?),
            ("lag" | "lead", [value, rest @ ..]) => Self::Shift {
                value: formula(value)?,
                distance: count(rest.first().unwrap_or(&lit(1_i64)))?,
                sign: if name == "lag" { -1 } else { 1 },
                default: rest.get(1).map(formula).transpose()?,
            },
            ("first_value", [value]) => Self::Nth(formula(value)?, Count::Constant(1)),
            ("last_value", [value]) => Self::Nth(formula(value)?, Count::Constant(-1)),
            ("nth_value", [value, n]) => Self::Nth(formula(value)?, count(n)?),
            _ => {
                let stock = create_window_expr(&expr, &schema, &PROPERTIES, &Default::default())?;
                Self::Partitionwise(stock, columns, schema.inner().clone())
            }
        })
    }
}

impl WindowCall {
    pub fn new(term: &Term, fields: &[FieldRef]) -> Result<Self> {
        let Expr::WindowFunction(call) = &term.0 else {
            return internal_err!("{} is not a window function", term.0);
        };
        let needed = Needed::NONE.and(term.columns());
        Ok(Self { over: call.params.clone(), way: Way::of(call, fields)?, needed })
    }

    pub fn skips_nulls(&self) -> bool {
        self.over.null_treatment == Some(NullTreatment::IgnoreNulls)
    }

    /// Whether it computes a new text or list for each row's frame.
    pub fn may_grow(&self) -> bool {
        matches!(&self.way, Way::Aggregate(call) if !is_whole(&self.over) && fixed_size(call.function.output_type()).is_none())
    }

    pub fn start(&self, block: &Partitions) -> Result<Evaluator> {
        let skips_nulls = self.skips_nulls();
        let values = |value| block.column(value).map(|values| Values::new(values, skips_nulls));
        Ok(match &self.way {
            Way::Rank(rank) => rank.start(block)?,
            Way::Tile(tiles) => ranks::tiles(tiles.start(block)?, block.bounds.clone()),
            Way::Shift { value, distance, sign, default } => {
                let default = default.as_ref().map(|default| block.column(default)).transpose()?;
                picks::shift(values(value)?, distance.start(block)?, *sign, default, block.bounds.clone())
            }
            Way::Nth(value, n) => picks::nth(values(value)?, n.start(block)?, frames(&self.over, block)?),
            Way::Extreme(inputs, is_least) => {
                let (arguments, counted) = block.filtered(inputs)?;
                picks::extreme(&arguments, counted, *is_least, frames(&self.over, block)?)?
            }
            Way::Aggregate(call) => self.aggregate(call, block)?,
            Way::Partitionwise(call, columns, schema) => partitionwise(call.clone(), columns, schema, block)?,
        })
    }

    fn aggregate(&self, call: &Call, block: &Partitions) -> Result<Evaluator> {
        let (arguments, counted) = block.filtered(&call.inputs)?;
        if !is_whole(&self.over) {
            let (mut frames, mut slide) =
                (frames(&self.over, block)?, call.function.slide(&arguments, counted)?);
            return Ok(Box::new(move |rows| Ok(slide(&frames(rows)?)?.into())));
        }
        let (ends, mut tally) = (block.bounds.ends(), call.function.start()?);
        let groups = Groups::new(Index::Runs(ends.clone()), (0..ends.len()).collect(), ends.len());
        call.function.update(&mut tally, &arguments, &groups, counted)?;
        let values = Vector::new(tally.evaluate(EmitTo::All)?, Index::Runs(ends));
        Ok(Box::new(move |rows| Ok(values.slice(rows))))
    }
}

fn partitionwise(
    call: Arc<dyn WindowExpr>,
    columns: &[usize],
    schema: &SchemaRef,
    block: &Partitions,
) -> Result<Evaluator> {
    let read = |chunk: &Chunk| Ok(columns.iter().map(|&at| chunk.columns[at].clone()).collect());
    let (batch, mut partitions) = (block.gather(read)?.to_batch(schema)?, block.bounds.clone());
    let mut values = None::<ArrayRef>;
    Ok(Box::new(move |mut rows| {
        let mut parts = Vec::new();
        while !rows.is_empty() {
            let within = partitions.around(rows.start);
            let all = match values.take().filter(|_| rows.start > within.start) {
                Some(all) => all,
                None => call.evaluate(&batch.slice(within.start, within.len()))?,
            };
            let end = rows.end.min(within.end);
            parts.push(all.slice(rows.start - within.start, end - rows.start));
            (values, rows.start) = (Some(all), end);
        }
        Ok(arrow::compute::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?.into())
    }))
}
