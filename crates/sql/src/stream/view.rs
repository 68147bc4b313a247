//! A stream's source table as the stream's query sees it: the rows that one batch covers, with their windows' bounds.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion::catalog::TableProvider;
use datafusion::common::{ScalarValue, plan_err};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::Result;
use datafusion::functions::datetime::date_bin;
use datafusion::logical_expr::utils::disjunction;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, ident, lit};
use dorsal_exec::functions::window_bounds::WINDOW_BOUND;
use dorsal_model::WindowGrid;
use dorsal_storage::ROW_ID_COLUMN;

pub(super) const WINDOW_START: &str = "window_start";
pub(super) const WINDOW_END: &str = "window_end";
/// The alias by which the view is found in a plan. No table can have this name.
pub(super) const SOURCE: &str = "the rows that the stream reads";
const START_SHIFT: &str = "how far the window starts after the last one that starts before the row";
const END_SHIFT: &str = "how far the window ends after the last one that starts before the row starts";

#[derive(Clone, Debug)]
pub struct StreamView {
    pub table: String,
    pub input: StreamInput,
    /// Whether the query's rows get one more column, with their trace as a `BIGINT`.
    pub is_traced: bool,
}

#[derive(Clone, Debug)]
pub enum StreamInput {
    /// The rows that have this id or a higher one, or no id.
    Rows {
        least_id: i64,
    },
    Windows {
        column: String,
        grid: WindowGrid,
        group_columns: Vec<String>,
        regions: Vec<Region>,
    },
}

/// Some groups of some windows.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    pub starts: Range<i64>,
    /// The values for each group column. `None` stands for all groups.
    pub groups: Option<Vec<HashSet<ScalarValue>>>,
}

impl Region {
    pub fn whole(starts: Range<i64>) -> Self {
        Self { starts, groups: None }
    }
}

impl StreamView {
    /// For [`StreamInput::Rows`], `table` must have the column of ids.
    pub(crate) fn over(&self, table: Arc<dyn TableProvider>) -> Result<Arc<dyn TableProvider>> {
        let rows = match &self.input {
            StreamInput::Rows { least_id } => {
                let rows = self.scan(table)?;
                let id = || ident(ROW_ID_COLUMN);
                if *least_id > 0 { rows.filter(id().is_null().or(id().gt_eq(lit(*least_id))))? } else { rows }
            }
            StreamInput::Windows { column, grid, group_columns, regions } => {
                let schema = table.schema();
                let Ok(DataType::Timestamp(_, zone)) =
                    schema.field_with_name(column).map(|field| field.data_type())
                else {
                    return plan_err!(
                        "table {} has no TIMESTAMP or TIMESTAMPTZ column {column:?}",
                        self.table
                    );
                };
                Windowing { column, zone, grid, group_columns, regions }.apply(self.scan(table)?)?
            }
        };
        let rows = rows.alias(SOURCE)?;
        let visible = rows.schema().columns().into_iter().filter(|column| column.name != ROW_ID_COLUMN);
        Ok(Arc::new(ViewTable::new(rows.project(visible.map(Expr::Column))?.build()?, None)))
    }

    fn scan(&self, table: Arc<dyn TableProvider>) -> Result<LogicalPlanBuilder> {
        LogicalPlanBuilder::scan(self.table.as_str(), provider_as_source(table), None)
    }
}

/// A table that is another stream's output may already have the columns that the view adds.
pub(super) fn visible_name(column: &str) -> String {
    match column {
        WINDOW_START | WINDOW_END => format!("source_{column}"),
        _ => column.into(),
    }
}

struct Windowing<'a> {
    column: &'a str,
    /// The zone in the column's type.
    zone: &'a Option<Arc<str>>,
    grid: &'a WindowGrid,
    group_columns: &'a [String],
    regions: &'a [Region],
}

