//! `DELETE`, `UPDATE` and `MERGE`. Each becomes a query that finds the rows to change, and computes their new values.
//!
//! The query sees its table with an extra column of row numbers. So these statements accept any expression that a
//! `SELECT` accepts, and give it exactly the same meaning.

mod delete;
mod merge;
mod outline;
mod update;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Case, Expr, LogicalPlan, LogicalPlanBuilder, cast, lit};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, SelectItem, SetExpr, Statement as Sql};

pub(crate) use self::outline::NUMBERED;
use self::outline::{Action, Outline};
use crate::bind::assigned;
use crate::rules::is_random;
use crate::syntax::{normalise, query_of, quoted, template};

/// The table that the statement changes, if it is a correction.
pub(crate) fn table_of(sql: &Sql) -> Result<Option<String>> {
    Ok(Some(match sql {
        Sql::Delete(statement) => delete::target(statement)?.table,
        Sql::Update(statement) => update::target(statement)?.table,
        Sql::Merge(statement) => merge::target(statement)?.table,
        _ => return Ok(None),
    }))
}

pub(crate) struct Correction {
    pub query: Statement,
    /// Each value is a position in the query's columns.
    actions: Vec<Action<usize>>,
    /// The positions in the query of the choice, and of each of the table's columns that some action keeps.
    choice: Option<usize>,
    kept: Vec<Option<usize>>,
}

impl Correction {
    /// `sql` must have a [`table_of`], whose columns are `columns`.
    pub fn new(sql: &Sql, columns: &Schema) -> Result<Self> {
        let Outline { target, from, filter, choice, actions } = match sql {
            Sql::Update(statement) => update::outline(statement, columns)?,
            Sql::Merge(statement) => merge::outline(statement, columns)?,
            Sql::Delete(statement) => delete::outline(statement)?,
            _ => return plan_err!("the statement changes no rows"),
        };
        let mut projection = Vec::new();
        let mut select = |expr| {
            projection.push(SelectItem::ExprWithAlias {
                expr,
                alias: quoted(format!("value {}", projection.len())),
            });
            projection.len() - 1
        };
        select(target.row_number());
        let choice = choice.map(&mut select);
        let keeps = |column| {
            let keeps = |action: &Action<_>| matches!(action, Action::Write(values) if values.iter().all(|(at, _)| *at != column));
            actions.iter().any(keeps)
        };
        let kept = (0..)
            .zip(columns.fields())
            .map(|(at, field)| keeps(at).then(|| select(target.column(field.name()))))
            .collect();
        let actions = actions.into_iter().map(|action| match action {
            Action::Delete => Action::Delete,
            Action::Write(values) => {
                Action::Write(values.into_iter().map(|(at, value)| (at, select(value))).collect())
            }
        });
        let actions = actions.collect();
        let select = ast::Select { projection, from, selection: filter, ..template("SELECT 1") };
        let mut query = Sql::Query(query_of(SetExpr::Select(select.into())).into());
        normalise(&mut query)?;
        Ok(Self { query: Statement::Statement(query.into()), actions, choice, kept })
    }

    pub fn only_deletes(&self) -> bool {
        self.actions.iter().all(|action| matches!(action, Action::Delete))
    }

    /// Each value that is written, as its position in the query and the position of its column in the table.
    pub fn written(&self) -> impl Iterator<Item = (usize, usize)> {
        let values = self.actions.iter().flat_map(|action| match action {
            Action::Write(values) => &values[..],
            Action::Delete => &[],
        });
        values.map(|&(column, value)| (value, column))
    }

    /// Turns the plan of the query into the rows for [`Host::correct`](crate::Host::correct).
    pub fn changes(&self, query: LogicalPlan, columns: &Schema) -> Result<LogicalPlan> {
        let output = |at: usize| Expr::from(query.schema().qualified_field(at));
        if let (Some(at), LogicalPlan::Projection(projection)) = (self.choice, &query)
            && is_random(&projection.expr[at])
        {
            return plan_err!(
                "a WHEN of a MERGE cannot use a function such as random(); compute it in the source"
            );
        }
        let by_action = |value: &dyn Fn(&Action<usize>) -> Result<Expr>| -> Result<Expr> {
            let Some(choice) = self.choice else { return value(&self.actions[0]) };
            let branches =
                (0_i64..).zip(&self.actions).map(|(at, action)| Ok((lit(at).into(), value(action)?.into())));
            Ok(Expr::Case(Case::new(Some(output(choice).into()), branches.collect::<Result<_>>()?, None)))
        };
        let mut changes = vec![cast(output(0), DataType::UInt64)];
        if !self.only_deletes() {
            changes.push(by_action(&|action| Ok(lit(matches!(action, Action::Write(_)))))?);
            for (column, field) in columns.fields().iter().enumerate() {
                changes.push(by_action(&|action| match (action, self.kept[column]) {
                    (Action::Write(values), _)
                        if let Some(&(_, at)) = values.iter().find(|(at, _)| *at == column) =>
                    {
                        assigned(&query, at, field, self.choice.is_some())
                    }
                    (Action::Write(_), Some(at)) => Ok(output(at)),
                    _ => ScalarValue::try_new_null(field.data_type()).map(lit),
                })?);
            }
        }
        let named: Vec<_> =
            changes.into_iter().enumerate().map(|(at, value)| value.alias(format!("change {at}"))).collect();
        LogicalPlanBuilder::from(query).project(named)?.build()
    }
}
