//! Rewrites that keep DataFusion from silently giving a wrong answer.
//!
//! The files in `crates/node/tests/sql` hold the correct results for each rewrite. A rewrite can be removed when they
//! pass without it.

mod as_of;
mod calls;
mod casts;
mod chains;
mod coercion;
mod comparisons;
mod dates;
mod epochs;
mod filters;
mod frames;
mod guards;
mod hoist;
mod intervals;
mod joins;
mod known_types;
mod nans;
mod numbers;
mod operand;
mod orderings;
mod overflow;
mod quotients;
mod scalars;
mod sets;
mod size;
mod sorts;
mod subqueries;
mod times;
mod volatile;
mod wrapped;

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::{AnalyzerRule, Optimizer};
use dorsal_exec::pace;

pub(crate) use self::coercion::coerce;
pub(crate) use self::dates::DatePlusTime;
pub(crate) use self::guards::{is_harmless, may_fail};
pub(crate) use self::intervals::IntervalOperators;
pub(crate) use self::known_types::note_types;
pub(crate) use self::size::check_size;
pub(crate) use self::sorts::KeepSorts;
pub(crate) use self::subqueries::check_none_left;
pub(crate) use self::volatile::{is_random, is_random_call, is_volatile};
use self::wrapped::{Stock, wrap};
use crate::markers::unmarked;

/// DataFusion's two analyzer rules, with Dorsal's rules before and after type coercion.
pub(crate) fn analyzer_rules() -> Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    vec![
        Arc::new(Rule("clauses", clauses)),
        Arc::new(ResolveGroupingFunction::new()),
        Arc::new(Rule("operands", operands)),
        Arc::new(Rule("shapes", shapes)),
        Arc::new(TypeCoercion::new()),
        Arc::new(Rule("after_coercion", after_coercion)),
        Arc::new(Rule("values", values)),
    ]
}

pub(crate) fn optimizer_rules() -> Vec<Stock> {
    let corrected = |rule: Stock| match rule.name() {
        "push_down_filter" => {
            wrap(wrap(wrap(rule, guards::push_down), size::push_down_unless_growing), filters::stop_at_totals)
        }
        "simplify_expressions" => wrap(wrap(rule, size::refuse_blowup), |rule, plan, config| {
            chains::balance_conditions(plan)?.transform_data(|plan| rule.rewrite(plan, config))
        }),
        "common_sub_expression_eliminate" => wrap(rule, guards::share_subexpressions),
        "extract_equijoin_predicate" => wrap(rule, joins::only_equal_keys),
        _ => rule,
    };
    [Arc::new(volatile::EvaluateOnce) as Stock]
        .into_iter()
        .chain(Optimizer::new().rules.into_iter().map(corrected))
        .map(|rule| wrap(rule, |rule, plan, config| pace::pause().and_then(|()| rule.rewrite(plan, config))))
        .collect()
}

/// The final rewrites of an optimised plan. They do not descend into subqueries.
pub(crate) fn before_cut(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |node| {
        joins::null_matching_keys(node)?
            .transform_data(chains::balance_conditions)?
            .transform_data(guards::guard_keys)?
            .transform_data(orderings::by_value)
    };
    plan.transform_up(rewrite).data()
}

fn clauses(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(|node| {
        rewrite_expressions(node, calls::check_clauses)?.transform_data(sets::spell_alike)
    })
    .data()
}

/// These rewrites run before coercion, because they need the types that the user wrote.
fn operands(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |expr: Expr, input: &DFSchema| {
        dates::refuse_numbers(&expr, input)?;
        unmarked(expr)
            .transform_data(|expr| Ok(known_types::refresh(expr, input)))?
            .transform_data(|expr| coerce(expr, input))?
            .transform_data(|expr| expr.map_children(numbers::fold))?
            .transform_data(numbers::fold)?
            .transform_data(|expr| casts::correct(expr, input))?
            .transform_data(|expr| Ok(times::compare(expr, input)))?
            .transform_data(|expr| frames::type_offsets(expr, input))
    };
    let rewrite_node = |node| {
        coercion::uncast_rows(node)?
            .transform_data(|node| rewrite_with_types(node, rewrite))?
            .transform_data(coercion::coerce_columns)?
            .map_data(LogicalPlan::recompute_schema)
    };
    plan.transform_up_with_subqueries(rewrite_node).data()
}

fn shapes(plan: LogicalPlan) -> Result<LogicalPlan> {
    let names = AliasGenerator::new();
    let reshape = |node| {
        sets::check_recursion(&node)?;
        as_of::compare_columns(node, &names)?.transform_data(|node| subqueries::prepare(node, &names))
    };
    sorts::drop_unseen(plan, true)?.data.transform_down_with_subqueries(reshape).data()
}

fn after_coercion(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |expr, input: &DFSchema| {
        known_types::check(&expr, input)?;
        overflow::check(expr, input)?.transform_data(|expr| scalars::correct(expr, input))
    };
    plan.transform_up_with_subqueries(|node| {
        rewrite_with_types(node, rewrite)?
            .transform_data(quotients::round_by_digits)?
            .transform_data(sets::count_copies)
    })
    .data()
}

/// These rewrites run last, because they must see every cast and comparison that the other rules add.
fn values(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |expr: Expr, input: &DFSchema| {
        intervals::split_durations(expr, input)?
            .transform_data(|expr| epochs::floor(expr, input))?
            .transform_data(|expr| comparisons::by_value(expr, input))?
            .transform_data(|expr| nans::unify(expr, input))
    };
    plan.transform_up_with_subqueries(|node| rewrite_with_types(node, rewrite)).data()
}

fn rewrite_with_types(
    node: LogicalPlan,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let input = merge_schema(&node.inputs());
    rewrite_expressions(node, |expr| rewrite(expr, &input))
}

/// Rewrites every subexpression of the node's own expressions, and preserves the node's column names.
pub(crate) fn rewrite_expressions(
    node: LogicalPlan,
    rewrite: impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    keeping_names(node, |expr| expr.transform_up(|part| pace::pause().and_then(|()| rewrite(part))))
}

/// Rewrites each of the node's top-level expressions, and preserves the node's column names.
fn keeping_names(
    node: LogicalPlan,
    rewrite: impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    let keeping_name = |expr: Expr| {
        let name = names.save(&expr);
        let rewritten = rewrite(expr)?;
        Ok(if rewritten.transformed { rewritten.update_data(|expr| name.restore(expr)) } else { rewritten })
    };
    node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(keeping_name),
        _ => keeping_name(expr),
    })
}

#[derive(Debug)]
struct Rule(&'static str, fn(LogicalPlan) -> Result<LogicalPlan>);

impl AnalyzerRule for Rule {
    fn name(&self) -> &str {
        self.0
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        self.1(plan)
    }
}

fn is_comparison(operator: datafusion::logical_expr::Operator) -> bool {
    use datafusion::logical_expr::Operator::{
        Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq,
    };
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

/// The operands of `expr`, if it compares them.
fn compared(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::BinaryExpr(binary) if is_comparison(binary.op) => vec![&binary.left, &binary.right],
        Expr::Between(between) => vec![&between.expr, &between.low, &between.high],
        Expr::InList(list) => list.list.iter().chain([&*list.expr]).collect(),
        _ => Vec::new(),
    }
}
