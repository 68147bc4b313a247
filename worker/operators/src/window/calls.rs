//! Evaluates one window function. The common ones have a way of their own, and the rest are DataFusion's.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{
    AggregateFunction, NullTreatment, WindowFunction, WindowFunctionParams,
};
use datafusion::logical_expr::{EmitTo, Expr, WindowFunctionDefinition};
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_planner::create_window_expr;
use dorsal_vector::{Index, Vector};

use super::block::Partitions;
use super::frames::{frames, is_whole};
use crate::aggregate::{Call, Groups};
use crate::formula::{Formula, PROPERTIES, truth};
use crate::term::scope;

/// Gives the values of the rows asked for, which must follow on from those of the last call.
pub(super) type Evaluator = Box<dyn FnMut(Range<usize>) -> Result<Vector> + Send>;

pub(super) struct WindowCall {
    over: WindowFunctionParams,
    way: Way,
}

enum Way {
    RowNumber,
    Rank,
    /// `lead`, or `lag` if the distance is negative.
    Shift(Formula, isize),
    /// `last_value`, or `first_value` if false.
    Edge(Formula, bool),
    Aggregate(Call),
    /// With the positions and schema of the columns that it reads.
    Stock(Arc<dyn WindowExpr>, Vec<usize>, SchemaRef),
}

impl WindowCall {
    pub fn new(call: &WindowFunction, fields: &[FieldRef]) -> Result<Self> {
        let way = match Self::own_way(call, fields)? {
            Some(way) => way,
            None => {
                let expr = Expr::from(call.clone());
                let (columns, schema) = scope(&expr, fields)?;
                let stock = create_window_expr(&expr, &schema, &PROPERTIES, &Default::default())?;
                Way::Stock(stock, columns, schema.inner().clone())
            }
        };
        Ok(Self { over: call.params.clone(), way })
    }

    fn own_way(WindowFunction { fun, params }: &WindowFunction, fields: &[FieldRef]) -> Result<Option<Way>> {
        let function = match fun {
            WindowFunctionDefinition::WindowUDF(function) => function,
            WindowFunctionDefinition::AggregateUDF(function) => {
                let WindowFunctionParams { args, distinct, filter, null_treatment, .. } = params.clone();
                let call = AggregateFunction::new_udf(
                    function.clone(),
                    args,
                    distinct,
                    filter,
                    vec![],
                    null_treatment,
                );
                let call = Call::new(&call, true, fields)?;
                return Ok((is_whole(params) || call.function.is_own()).then_some(Way::Aggregate(call)));
            }
        };
        let keeps_nulls = params.null_treatment != Some(NullTreatment::IgnoreNulls);
        let shift = |value, distance: i64| {
            let value = Formula::new(value, fields)?;
            let sign = if function.name() == "lag" { -1 } else { 1 };
            let distance = distance.clamp(-1 << 40, 1 << 40) as isize * sign;
            Ok((keeps_nulls && value.data_type != DataType::Null).then_some(Way::Shift(value, distance)))
        };
        match (function.name(), &params.args[..]) {
            ("row_number", _) => Ok(Some(Way::RowNumber)),
            ("rank", _) => Ok(Some(Way::Rank)),
            ("lag" | "lead", [value]) => shift(value, 1),
            ("lag" | "lead", [value, Expr::Literal(ScalarValue::Int64(Some(distance)), _)]) => {
                shift(value, *distance)
            }
            (name @ ("first_value" | "last_value"), [value]) => {
                Ok(Some(Way::Edge(Formula::new(value, fields)?, name == "last_value")))
            }
            _ => Ok(None),
        }
    }

