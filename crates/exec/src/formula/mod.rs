//! Evaluates an expression once per run or dictionary code of its input, where the encoding allows.

mod buckets;
mod call;
mod first_known;
mod guards;
mod logic;
mod opaque;
mod pieces;
mod shortcut;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};
use dorsal_error::READING;
use dorsal_vector::{Chunk, Vector};
use itertools::Itertools;

use self::call::Call;
use self::logic::Case;
pub(crate) use self::logic::compare;
pub use self::opaque::guarded;
use self::pieces::{in_pieces, limit_for};
use crate::functions::growth::{self, TooLarge};
use crate::term::{position, scope};
use crate::{Term, pace};

pub(crate) struct Formula {
    root: Node,
    /// The whole expression, for DataFusion to evaluate row by row, with its [guards] honoured.
    plain: Call,
    pub columns: BTreeSet<usize>,
    pub data_type: DataType,
    /// The error context, which names the columns that the expression reads.
    source: Option<String>,
}

impl Formula {
    pub fn new(expr: &Expr, input: &[FieldRef]) -> Result<Self> {
        Self::with_plain(expr, expr, input)
    }

    /// For a caller that treats NULL as false. A guard that is NULL then also decides its row.
    pub fn condition(expr: &Expr, input: &[FieldRef]) -> Result<Self> {
        let conjuncts = split_conjunction(expr).into_iter().cloned().map(Expr::is_true);
        Self::with_plain(expr, conjunction(conjuncts).as_ref().unwrap_or(expr), input)
    }

    fn with_plain(expr: &Expr, plain: &Expr, input: &[FieldRef]) -> Result<Self> {
        pace::pause()?;
        let (columns, schema) = scope(expr, input)?;
        // Leave out the results of aggregates and windows, whose column names the user did not write.
        let names = columns.iter().map(|&at| input[at].name()).filter(|name| !name.contains('(')).join(", ");
        Ok(Self {
            source: (!names.is_empty()).then(|| format!("{READING}{names}")),
            root: Node::new(expr, input)?,
            plain: Call::whole(plain, input)?.with_guards()?,
            columns: columns.into_iter().collect(),
            data_type: expr.get_type(&schema)?,
        })
    }

    /// A column such that the expression never descends while the column ascends.
    pub fn rises_with(&self) -> Option<usize> {
        self.root.rises_with()
    }

    /// If the expression builds large values on the way to its result, it is evaluated on a few rows at a time.
    pub fn evaluate(&self, chunk: &Chunk) -> Result<Vector> {
        match self.evaluate_whole(chunk) {
            Err(error) if TooLarge::is_cause_of(&error) => self.evaluate_in_pieces(chunk),
            other => other,
        }
    }

    fn evaluate_in_pieces(&self, chunk: &Chunk) -> Result<Vector> {
        let (memory, mut parts) = (pace::reservation("the values of an expression"), Vec::new());
        for part in in_pieces(chunk.clone(), |piece| self.evaluate_whole(piece)) {
            let part = part?;
            // The concatenation copies each part.
            memory.as_ref().map(|memory| memory.try_grow(part.bytes() * 2)).transpose()?;
            parts.push(part);
        }
        Ok(Vector::concat(&parts.iter().collect_vec(), &self.data_type)?)
    }

    /// The encoded evaluation can fail spuriously: a dictionary can hold a value that no row has, and a guard such as
    /// `x <> 0 AND` does not always protect the next operand. So after an error this evaluates row by row, and reports
    /// only an error from that pass.
    fn evaluate_whole(&self, chunk: &Chunk) -> Result<Vector> {
        let evaluate = || match self.root.evaluate(chunk) {
            Err(error) if !TooLarge::is_cause_of(&error) => self.plain.evaluate_by_row(chunk),
            other => other,
        };
        growth::at_most(limit_for(chunk), evaluate).map_err(|error| match &self.source {
            Some(source) => error.context(source.clone()),
            None => error,
        })
    }
}

#[derive(Clone)]
pub(crate) struct Formulas(Arc<[Formula]>);

