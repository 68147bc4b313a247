//! Applies a mapReduce's `keepTogether` to its source query.

use std::collections::BTreeSet;

use datafusion::common::{Column, TableReference, plan_datafusion_err};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use crate::tables::PoolTable;

pub(crate) fn positions(source: &LogicalPlan, names: &[String]) -> Result<BTreeSet<usize>> {
    let known: Vec<_> = source.schema().fields().iter().map(|field| field.name().as_str()).collect();
    let position = |name: &String| {
        known.iter().position(|known| known == name).ok_or_else(|| {
            plan_datafusion_err!(
                "keepTogether names {name:?}, but the source's columns are {}",
                known.join(", ")
            )
        })
    };
    names.iter().map(position).collect()
}

/// Orders the source by its first table's `sortBy`, if its rows come from that table and it has no `ORDER BY`.
pub(crate) fn in_stored_order(source: LogicalPlan) -> Result<LogicalPlan> {
    let order = stored_order(&source, None);
    if order.is_empty() {
        return Ok(source);
    }
    let order = order.into_iter().map(|column| Expr::Column(column).sort(true, false));
    LogicalPlanBuilder::from(source).sort(order).and_then(LogicalPlanBuilder::build).map_err(|_| {
        plan_datafusion_err!(
            "keepTogether cannot order this source by its table's sortBy, whose columns it hides; give it an ORDER BY"
        )
    })
}

fn stored_order(plan: &LogicalPlan, alias: Option<&TableReference>) -> Vec<Column> {
    use LogicalPlan::{AsOfJoin, Filter, Join, Projection, SubqueryAlias, TableScan, Window};
    match plan {
        TableScan(scan) => {
            let provider = source_as_provider(&scan.source).ok();
            let table = provider.as_ref().and_then(|provider| provider.downcast_ref::<PoolTable>());
            let names = table.into_iter().flat_map(PoolTable::sort_by);
            names.map(|name| Column::new(Some(alias.unwrap_or(&scan.table_name).clone()), name)).collect()
        }
        SubqueryAlias(named) => stored_order(&named.input, alias.or(Some(&named.alias))),
        Projection(_) | Filter(_) | Window(_) | Join(_) | AsOfJoin(_) => {
            stored_order(plan.inputs()[0], alias)
        }
        _ => Vec::new(),
    }
}