    pub fn start(&self, block: &Partitions) -> Result<Evaluator> {
        let mut partitions = block.bounds.clone();
        let whole = |value: &Formula| block.gather(|chunk| Ok(vec![value.evaluate(chunk)?]));
        Ok(match &self.way {
            Way::RowNumber => numbers(move |row| row - partitions.around(row).start),
            Way::Rank => {
                let mut peers = block.peers()?;
                numbers(move |row| peers.around(row).start - partitions.around(row).start)
            }
            &Way::Shift(ref value, distance) => {
                let values = whole(value)?.columns.remove(0);
                Box::new(move |rows| {
                    let source = |row: usize, within: Range<usize>| {
                        row.checked_add_signed(distance).filter(|source| within.contains(source))
                    };
                    let within = partitions.around(rows.start);
                    if let (Some(first), Some(last)) =
                        (source(rows.start, within.clone()), source(rows.end - 1, within.clone()))
                        && rows.end <= within.end
                    {
                        return Ok(values.slice(first..last + 1));
                    }
                    pick(&values, rows.map(|row| source(row, partitions.around(row))).collect())
                })
            }
            Way::Edge(value, is_last) => self.edge(whole(value)?.columns.remove(0), *is_last, block)?,
            Way::Aggregate(call) => self.aggregate(call, block)?,
            Way::Stock(call, columns, schema) => {
                let read = |chunk: &dorsal_vector::Chunk| {
                    Ok(columns.iter().map(|&at| chunk.columns[at].clone()).collect())
                };
                let (call, batch) = (call.clone(), block.gather(read)?.to_batch(schema)?);
                let mut values = None::<ArrayRef>;
                Box::new(move |mut rows| {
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
                })
            }
        })
    }

    fn edge(&self, values: Vector, is_last: bool, block: &Partitions) -> Result<Evaluator> {
        let valid =
            values.validity().filter(|_| self.over.null_treatment == Some(NullTreatment::IgnoreNulls));
        let candidates: Option<Vec<_>> = valid.map(|valid| valid.set_indices().collect());
        let mut frames = frames(&self.over, block)?;
        Ok(Box::new(move |rows| {
            let edge = |mut frame: Range<usize>| {
                let Some(candidates) = &candidates else {
                    return if is_last { frame.last() } else { frame.next() };
                };
                let before = |row| candidates.partition_point(|&candidate| candidate < row);
                let at = if is_last { before(frame.end).checked_sub(1)? } else { before(frame.start) };
                candidates.get(at).copied().filter(|row| frame.contains(row))
            };
            pick(&values, frames(rows)?.into_iter().map(edge).collect())
        }))
    }

    fn aggregate(&self, call: &Call, block: &Partitions) -> Result<Evaluator> {
        // Whether each row counts rides along as a last column.
        let inputs = block.gather(|chunk| {
            let (mut columns, counted) = call.inputs(chunk)?;
            let counted = counted.unwrap_or_else(|| BooleanBuffer::new_set(chunk.rows));
            columns.push(Vector::new(Arc::new(BooleanArray::new(counted, None)), Index::Flat));
            Ok(columns)
        })?;
        let (counted, arguments) = inputs.columns.split_last().expect("one was added");
        let counted = Some(truth(counted)).filter(|counted| counted.count_set_bits() < block.rows);
        if !is_whole(&self.over) {
            let (mut frames, mut slide) =
                (frames(&self.over, block)?, call.function.slide(arguments, counted)?);
            return Ok(Box::new(move |rows| Ok(slide(&frames(rows)?)?.into())));
        }
        let (ends, mut tally) = (block.bounds.ends(), call.function.start()?);
        let groups = Groups::new(Index::Runs(ends.clone()), (0..ends.len()).collect(), ends.len());
        call.function.update(&mut tally, arguments, &groups, counted)?;
        let values = Vector::new(tally.evaluate(EmitTo::All)?, Index::Runs(ends));
        Ok(Box::new(move |rows| Ok(values.slice(rows))))
    }
}

/// Counts from one what `before` counts from zero.
fn numbers(mut before: impl FnMut(usize) -> usize + Send + 'static) -> Evaluator {
    Box::new(move |rows| {
        let numbers = Int64Array::from_iter_values(rows.map(|row| before(row) as i64 + 1));
        Ok(Vector::new(Arc::new(numbers), Index::Flat))
    })
}

/// The value at each position, or NULL for none.
fn pick(values: &Vector, positions: Vec<Option<usize>>) -> Result<Vector> {
    let positions: UInt32Array = positions.into_iter().map(|row| row.map(|row| row as u32)).collect();
    let picked = values.take(&UInt32Array::new(positions.values().clone(), None))?;
    let Some(nulls) = arrow::array::Array::nulls(&positions) else { return Ok(picked) };
    let in_place = UInt32Array::new((0..nulls.len() as u32).collect(), Some(nulls.clone()));
    Ok(take(&picked.flat()?, &in_place, None)?.into())
}
