//! Works out what the expression after `AS OF` or `RESTORE … TO` refers to.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{ScalarValue, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Select, SelectItem, SetExpr, Statement as Sql};
use dorsal_model::Moment;
use jiff::Timestamp;

use crate::bind::bind;
use crate::planning::planning;
use crate::syntax::{has_query, normalise, query_of, read, template};

const WANTED: &str =
    "a moment is a time, a commit's sequence number or a snapshot's name, and cannot come from a query";

/// The query `SELECT moment`.
pub(crate) fn moment_query(moment: ast::Expr) -> Result<Sql> {
    if has_query(&moment) {
        return plan_err!("{WANTED}");
    }
    let select = Select { projection: vec![SelectItem::UnnamedExpr(moment)], ..template("SELECT 1") };
    Ok(Sql::Query(query_of(SetExpr::Select(select.into())).into()))
}

pub(crate) async fn evaluate_text(state: &SessionState, moment: &str) -> Result<Moment> {
    let mut query = moment_query(read(moment, |parser| Ok(parser.parser.parse_expr()?))?)?;
    normalise(&mut query)?;
    evaluate(state, query).await
}

/// `query` comes from [`moment_query`].
pub(crate) async fn evaluate(state: &SessionState, query: Sql) -> Result<Moment> {
    // A context's own copy of the state knows the time, for `now()`.
    let state = SessionContext::new_with_state(state.clone()).state();
    let plan = bind(&state, Statement::Statement(query.into())).await?;
    match planning(|| state.optimize(&plan))? {
        LogicalPlan::Projection(only) if let Expr::Literal(value, _) = only.expr[0].clone().unalias() => {
            moment_of(&value)
        }
        _ => plan_err!("{WANTED}"),
    }
}

fn moment_of(value: &ScalarValue) -> Result<Moment> {
    match value.data_type() {
        _ if value.is_null() => plan_err!("{WANTED}, and this is NULL"),
        DataType::Timestamp(..) | DataType::Date32 => {
            let zone = if let DataType::Timestamp(_, zone) = value.data_type() { zone } else { None };
            let ScalarValue::TimestampNanosecond(Some(nanos), _) =
                value.cast_to(&DataType::Timestamp(TimeUnit::Nanosecond, zone))?
            else {
                return plan_err!("{WANTED}");
            };
            Timestamp::from_nanosecond(nanos.into())
                .map(Moment::Time)
                .map_err(|cause| plan_datafusion_err!("{cause}"))
        }
        _ => value.to_string().parse().map_err(|cause| plan_datafusion_err!("{cause}")),
    }
}
