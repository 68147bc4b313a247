//! Moves the `VALUES` that lie within a write's query into temporary views.
//!
//! DataFusion casts every `VALUES` there to the types of the table being written. So
//! `INSERT INTO whole SELECT x * 2 FROM (VALUES (1.5)) AS v(x)` would store 2.

use std::ops::ControlFlow;

use datafusion::common::internal_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::sqlparser::ast::{
    CreateTable, CreateView, Insert, Query, SetExpr, Statement as Sql, VisitMut, VisitorMut,
};

/// Gives the statements that must run first, each with the name of its view. `before` counts earlier views.
pub(crate) fn take_out(statement: &mut Statement, before: usize) -> Result<Vec<(String, Statement)>> {
    let mut mover = Mover { before, views: Vec::new(), is_outermost: true };
    if let Statement::Statement(sql) = statement
        && let Sql::Insert(Insert { source: Some(query), .. })
        | Sql::CreateTable(CreateTable { query: Some(query), .. }) = &mut **sql
        && let ControlFlow::Break(error) = query.visit(&mut mover)
    {
        return Err(error);
    }
    Ok(mover.views)
}

struct Mover {
    before: usize,
    views: Vec<(String, Statement)>,
    /// Its `VALUES` are the table's rows, and should have the table's types.
    is_outermost: bool,
}

impl VisitorMut for Mover {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<DataFusionError> {
        if std::mem::take(&mut self.is_outermost) && matches!(*query.body, SetExpr::Values(_)) {
            return ControlFlow::Continue(());
        }
        self.take_from(&mut query.body).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

impl Mover {
    fn take_from(&mut self, body: &mut SetExpr) -> Result<()> {
        match body {
            SetExpr::SetOperation { left, right, .. } => {
                self.take_from(left).and_then(|()| self.take_from(right))
            }
            SetExpr::Values(_) => {
                let name = format!("values {}", self.before + self.views.len());
                // The view starts with the query that is to read it, and the two change places.
                let mut view =
                    DFParser::parse_sql(&format!(r#"CREATE VIEW "{name}" AS SELECT * FROM "{name}""#))?;
                let Some(Statement::Statement(sql)) = view.front_mut() else {
                    return internal_err!("no view");
                };
                let Sql::CreateView(CreateView { query, .. }) = &mut **sql else {
                    return internal_err!("no view");
                };
                std::mem::swap(body, &mut query.body);
                self.views.extend(view.pop_front().map(|view| (name, view)));
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
