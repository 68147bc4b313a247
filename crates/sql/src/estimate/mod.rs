//! Estimates how many rows and distinct values each operator gives, from the statistics of the segments that it reads.
//!
//! Estimates only choose among correct plans, so they cannot affect an answer.

mod conditions;
mod rows;
mod values;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, JoinType};
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, FetchType, Join, LogicalPlan, TableScan};
use dorsal_exec::{is_preserved, shown};

pub(crate) use self::rows::{Rows, row_bytes};
pub(crate) use self::values::{Values, nanoseconds};
use crate::TableView;
use crate::tables::PoolTable;
use crate::temporary::TemporaryTable;
use crate::walk::bottom_up;

/// The share of rows that passes a condition of which nothing is known.
pub(crate) const LIKELY_SHARE: f64 = 0.25;

#[derive(Clone)]
pub(crate) struct Estimate {
    pub rows: Rows,
    /// For the first of the plan's columns. Nothing is known of the others.
    columns: Arc<[Values]>,
}

impl Estimate {
    fn of_rows(rows: Rows) -> Self {
        Self { rows, columns: Arc::new([]) }
    }

    pub fn of_view(view: &TableView) -> Self {
        let rows = view.partitions.iter().flatten().map(|segment| segment.live_rows() as usize).sum();
        let columns = view.columns.iter().map(|&column| Values::stored(view, column, rows as f64));
        Self { rows: Rows::exactly(rows), columns: columns.collect() }
    }

    /// For a table that lives on the coordinator.
    pub fn of_local(table: &dyn TableProvider) -> Self {
        Self::of_rows(if let Some(temporary) = table.downcast_ref::<TemporaryTable>() {
            Rows::exactly(temporary.rows())
        } else if let Some(table) = table.downcast_ref::<MemTable>() {
            let parts = table.batches.iter().filter_map(|part| part.try_read().ok());
            Rows::exactly(parts.map(|part| part.iter().map(RecordBatch::num_rows).sum::<usize>()).sum())
        } else {
            Rows::UNKNOWN
        })
    }

    /// For any node but a scan.
    pub fn of_node(node: &LogicalPlan, inputs: &[&Self]) -> Self {
        match (node, inputs) {
            (LogicalPlan::Filter(filter), [input]) => {
                conditions::filtered(input, &filter.predicate, filter.input.schema())
            }
            (LogicalPlan::Projection(projection), [input]) => {
                let columns =
                    projection.expr.iter().map(|expr| input.values(expr, projection.input.schema()));
                Self { rows: input.rows, columns: columns.collect() }
            }
            (LogicalPlan::Aggregate(aggregate), [input]) => input.grouped(aggregate),
            (LogicalPlan::Join(join), [left, right]) => Self::joined(join, [left, right]),
            (LogicalPlan::Sort(sort), [input]) => input.with_rows(input.rows.limited(sort.fetch)),
            (LogicalPlan::Limit(limit), [input])
                if let Ok(FetchType::Literal(fetch)) = limit.get_fetch_type() =>
            {
                input.with_rows(input.rows.limited(fetch))
            }
            (
                LogicalPlan::AsOfJoin(_) | LogicalPlan::Window(_) | LogicalPlan::SubqueryAlias(_),
                [input, ..],
            ) => Self::clone(input),
            (LogicalPlan::Values(values), _) => Self::of_rows(Rows::exactly(values.values.len())),
            (LogicalPlan::EmptyRelation(_), _) => Self::of_rows(Rows::exactly(1)),
            (LogicalPlan::Unnest(_) | LogicalPlan::RecursiveQuery(_), _) => Self::of_rows(Rows::UNKNOWN),
            _ => {
                let all = inputs.iter().map(|input| input.rows).reduce(|a, b| a.with(b, |a, b| a + b));
                Self::of_rows(all.unwrap_or(Rows::UNKNOWN))
            }
        }
    }

    fn with_rows(&self, rows: Rows) -> Self {
        Self { rows, columns: self.columns.clone() }
    }

