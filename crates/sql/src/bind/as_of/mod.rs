//! An `ASOF JOIN` that has a tolerance, or that drops the rows with no match. DataFusion plans neither.
//!
//! `conditions` sorts the join's conditions, and puts what DataFusion cannot take into a marker around the left time.
//! After planning, [`finish`] turns that marker into a filter or a projection above a plain as-of join.

mod conditions;

use datafusion::common::ScalarValue::Boolean;
use datafusion::common::alias::AliasGenerator;
use datafusion::common::internal_err;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::logical_plan::AsOfMatch;
use datafusion::logical_expr::{
    AsOfJoin, Expr, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, ident, when,
};

pub(super) use self::conditions::spell_out;
use crate::markers::AS_OF;

pub(super) fn finish(node: LogicalPlan, names: &AliasGenerator) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::AsOfJoin(join) = &node else { return Ok(Transformed::no(node)) };
    let (condition, mut marked) = (&join.match_condition, Vec::new());
    let left_time = condition.left.clone().transform_down(|part| match part {
        Expr::ScalarFunction(mut call) if call.name() == AS_OF => {
            marked = call.args.split_off(1);
            Ok(Transformed::yes(call.args.remove(0)))
        }
        other => Ok(Transformed::no(other)),
    })?;
    let Some((Expr::Literal(Boolean(Some(is_inner)), _), tolerance)) = marked.split_first() else {
        return Ok(Transformed::no(node));
    };
    // As a column, the right time is NULL just where the join has found no match.
    let name = names.next("matched time");
    let right_columns = join.right.schema().columns().into_iter().map(Expr::Column);
    let right = LogicalPlanBuilder::from(join.right.clone())
        .project(right_columns.chain([condition.right.clone().alias(&name)]))?;
    let is_matched = match tolerance {
        [] => ident(&name).is_not_null(),
        [limit, Expr::Literal(Boolean(Some(strict)), _)] => {
            let within = match (matches!(condition.op, Operator::Gt | Operator::GtEq), strict) {
                (true, true) => Operator::Gt,
                (true, false) => Operator::GtEq,
                (false, true) => Operator::Lt,
                (false, false) => Operator::LtEq,
            };
            binary_expr(ident(&name), within, limit.clone())
        }
        _ => return internal_err!("an as-of join has a wrong marker"),
    };
    let condition = AsOfMatch::new(left_time.data, condition.op, ident(name));
    let plain = AsOfJoin::try_new(
        join.left.clone(),
        right.build()?.into(),
        join.on.clone(),
        condition,
        join.join_constraint,
    )?;
    let (plain, width) =
        (LogicalPlanBuilder::from(LogicalPlan::AsOfJoin(plain)), join.left.schema().fields().len());
    let columns =
        join.schema.columns().into_iter().enumerate().map(|(at, column)| match *is_inner || at < width {
            true => Ok(Expr::Column(column)),
            false => Ok(when(is_matched.clone(), column.clone().into())
                .end()?
                .alias_qualified(column.relation, column.name)),
        });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    if *is_inner { plain.filter(is_matched)? } else { plain }.project(columns)?.build().map(Transformed::yes)
}
