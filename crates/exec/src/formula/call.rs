//! A part of a formula that DataFusion evaluates.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use dorsal_vector::{Chunk, Joint, Vector, fixed_size};

use super::shortcut::Shortcut;
use super::{Node, buckets, guards};
use crate::Term;
use crate::functions::{PROPERTIES, growth};
use crate::term::scope;

const LARGE_LITERAL: usize = 512;

pub(super) struct Call {
    expr: Arc<dyn PhysicalExpr>,
    shortcut: Option<Box<Shortcut>>,
    /// A column for each argument.
    schema: SchemaRef,
    arguments: Vec<Node>,
    is_volatile: bool,
    /// Whether it puts its one argument into [time buckets](buckets).
    is_bucket: bool,
    /// For each argument, how many copies of it the expression may build.
    copies: Vec<usize>,
    /// Whether the result's values differ in size, as texts and lists do.
    may_grow: bool,
    /// The size of the large literals, which a function may copy for every row.
    literal_bytes: usize,
}

impl Call {
    /// Evaluates all of `expr` in one call, whose arguments are the columns that `expr` reads.
    pub fn whole(expr: &Expr, input: &[FieldRef]) -> Result<Self> {
        let (columns, schema) = scope(expr, input)?;
        Self::new(expr, &schema, columns.into_iter().map(Node::Column).collect())
    }

    /// Evaluates only the outermost operation of `expr`. Literals stay inline, because many functions require a
    /// constant argument.
    pub fn outermost(expr: &Expr, input: &[FieldRef], node: impl Fn(&Expr) -> Result<Node>) -> Result<Self> {
        let (schema, mut fields, mut arguments) = (scope(expr, input)?.1, Vec::new(), Vec::new());
        let outermost = expr.clone().map_children(|child| {
            if matches!(child, Expr::Literal(..)) {
                return Ok(Transformed::no(child));
            }
            let argument = Term::column("", arguments.len()).0;
            fields.push(
                Field::clone(&child.to_field(&schema)?.1).with_name(argument.to_string()).with_nullable(true),
            );
            arguments.push(node(&child)?);
            Ok(Transformed::yes(argument))
        })?;
        let call = Self::new(&outermost.data, &Schema::new(fields).try_into()?, arguments)?;
        Ok(Self { shortcut: Shortcut::of(&outermost.data, &call.data_type()?).map(Box::new), ..call })
    }

    fn new(expr: &Expr, schema: &DFSchema, arguments: Vec<Node>) -> Result<Self> {
        let physical = create_physical_expr(expr, schema, &PROPERTIES, &Default::default())?;
        let (mut literal_bytes, mut copies) = (0, vec![0; arguments.len()]);
        expr.apply(|part| {
            literal_bytes +=
                part.as_literal().map(ScalarValue::size).filter(|&size| size > LARGE_LITERAL).unwrap_or(0);
            if let Expr::ScalarFunction(_) | Expr::BinaryExpr(BinaryExpr { op: Operator::StringConcat, .. }) =
                part
            {
                part.apply_children(|operand| {
                    let at = operand.try_as_col().and_then(|column| schema.maybe_index_of_column(column));
                    at.into_iter().for_each(|at| copies[at] += 1);
                    Ok(TreeNodeRecursion::Continue)
                })?;
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Self {
            may_grow: fixed_size(&physical.data_type(schema.inner())?).is_none(),
            copies,
            literal_bytes,
            expr: physical,
            shortcut: None,
            schema: schema.inner().clone(),
            arguments,
            is_volatile: expr.is_volatile(),
            is_bucket: matches!(buckets::time_of(expr, schema), Some(Expr::Column(_))),
        })
    }

    pub fn with_guards(self) -> Result<Self> {
        Ok(Self { expr: guards::honoured(self.expr)?, ..self })
    }

    pub fn data_type(&self) -> Result<DataType> {
        self.expr.data_type(&self.schema)
    }

    pub fn evaluate(&self, chunk: &Chunk) -> Result<Vector> {
        if self.is_volatile {
            return self.evaluate_by_row(chunk);
        }
        let arguments = self.arguments(chunk)?;
        let bucket =
            |times: ArrayRef| Ok(self.apply(Joint::flat(&[times.clone().into()], times.len())?)?.flat()?);
        if self.is_bucket
            && let Some(runs) = buckets::as_runs(&arguments[0], bucket)?
        {
            return Ok(runs);
        }
        self.apply(Joint::of(&arguments, chunk.rows)?)
    }

    /// See [`Formula::rises_with`](super::Formula::rises_with).
    pub fn rises_with(&self) -> Option<usize> {
        self.arguments.first().filter(|_| self.is_bucket)?.rises_with()
    }

    pub fn evaluate_by_row(&self, chunk: &Chunk) -> Result<Vector> {
        self.apply(Joint::flat(&self.arguments(chunk)?, chunk.rows)?)
    }

    /// Fails if a result that held a copy of every argument would be too large.
    fn arguments(&self, chunk: &Chunk) -> Result<Vec<Vector>> {
        let (mut arguments, mut bytes) = (Vec::new(), self.literal_bytes * chunk.rows);
        growth::admit(bytes, "an expression")?;
        for (argument, &copies) in self.arguments.iter().zip(&self.copies) {
            let values = argument.evaluate(chunk)?;
            if copies > usize::from(!self.may_grow) && fixed_size(values.data_type()).is_none() {
                bytes += values.flat_bytes() * copies;
                growth::admit(bytes, "an expression")?;
            }
            arguments.push(values);
        }
        Ok(arguments)
    }

    fn apply(&self, Joint { index, values, combinations }: Joint) -> Result<Vector> {
        if let Some(result) = self.shortcut.as_ref().and_then(|shortcut| shortcut.apply(&values)) {
            return Ok(Vector::new(result, index));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(combinations));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), values, &options)?;
        let result = Vector::new(self.expr.evaluate(&batch)?.into_array_of_size(combinations)?, index);
        if self.may_grow {
            // A large value that many rows share is small now, but the next operation may flatten it.
            growth::admit(result.flat_bytes(), "an expression")?;
        }
        Ok(result)
    }
}
