//! Keeps long conditions balanced. Predicate pushdown rebuilds them nested to the left, where simplifying them takes
//! time that grows with the square of their length.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_binary_owned;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr};

use crate::syntax::{LONG_CHAIN, balanced};

pub(super) fn balance_conditions(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Filter(_) | LogicalPlan::Join(_) | LogicalPlan::TableScan(_) => {
            node.map_expressions(|condition| condition.transform_down(|part| Ok(balance(part))))
        }
        other => Ok(Transformed::no(other)),
    }
}

fn balance(expr: Expr) -> Transformed<Expr> {
    let Expr::BinaryExpr(BinaryExpr { op: operator @ (Operator::And | Operator::Or), .. }) = expr else {
        return Transformed::no(expr);
    };
    let links = std::iter::successors(Some(&expr), |link| match link {
        Expr::BinaryExpr(BinaryExpr { left, op, .. }) if *op == operator => Some(&**left),
        _ => None,
    });
    if links.take(LONG_CHAIN).count() < LONG_CHAIN {
        return Transformed::no(expr);
    }
    Transformed::yes(balanced(split_binary_owned(expr, operator), |left, right| {
        binary_expr(left, operator, right)
    }))
}