    fn column(&self, at: usize) -> Values {
        self.columns.get(at).copied().unwrap_or(Values::among(self.rows.most))
    }

    /// `schema` has the columns of the plan that this is an estimate for.
    pub fn values(&self, expr: &Expr, schema: &DFSchema) -> Values {
        let of_column = |column: &_| schema.maybe_index_of_column(column).map(|at| self.column(at));
        Values::of(expr, schema, &of_column).unwrap_or(Values::among(self.rows.most))
    }

    /// The combinations of values that `keys` have.
    pub fn distinct<'a>(&self, keys: impl IntoIterator<Item = &'a Expr>, schema: &DFSchema) -> Rows {
        let each = keys.into_iter().map(|key| self.values(key, schema).distinct);
        each.fold(Rows::exactly(1), |all, one| all.with(one, |a, b| a * b)).with(self.rows, f64::min)
    }

    fn grouped(&self, Aggregate { group_expr, input, .. }: &Aggregate) -> Self {
        match &group_expr[..] {
            [] => Self::of_rows(Rows::exactly(1)),
            [Expr::GroupingSet(_)] => Self::of_rows(self.rows.times(LIKELY_SHARE)),
            keys => Self {
                rows: self.distinct(keys, input.schema()),
                columns: keys.iter().map(|key| self.values(key, input.schema())).collect(),
            },
        }
    }

    fn joined(join: &Join, sides: [&Self; 2]) -> Self {
        let schemas = [join.left.schema(), join.right.schema()];
        let pairs =
            join.on.iter().map(|(a, b)| [sides[0].values(a, schemas[0]), sides[1].values(b, schemas[1])]);
        let keys = Values::shared_domain(pairs);
        let passing = if join.filter.is_some() { LIKELY_SHARE } else { 1.0 };
        let rows = match shown(join.join_type) {
            [true, true] => {
                let pairs = sides[0].rows.with(sides[1].rows, |a, b| a.max(1.0) * b.max(1.0));
                let preserved = (0..2).filter(|&side| is_preserved(join.join_type)[side]);
                let likely = preserved
                    .map(|side| sides[side].rows.likely)
                    .fold(pairs.likely / keys * passing, f64::max);
                let most =
                    if join.on.is_empty() { pairs.most } else { sides[0].rows.most.max(sides[1].rows.most) };
                Rows::new(likely, most)
            }
            [is_left, _] => {
                let [own, other] = if is_left { sides } else { [sides[1], sides[0]] };
                let matched = (other.rows.likely / keys).min(1.0);
                own.rows.times(match join.join_type {
                    JoinType::LeftSemi | JoinType::RightSemi => matched,
                    JoinType::LeftAnti | JoinType::RightAnti => (1.0 - matched).max(LIKELY_SHARE),
                    _ => 1.0,
                })
            }
        };
        let columns = |side: usize| (0..schemas[side].fields().len()).map(move |at| sides[side].column(at));
        Self { rows, columns: (0..2).filter(|&side| shown(join.join_type)[side]).flat_map(columns).collect() }
    }
}

/// Estimates whole plans, and prunes each scan only once.
#[derive(Default)]
pub(crate) struct Estimator(RefCell<HashMap<TableScan, Estimate>>);

impl Estimator {
    pub fn of(&self, plan: &LogicalPlan) -> Result<Estimate> {
        bottom_up(plan, |node, _, inputs: Vec<Estimate>| match node {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            _ => Ok(Estimate::of_node(node, &inputs.iter().collect::<Vec<_>>())),
        })
    }

    fn scan(&self, scan: &TableScan) -> Result<Estimate> {
        if let Some(known) = self.0.borrow().get(scan) {
            return Ok(known.clone());
        }
        let provider = source_as_provider(&scan.source)?;
        let estimate = match provider.downcast_ref::<PoolTable>() {
            Some(table) => Estimate::of_view(&table.view(scan.projection.as_deref(), &scan.filters)?),
            None => Estimate::of_local(&*provider),
        };
        self.0.borrow_mut().insert(scan.clone(), estimate.clone());
        Ok(estimate)
    }
}
