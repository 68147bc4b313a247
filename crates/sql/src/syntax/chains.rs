//! Long chains of one operator, as query builders write them.
//!
//! The parser nests `a OR b OR c …` to the left, as deep as the chain is long, and most planning steps take time that
//! grows with the square of that depth. A chain whose grouping does not matter is rebuilt as a balanced tree. Any other
//! chain is limited in length.

use std::mem::replace;
use std::ops::ControlFlow;

use datafusion::common::plan_datafusion_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, SetExpr, SetOperator, SetQuantifier, Statement, Values,
};

use super::{NodeMut, edit, taken};

/// A shorter chain stays as it was written.
pub(crate) const LONG_CHAIN: usize = 32;
const MAX_DEPTH: usize = 1000;

pub(crate) fn balance_chains(sql: &mut Statement) -> Result<()> {
    let mut depth = 0;
    let walk = edit(sql, |node| {
        let deepest = match node {
            NodeMut::EnterQuery(query) => balance_unions(&mut query.body),
            NodeMut::EnterExpr(expr) => {
                balance_conditions(expr);
                depth += 1;
                depth
            }
            NodeMut::LeaveExpr(_) => {
                depth -= 1;
                depth
            }
            _ => 0,
        };
        if deepest > MAX_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    walk.continue_value().ok_or_else(|| {
        plan_datafusion_err!(
            "the SQL chains more than {MAX_DEPTH} operators; only a chain of AND, OR or UNION may be longer. Put parts \
             of the chain in brackets"
        )
    })
}

/// Joins the operands in their order, pair by pair.
pub(crate) fn balanced<T>(mut operands: Vec<T>, join: impl Fn(T, T) -> T) -> T {
    while operands.len() > 1 {
        let mut rest = operands.into_iter();
        operands = std::iter::from_fn(|| rest.next().map(|left| rest.next().into_iter().fold(left, &join)))
            .collect();
    }
    operands.remove(0)
}

fn balance_conditions(expr: &mut Expr) {
    let Expr::BinaryOp { op: operator @ (BinaryOperator::And | BinaryOperator::Or), .. } = &*expr else {
        return;
    };
    let (operator, mut length, mut link) = (operator.clone(), 0, &*expr);
    while let Expr::BinaryOp { left, op, .. } = link
        && *op == operator
    {
        (length, link) = (length + 1, left);
    }
    if length < LONG_CHAIN {
        return;
    }
    let (mut operands, mut rest) = (Vec::new(), taken(expr));
    for _ in 0..length {
        if let Expr::BinaryOp { left, right, .. } = rest {
            operands.push(*right);
            rest = *left;
        }
    }
    operands.push(rest);
    operands.reverse();
    *expr = balanced(operands, |left, right| Expr::BinaryOp {
        left: left.into(),
        op: operator.clone(),
        right: right.into(),
    });
}

/// Returns the depth of the set operations. The last operand stays at the top, where a recursive query has its
/// recursive term.
fn balance_unions(body: &mut SetExpr) -> usize {
    let SetExpr::SetOperation { left, .. } = body else { return 0 };
    if let SetExpr::SetOperation { op: SetOperator::Union, set_quantifier, .. } = **left
        && matches!(set_quantifier, SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None)
    {
        rebuild_union(left, set_quantifier);
    }
    let (mut depth, mut link) = (0, &*body);
    while let SetExpr::SetOperation { left, .. } = link {
        (depth, link) = (depth + 1, left);
    }
    depth
}

fn rebuild_union(chain: &mut SetExpr, quantifier: SetQuantifier) {
    let (mut length, mut link) = (0, &*chain);
    while let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, .. } = link
        && *set_quantifier == quantifier
    {
        (length, link) = (length + 1, left);
    }
    if length < LONG_CHAIN {
        return;
    }
    let nothing = SetExpr::Values(Values { explicit_row: false, value_keyword: false, rows: Vec::new() });
    let (mut operands, mut rest) = (Vec::new(), replace(chain, nothing));
    for _ in 0..length {
        if let SetExpr::SetOperation { left, right, .. } = rest {
            operands.push(*right);
            rest = *left;
        }
    }
    operands.push(rest);
    operands.reverse();
    let union = |set_quantifier| {
        move |left: SetExpr, right: SetExpr| SetExpr::SetOperation {
            left: left.into(),
            op: SetOperator::Union,
            set_quantifier,
            right: right.into(),
        }
    };
    // One removal of duplicates, at the top, does the work of all.
    let last = operands.pop().expect("the chain is long");
    *chain = union(quantifier)(balanced(operands, union(SetQuantifier::All)), last);
}
