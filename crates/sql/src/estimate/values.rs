//! What is known of the values of a column or an expression.

use arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};
use dorsal_model::Scalar;
use itertools::Itertools;

use super::rows::Rows;
use crate::TableView;
use crate::preimage::ordinal;

/// Statistics do not count a column's distinct texts. Those that queries group by are mostly names, of about this many things.
const LIKELY_TEXTS: f64 = 2000.0;
/// A deeper expression is taken for unknown.
const MOST_DEPTH: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Values {
    pub distinct: Rows,
    /// The most distinct values that the column has in its table, before any filter.
    pub domain: f64,
    pub table_rows: f64,
    /// The least and the greatest value, as in the statistics. A float is given as itself.
    pub range: Option<[f64; 2]>,
    /// The number of buckets, if the table is hashed by this column.
    pub buckets: Option<u32>,
}

impl Values {
    /// For values of which nothing is known but the number of rows.
    pub(super) fn among(rows: f64) -> Self {
        Self { distinct: Rows::new(rows, rows), domain: rows, table_rows: rows, range: None, buckets: None }
    }

    pub(super) fn stored(view: &TableView, column: usize, rows: f64) -> Self {
        let (definition, unknown) = (view.layout.definition(), Self::among(rows));
        let Some(field) = view.layout.schema().fields().get(column) else { return unknown };
        let level = definition.partition_by.iter().find(|level| level.column == *field.name());
        let ranges = view.partitions.iter().flatten().filter_map(|segment| segment.columns.get(column));
        let ranges: Vec<_> = ranges.map(|statistics| statistics.range.as_ref()).collect();
        let ends = ranges.iter().flatten().flat_map(|(least, greatest)| [least, greatest]).minmax();
        let (range, width) = match ends.into_option() {
            Some((&Scalar::Int(least), &Scalar::Int(greatest))) => {
                let range = [least, greatest].map(|end| number(end, field.data_type()));
                // One more for NULL.
                (Some(range), greatest.abs_diff(least) as f64 + 2.0)
            }
            _ => (None, rows),
        };
        let domain = width.min(rows);
        let likely = if range.is_none() { domain.min(LIKELY_TEXTS) } else { domain };
        let buckets = level.and_then(|level| level.buckets);
        Self { distinct: Rows::new(likely, domain), domain, table_rows: rows, range, buckets }
    }

    pub(super) fn of(
        expr: &Expr,
        schema: &DFSchema,
        column: &impl Fn(&Column) -> Option<Self>,
    ) -> Option<Self> {
        Self::at(0, expr, schema, column)
    }

    fn at(
        depth: usize,
        expr: &Expr,
        schema: &DFSchema,
        column: &impl Fn(&Column) -> Option<Self>,
    ) -> Option<Self> {
        let inner = |expr| Self::at(depth + 1, expr, schema, column).filter(|_| depth < MOST_DEPTH);
        match expr {
            Expr::Column(name) => return column(name),
            _ if depth >= MOST_DEPTH || expr.is_volatile() => return None,
            Expr::Alias(alias) => return inner(&alias.expr),
            Expr::Cast(cast)
                if cast.field.data_type().is_integer() && cast.expr.get_type(schema).ok()?.is_integer() =>
            {
                return inner(&cast.expr);
            }
            _ => {}
        }
        let read: Vec<_> = expr.column_refs().into_iter().sorted().map(column).collect::<Option<_>>()?;
        let combinations =
            read.iter().fold(Rows::exactly(1), |all, one| all.with(one.distinct, |a, b| a * b));
        let buckets = |time, nanoseconds: Option<f64>| {
            let [least, greatest] = inner(time).filter(|_| is_timestamp(time, schema))?.range?;
            Some((greatest - least) / nanoseconds? + 3.0)
        };
        let most = match expr {
            Expr::BinaryExpr(BinaryExpr { op: Operator::Modulo, right, .. })
                if expr.get_type(schema).ok()?.is_integer() =>
            {
                right.as_literal().and_then(ordinal).map(|divisor| 2.0 * divisor.abs() as f64)
            }
            Expr::ScalarFunction(call)
                if let ("date_trunc" | "date_bin" | "time_bucket" | "gapfill_bin", [unit, time, ..]) =
                    (call.name(), &call.args[..]) =>
            {
                buckets(time, unit.as_literal().and_then(nanoseconds))
            }
            Expr::Cast(cast) if *cast.field.data_type() == DataType::Date32 => buckets(&cast.expr, Some(DAY)),
            _ => (expr.get_type(schema).ok()? == DataType::Boolean).then_some(3.0),
        };
        let distinct = most.map_or(combinations, |most| combinations.with(Rows::new(most, most), f64::min));
        let table_rows = read.iter().map(|one| one.table_rows).fold(1.0, f64::max);
        Some(Self { distinct, domain: distinct.most.min(table_rows), table_rows, range: None, buckets: None })
    }

    /// The number of keys among which the rows of a join's two sides meet, given each pair of key columns. The side
    /// with fewer keys is taken to have all of them, as a table does that the other refers to.
    pub fn shared_domain(pairs: impl IntoIterator<Item = [Self; 2]>) -> f64 {
        let (mut combinations, mut table_rows) = (1.0, [1.0_f64; 2]);
        for [a, b] in pairs {
            combinations *= a.domain.min(b.domain);
            table_rows = [table_rows[0].max(a.table_rows), table_rows[1].max(b.table_rows)];
        }
        table_rows.into_iter().fold(combinations, f64::min).max(1.0)
    }
}

const DAY: f64 = 86_400e9;

fn is_timestamp(expr: &Expr, schema: &DFSchema) -> bool {
    matches!(expr.get_type(schema), Ok(DataType::Timestamp(..)))
}

/// The least length of a bucket.
pub(crate) fn nanoseconds(unit: &ScalarValue) -> Option<f64> {
    if let ScalarValue::IntervalMonthDayNano(Some(length)) = unit {
        return Some(
            (f64::from(length.months) * 28.0 + f64::from(length.days)) * DAY + length.nanoseconds as f64,
        );
    }
    Some(match unit.try_as_str()?? {
        "second" => 1e9,
        "minute" => 60e9,
        "hour" => 3600e9,
        "day" => DAY,
        "week" => 7.0 * DAY,
        "month" | "quarter" | "year" => 28.0 * DAY,
        _ => return None,
    })
}

/// The place of an [ordinal] on a scale with even steps.
pub(super) fn number(ordinal: i128, of: &DataType) -> f64 {
    match of.is_floating() {
        true => f64::from_bits(ordinal.unsigned_abs() as u64).copysign(ordinal as f64),
        false => ordinal as f64,
    }
}
