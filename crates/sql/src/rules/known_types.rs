//! Bounds the time to find the type of a deeply nested expression.
//!
//! DataFusion stores no types in expressions. For a `CASE` it finds each operand's type and then its nullability, and
//! each of those searches repeats both for the next `CASE` within. The searches stop at a `TRY_CAST`, so a deeply nested
//! operand is wrapped in a cast to the type that it has anyway.
//!
//! In a long sum, a search names all the earlier terms again at each level. So runs of terms also become one [`chain`].

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, TryCast};
use dorsal_exec::functions::chain::{chain, is_link};

/// The name of the target field, which tells these casts from the user's.
const NOTE: &str = "the type that it has";
/// An operand with less nesting stays as it is, so that the optimiser can see into it.
const DEEP: usize = 3;
/// The number of operators that become one call.
const LONG: usize = 32;

fn is_note(cast: &TryCast) -> bool {
    cast.field.name() == NOTE
}

fn noted(operand: Expr, input: &DFSchema) -> Expr {
    match operand.get_type(input) {
        Ok(of) if !of.is_null() => {
            Expr::TryCast(TryCast { expr: operand.into(), field: Arc::new(Field::new(NOTE, of, true)) })
        }
        _ => operand,
    }
}

/// How many `CASE` lie within each other in `expr`, down to the first noted type. A chain of `ELSE CASE` counts once,
/// since it does not double the search.
fn depth(expr: &Expr) -> usize {
    let mut deepest = 0;
    let _ = expr.apply_children(|operand| {
        let is_noted = matches!(operand, Expr::TryCast(cast) if is_note(cast));
        if !is_noted {
            deepest = deepest.max(depth(operand) - usize::from(is_else_case(expr, operand)));
        }
        Ok(TreeNodeRecursion::Continue)
    });
    deepest + usize::from(matches!(expr, Expr::Case(_)))
}

fn is_else_case(parent: &Expr, operand: &Expr) -> bool {
    matches!((parent, operand), (Expr::Case(case), Expr::Case(_)) if case.else_expr.as_deref().is_some_and(|last| std::ptr::eq(last, operand)))
}

/// The length of the chain of arithmetic that ends in `expr`, back to the first noted type.
fn chain_length(expr: &Expr) -> usize {
    match expr {
        Expr::BinaryExpr(binary) if is_link(binary.op) => 1 + chain_length(&binary.left),
        _ => 0,
    }
}

/// Joins the last links of a chain of integers or floats, back to where the chain had another type.
fn joined(mut expr: Expr, input: &DFSchema) -> Result<Expr> {
    let of = expr.get_type(input).ok().filter(|of| of.is_integer() || of.is_floating());
    let (Some(of), false) = (of, expr.exists(|part| Ok(matches!(part, Expr::Placeholder(_))))?) else {
        return Ok(expr);
    };
    let mut links = Vec::new();
    while chain_length(&expr) > 0
        && expr.get_type(input)? == of
        && let Expr::BinaryExpr(last) = &mut expr
    {
        links.push((last.op, std::mem::take(&mut *last.right).cast_to(&of, input)?));
        expr = std::mem::take(&mut *last.left);
    }
    links.reverse();
    Ok(noted(chain(expr.cast_to(&of, input)?, links), input))
}

/// Notes the types of a `CASE`'s deeply nested operands, and of a long chain.
pub(crate) fn note_types(expr: Expr, input: &DFSchema) -> Result<Expr> {
    if chain_length(&expr) >= LONG {
        return joined(expr, input);
    }
    if !matches!(expr, Expr::Case(_)) || depth(&expr) <= DEEP {
        return Ok(expr);
    }
    let note =
        |operand| Ok(Transformed::yes(if depth(&operand) > 0 { noted(operand, input) } else { operand }));
    Ok(expr.map_children(note)?.data)
}

/// A noted type must follow the operand's, which coercion may change. Otherwise the cast would convert the value.
pub(super) fn refresh(expr: Expr, input: &DFSchema) -> Transformed<Expr> {
    match expr {
        Expr::TryCast(cast) if is_note(&cast) => Transformed::yes(noted(*cast.expr, input)),
        other => Transformed::no(other),
    }
}

/// After coercion it is too late to change a type.
pub(super) fn check(expr: &Expr, input: &DFSchema) -> Result<()> {
    match expr {
        Expr::TryCast(cast) if is_note(cast) && cast.expr.get_type(input)? != *cast.field.data_type() => {
            plan_err!("the type of a deeply nested expression is unclear; cast its operands to one type")
        }
        _ => Ok(()),
    }
}
