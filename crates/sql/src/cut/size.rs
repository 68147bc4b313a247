//! Cardinality estimates. They only choose among correct plans, so they cannot affect an answer.

use crate::tables::PoolTable;
use arrow::datatypes::FieldRef;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan};

/// The assumed selectivity of a filter or a `GROUP BY`.
const LIKELY_SHARE: f64 = 0.25;

#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub likely: f64,
    /// The pessimistic estimate. It assumes that filters drop nothing, and that a join on keys returns no more rows
    /// than its larger side.
    pub most: f64,
}

impl Rows {
    pub const UNKNOWN: Self = Self { likely: f64::INFINITY, most: f64::INFINITY };

    pub fn exactly(rows: usize) -> Self {
        Self { likely: rows as f64, most: rows as f64 }
    }

    pub fn thinned(self) -> Self {
        Self { likely: self.likely * LIKELY_SHARE, ..self }
    }

    pub fn with(self, other: Self, combine: fn(f64, f64) -> f64) -> Self {
        Self { likely: combine(self.likely, other.likely), most: combine(self.most, other.most) }
    }

    pub fn limited(self, rows: Option<usize>) -> Self {
        rows.map_or(self, |rows| self.with(Self::exactly(rows), f64::min))
    }
}

/// A row's size in memory.
pub(super) fn row_bytes<'a>(fields: impl IntoIterator<Item = &'a FieldRef>) -> usize {
    fields.into_iter().map(|field| field.data_type().primitive_width().unwrap_or(32)).sum::<usize>().max(8)
}

/// The most distinct values that `value` can have in the rows of `plan`, if it is a table's column of whole numbers or
/// times. The bound is the width of the column's range.
pub(super) fn most_values(value: &Expr, plan: &LogicalPlan) -> Option<f64> {
    let column = match value {
        Expr::Alias(alias) => return most_values(&alias.expr, plan),
        Expr::Cast(cast) => return most_values(&cast.expr, plan),
        other => other.try_as_col()?,
    };
    match plan {
        LogicalPlan::Filter(filter) => most_values(value, &filter.input),
        LogicalPlan::Projection(projection) => {
            most_values(&projection.expr[plan.schema().maybe_index_of_column(column)?], &projection.input)
        }
        LogicalPlan::SubqueryAlias(alias) => {
            let inner = alias.input.schema().qualified_field(plan.schema().maybe_index_of_column(column)?);
            most_values(&inner.into(), &alias.input)
        }
        LogicalPlan::TableScan(scan) => {
            source_as_provider(&scan.source).ok()?.downcast_ref::<PoolTable>()?.range_width(&column.name)
        }
        _ => None,
    }
}
