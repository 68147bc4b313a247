//! The parts that the three statements have in common.

use arrow::datatypes::Schema;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, Expr, Ident, ObjectName, TableAlias, TableFactor, TableWithJoins,
};

use crate::schemas::{ROW_NUMBER_NAME, own_name};
use crate::syntax::{error_at, last_name, quoted};

/// The schema in which each of the pool's tables has a column of row numbers.
pub(crate) const NUMBERED: &str = "being changed";

/// The parts of a correction's query.
pub(super) struct Outline {
    pub target: Target,
    pub from: Vec<TableWithJoins>,
    pub filter: Option<Expr>,
    /// Gives the position in `actions` of the one that applies. Without it, the first applies to every row.
    pub choice: Option<Expr>,
    pub actions: Vec<Action<Expr>>,
}

pub(super) enum Action<Value> {
    Delete,
    /// The row is written with these values, by the positions of their columns. It keeps its other values.
    Write(Vec<(usize, Value)>),
}

/// The table that is changed.
pub(super) struct Target {
    pub table: String,
    alias: Ident,
    numbered: TableFactor,
}

impl Target {
    pub fn new(written: &TableFactor) -> Result<Self> {
        let mut numbered = written.clone();
        let TableFactor::Table { name, alias, args: None, version: None, .. } = &mut numbered else {
            return Err(error_at(written, "only a table's present rows can be changed"));
        };
        if alias.as_ref().is_some_and(|alias| !alias.columns.is_empty()) {
            return Err(error_at(written, "the columns of the table that is changed cannot be renamed"));
        }
        let table = own_name(name)?;
        *name = ObjectName::from(vec![quoted(NUMBERED), quoted(&table)]);
        let alias = alias.get_or_insert_with(|| plain_alias(quoted(&table))).name.clone();
        Ok(Self { table, alias, numbered })
    }

    pub fn relation(&self) -> TableWithJoins {
        TableWithJoins { relation: self.numbered.clone(), joins: Vec::new() }
    }

    pub fn column(&self, name: &str) -> Expr {
        Expr::CompoundIdentifier(vec![self.alias.clone(), quoted(name)])
    }

    pub fn row_number(&self) -> Expr {
        self.column(ROW_NUMBER_NAME)
    }

    /// Finds each value's column by its name.
    pub fn place<'a>(
        &self,
        named: impl IntoIterator<Item = (&'a ObjectName, &'a Expr)>,
        columns: &Schema,
    ) -> Result<Vec<(usize, Expr)>> {
        let mut values = Vec::new();
        for (name, value) in named {
            let cause = match columns.index_of(&last_name(name)) {
                _ if name.0.len() > 1 => format!("write the column {name} without its table"),
                Err(_) => format!("table {} has no column {name}", self.table),
                Ok(at) if values.iter().any(|(known, _)| *known == at) => {
                    format!("the column {name} is given twice")
                }
                Ok(at) => {
                    values.push((at, value.clone()));
                    continue;
                }
            };
            return Err(error_at(name, cause));
        }
        Ok(values)
    }

    /// The values of a `SET` list.
    pub fn assignments(&self, list: &[Assignment], columns: &Schema) -> Result<Vec<(usize, Expr)>> {
        let mut named = Vec::new();
        for assignment in list {
            match (&assignment.target, &assignment.value) {
                (AssignmentTarget::ColumnName(name), value) => named.push((name, value)),
                (AssignmentTarget::Tuple(names), Expr::Tuple(values)) if names.len() == values.len() => {
                    named.extend(names.iter().zip(values));
                }
                _ => return Err(error_at(assignment, "a list of columns needs a list of as many values")),
            }
        }
        self.place(named, columns)
    }
}

pub(super) fn plain_alias(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: Vec::new(), at: None }
}