impl Windowing<'_> {
    /// Gives each row once for each window that it is in.
    fn apply(&self, rows: LogicalPlanBuilder) -> Result<LogicalPlanBuilder> {
        let &WindowGrid { size, slide, .. } = self.grid;
        let own = rows.schema().fields().iter().map(|field| match visible_name(field.name()) {
            name if name == *field.name() => ident(name),
            name => ident(field.name()).alias(name),
        });
        let own: Vec<_> = own.collect();
        let rows = rows.filter(self.in_regions(self.column, |starts| {
            self.grid.start_from(starts.start)..self.grid.end(starts.end - 1).max(starts.end)
        }))?;
        let (rows, start, end) = match self.grid.windows_per_row() {
            1 => (rows, self.bound(None), self.bound(Some(self.shift(size)))),
            count => {
                let shifts =
                    (0..count).map(|back| vec![self.shift(-back * slide), self.shift(size - back * slide)]);
                let shifts = LogicalPlanBuilder::values(shifts.collect())?
                    .project([ident("column1").alias(START_SHIFT), ident("column2").alias(END_SHIFT)])?;
                let [start, end] = [START_SHIFT, END_SHIFT].map(|shift| self.bound(Some(ident(shift))));
                (rows.cross_join(shifts.build()?)?, start, end)
            }
        };
        let rows = rows.project(own.into_iter().chain([start.alias(WINDOW_START), end.alias(WINDOW_END)]))?;
        if size == slide {
            return Ok(rows);
        }
        let is_within = ident(visible_name(self.column)).lt(ident(WINDOW_END));
        rows.filter(is_within.and(self.in_regions(WINDOW_START, Range::clone)))
    }

    /// See [`WindowGrid::bound`].
    fn bound(&self, shift: Option<Expr>) -> Expr {
        let (time, &WindowGrid { slide, offset, .. }) = (ident(self.column), self.grid);
        if let Some(zone) = self.grid.zone_name() {
            return WINDOW_BOUND.call([
                time,
                shift.unwrap_or(lit(0_i64)),
                lit(slide),
                lit(offset),
                lit(zone),
            ]);
        }
        let origin = (offset != 0).then(|| self.time(offset));
        let start = date_bin().call([interval(slide), time].into_iter().chain(origin).collect());
        shift.into_iter().fold(start, |start, shift| start + shift)
    }

    fn shift(&self, nanos: i64) -> Expr {
        if self.grid.zone_name().is_some() { lit(nanos) } else { interval(nanos) }
    }

    fn time(&self, nanos: i64) -> Expr {
        lit(ScalarValue::TimestampNanosecond(Some(nanos), self.zone.clone()))
    }

    /// `times` gives the values of `column` that belong to some windows.
    fn in_regions(&self, column: &str, times: impl Fn(&Range<i64>) -> Range<i64>) -> Expr {
        let conditions = self.regions.iter().map(|Region { starts, groups }| {
            let visible =
                self.grid.visible_from(self.grid.start_from(starts.start))..self.grid.start_from(starts.end);
            let Range { start, end } = times(&visible);
            let in_time = ident(column).gt_eq(self.time(start)).and(ident(column).lt(self.time(end)));
            let groups = self.group_columns.iter().zip(groups.iter().flatten());
            groups.map(|(column, values)| is_among(column, values)).fold(in_time, Expr::and)
        });
        disjunction(conditions).unwrap_or(lit(false))
    }
}

fn interval(nanos: i64) -> Expr {
    lit(ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(0, 0, nanos))))
}

fn is_among(column: &str, values: &HashSet<ScalarValue>) -> Expr {
    let known: Vec<_> = values.iter().filter(|value| !value.is_null()).cloned().map(lit).collect();
    let null = (known.len() < values.len()).then(|| ident(column).is_null());
    let listed = (!known.is_empty()).then(|| ident(column).in_list(known, false));
    disjunction(listed.into_iter().chain(null)).unwrap_or(lit(false))
}