impl Formulas {
    pub fn new<'a>(terms: impl IntoIterator<Item = &'a Term>, input: &[FieldRef]) -> Result<Self> {
        Self::of(terms.into_iter().map(|term| &term.0), input)
    }

    pub fn of<'a>(exprs: impl IntoIterator<Item = &'a Expr>, input: &[FieldRef]) -> Result<Self> {
        exprs.into_iter().map(|expr| Formula::new(expr, input)).collect::<Result<_>>().map(Self)
    }

    pub fn evaluate(&self, chunk: &Chunk) -> Result<Vec<Vector>> {
        self.0.iter().map(|formula| formula.evaluate(chunk)).collect()
    }

    /// The formulas' values for the rows of `chunk`, in as many chunks as their size requires.
    pub fn project(&self, chunk: Chunk) -> impl Iterator<Item = Result<Chunk>> + Send + use<> {
        let formulas = self.clone();
        in_pieces(chunk, move |piece| {
            let (mut columns, mut built_bytes) = (Vec::new(), 0);
            for formula in formulas.iter() {
                let column = formula.evaluate_whole(piece)?;
                if !matches!(formula.root, Node::Column(_)) {
                    built_bytes += column.bytes();
                    growth::at_most(limit_for(piece), || growth::admit(built_bytes, "the expressions"))?;
                    pace::pause()?;
                }
                columns.push(column);
            }
            Ok(Chunk { columns, rows: piece.rows })
        })
    }
}

impl std::ops::Deref for Formulas {
    type Target = [Formula];

    fn deref(&self) -> &[Formula] {
        &self.0
    }
}

enum Node {
    Column(usize),
    Constant(ArrayRef),
    Compare(Box<[Node; 2]>, Operator),
    /// `AND` or `OR`, with the operand value that decides the result: true for `OR`.
    Connect(Box<[Node; 2]>, bool),
    Case(Box<Case>),
    Call(Call),
}

/// Subexpressions deeper than this are left to DataFusion, which grows the stack as needed.
const MOST_DEPTH: usize = 32;

impl Node {
    fn new(expr: &Expr, input: &[FieldRef]) -> Result<Self> {
        Self::at(0, expr, input)
    }

    fn at(depth: usize, expr: &Expr, input: &[FieldRef]) -> Result<Self> {
        let node = |expr: &Expr| Self::at(depth + 1, expr, input);
        Ok(match expr {
            Expr::Column(column) => Self::Column(position(column)),
            Expr::Literal(value, _) => Self::Constant(value.to_array()?),
            _ if depth >= MOST_DEPTH || expr.is_volatile() => Self::Call(Call::whole(expr, input)?),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let sides =
                    || Ok::<_, datafusion::error::DataFusionError>(Box::new([node(left)?, node(right)?]));
                match op {
                    Operator::And | Operator::Or => Self::Connect(sides()?, *op == Operator::Or),
                    Operator::Eq
                    | Operator::NotEq
                    | Operator::Lt
                    | Operator::LtEq
                    | Operator::Gt
                    | Operator::GtEq => Self::Compare(sides()?, *op),
                    _ => Self::Call(Call::outermost(expr, input, node)?),
                }
            }
            Expr::Case(case) if case.expr.is_none() => {
                Self::Case(Box::new(Case::new(case, Call::whole(expr, input)?, node)?))
            }
            Expr::ScalarFunction(call) if call.func.short_circuits() => Self::Call(Call::whole(expr, input)?),
            Expr::ScalarFunction(_)
            | Expr::Cast(_)
            | Expr::TryCast(_)
            | Expr::Not(_)
            | Expr::Negative(_)
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::Like(_)
            | Expr::InList(_) => Self::Call(Call::outermost(expr, input, node)?),
            _ => Self::Call(Call::whole(expr, input)?),
        })
    }

    fn rises_with(&self) -> Option<usize> {
        match self {
            Self::Column(at) => Some(*at),
            Self::Call(call) => call.rises_with(),
            _ => None,
        }
    }

    fn evaluate(&self, chunk: &Chunk) -> Result<Vector> {
        match self {
            Self::Column(at) => Ok(chunk.columns[*at].clone()),
            Self::Constant(value) => Ok(Vector::constant(value.clone(), chunk.rows)),
            Self::Compare(sides, operator) => {
                compare(sides[0].evaluate(chunk)?, *operator, sides[1].evaluate(chunk)?)
            }
            Self::Connect(sides, settling) => {
                logic::connect(sides[0].evaluate(chunk)?, *settling, || sides[1].evaluate(chunk))
            }
            Self::Case(case) => case.evaluate(chunk),
            Self::Call(call) => call.evaluate(chunk),
        }
    }
}
