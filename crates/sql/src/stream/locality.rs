//! The rules that keep a window's output a function of that window's rows, and of those that it looks back at.
//!
//! A stream computes some windows at a time. A query that broke these rules would give rows that depend on which
//! windows happened to be computed together.

use datafusion::common::{DataFusionError, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    AsOfJoin, BinaryExpr, Expr, Join, Operator, WindowFrameBound, WindowFunctionDefinition,
};

use super::origins::{Origin, Origins};
use crate::preimage::ordinal;

const READ_LATER_ROWS: [&str; 4] = ["lead", "ntile", "percent_rank", "cume_dist"];
const COUNT_FROM_FIRST_ROW: [&str; 5] = ["row_number", "rank", "dense_rank", "first_value", "nth_value"];

/// Which source rows an output row may depend on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Row,
    Window,
    Lookback,
}

impl Reach {
    /// `what` is a part of the query, and `advice` is for a stream that has windows.
    pub fn refuse(self, what: &str, advice: &str) -> DataFusionError {
        let advice = if self == Self::Row { "give the stream a window" } else { advice };
        plan_datafusion_err!(
            "stream.sql has {what}, so its output could not follow corrections; {advice}, or set mode: Append and no \
             lookback"
        )
    }

    /// For `GROUP BY` and `DISTINCT`, which the tracer then applies to each window by itself.
    pub fn check_keys(self, what: &str, keys: &[Expr], input: &Origins) -> Result<()> {
        match keys.iter().any(|key| input.of(key).is_time()) {
            true => Ok(()),
            false => {
                Err(self.refuse(&format!("{what} that spans windows"), "add window_start to its columns"))
            }
        }
    }

    pub fn check_window_function(self, call: &WindowFunction, input: &Origins) -> Result<()> {
        let (name, params) = (call.fun.name(), &call.params);
        let partitions: Vec<_> = params.partition_by.iter().map(|key| input.of(key)).collect();
        let refuse = |how, advice| Err(self.refuse(&format!("a {name}() OVER (…) that reads {how}"), advice));
        if partitions.iter().any(Origin::is_window) {
            return Ok(());
        }
        if self != Self::Lookback {
            return refuse("other windows", "add window_start to its PARTITION BY, or set window.lookback");
        }
        let goes_forward =
            params.order_by.first().is_some_and(|key| key.asc && input.of(&key.expr).position().is_some());
        let frame = &params.window_frame;
        let counts_back = |offset: &Expr| offset.as_literal().and_then(ordinal).is_some_and(|rows| rows >= 0);
        if !goes_forward
            || (name == "lag" && !params.args.get(1).is_none_or(counts_back))
            || READ_LATER_ROWS.contains(&name)
            || matches!(frame.end_bound, WindowFrameBound::Following(_))
        {
            return refuse(
                "later windows",
                "order it first by window_start, ascending, and let it read only earlier rows",
            );
        }
        let uses_frame = matches!(call.fun, WindowFunctionDefinition::AggregateUDF(_))
            || COUNT_FROM_FIRST_ROW.contains(&name);
        if uses_frame && frame.start_bound.is_unbounded() && !partitions.iter().any(Origin::is_time) {
            return refuse(
                "all earlier windows",
                "give it a frame, or partition it by a day that lookback covers",
            );
        }
        Ok(())
    }

    /// For a join of the source with itself.
    pub fn check_join(self, join: &Join, sides: [&Origins; 2]) -> Result<()> {
        let conditions = join.filter.iter().flat_map(split_conjunction);
        let equalities = conditions.filter_map(|condition| match condition {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => Some((&**left, &**right)),
            _ => None,
        });
        let mut pairs =
            equalities.flat_map(|(a, b)| [(a, b), (b, a)]).chain(join.on.iter().map(|(a, b)| (a, b)));
        match pairs.any(|pair| is_same_window(pair, sides)) {
            true => Ok(()),
            false => Err(self.refuse(
                "a join of the table with its own rows of other windows",
                "require an equal window_start in the join's ON, or use lag or ASOF JOIN with window.lookback",
            )),
        }
    }

    pub fn check_as_of(self, join: &AsOfJoin, sides: [&Origins; 2]) -> Result<()> {
        let condition = &join.match_condition;
        let times = sides[0].of(&condition.left).position().zip(sides[1].of(&condition.right).position());
        let looks_back = matches!(condition.op, Operator::Gt | Operator::GtEq)
            && times.is_some_and(|(left, right)| left.bounds(right, condition.op == Operator::Gt));
        match (looks_back && self == Self::Lookback)
            || join.on.iter().any(|(a, b)| is_same_window((a, b), sides))
        {
            true => Ok(()),
            false => Err(self.refuse(
                "an ASOF JOIN of the table with its own rows of other windows",
                "set window.lookback and match earlier times, as in a.ts >= b.ts",
            )),
        }
    }
}

fn is_same_window((left, right): (&Expr, &Expr), sides: [&Origins; 2]) -> bool {
    let origin = sides[0].of(left);
    origin.is_window() && origin == sides[1].of(right)
}
