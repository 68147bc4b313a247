//! Finds the inequalities in a join's filter that compare one side with the other.

use arrow::datatypes::DataType;
use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, cast};
use dorsal_exec::{Band, Inequality, Term};
use dorsal_vector::has_ordinals;

use super::distances::rearranged;

/// Each takes memory for every build row, and a search for every probe row.
const MOST_INEQUALITIES: usize = 4;

pub(super) fn of(filter: &Expr, inputs: [&DFSchemaRef; 2]) -> Option<Band> {
    let (both, mut conjuncts, mut is_equivalent) = (inputs[0].join(inputs[1]).ok()?, Vec::new(), true);
    for conjunct in split_conjunction(filter) {
        let (implied, is_exact) =
            rearranged(conjunct, &both).unwrap_or_else(|| (vec![conjunct.clone()], true));
        conjuncts.extend(implied);
        is_equivalent &= is_exact;
    }
    let found = conjuncts.iter().filter_map(|conjunct| inequality(conjunct, inputs)).take(MOST_INEQUALITIES);
    let (inequalities, are_exact): (Vec<_>, Vec<_>) = found.unzip();
    let is_whole_filter =
        is_equivalent && inequalities.len() == conjuncts.len() && !are_exact.contains(&false);
    (!inequalities.is_empty() && !filter.is_volatile()).then_some(Band { inequalities, is_whole_filter })
}

/// An inequality that `condition` implies, and whether it implies `condition` too.
fn inequality(condition: &Expr, inputs: [&DFSchemaRef; 2]) -> Option<(Inequality, bool)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    let mut terms = match op {
        Operator::Lt | Operator::LtEq => [Expr::clone(left), Expr::clone(right)],
        Operator::Gt | Operator::GtEq => [Expr::clone(right), Expr::clone(left)],
        _ => return None,
    };
    let is_of = |term: &Expr, side: usize| {
        term.any_column_refs() && term.column_refs().into_iter().all(|column| inputs[side].has_column(column))
    };
    let lesser = (0..2).find(|&side| is_of(&terms[0], side) && is_of(&terms[1], 1 - side))?;
    terms.rotate_left(lesser);
    let of = terms[0]
        .get_type(inputs[0])
        .ok()
        .filter(|of| terms[1].get_type(inputs[1]).is_ok_and(|other| other == *of))?;
    let is_exact = has_ordinals(&of);
    if !is_exact {
        // Rounding may make two numbers equal, but it never reverses their order.
        terms = of.is_numeric().then(|| terms.map(|term| cast(term, DataType::Float64)))?;
    }
    let terms = [Term::bind(&terms[0], inputs[0]).ok()?, Term::bind(&terms[1], inputs[1]).ok()?];
    Some((
        Inequality { terms, lesser, strict: is_exact && matches!(op, Operator::Lt | Operator::Gt) },
        is_exact,
    ))
}
