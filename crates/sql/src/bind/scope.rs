//! The columns that a `FROM` clause exposes, including the single column into which `USING` merges each pair.

use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, JoinConstraint, JoinOperator, TableFactor, Value,
};

use crate::syntax::{binary, call, error_at, last_name, name_of, quoted, search_expressions};

/// A table, subquery or function in `FROM`.
#[derive(Clone)]
pub(super) struct Relation {
    pub name: String,
    /// `None` if only DataFusion can determine the columns, as for the `UNNEST` of a struct.
    pub columns: Option<Vec<String>>,
}

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub source: Source,
}

#[derive(Clone)]
pub(super) enum Source {
    Relation(String),
    /// The value of a column that `USING` or `NATURAL` shares between two sides.
    Shared(Box<Expr>),
}

impl Column {
    pub fn of(relation: &str, name: &str) -> Self {
        Self { name: name.into(), source: Source::Relation(relation.into()) }
    }

    pub fn value(&self) -> Expr {
        match &self.source {
            Source::Relation(relation) => {
                Expr::CompoundIdentifier(vec![quoted(relation), quoted(&self.name)])
            }
            Source::Shared(value) => Expr::clone(value),
        }
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.source, Source::Shared(_))
    }
}

#[derive(Clone, Default)]
pub(super) struct Scope {
    pub relations: Vec<Relation>,
    /// What `*` stands for, and what a bare name can mean.
    pub columns: Vec<Column>,
}

impl Scope {
    pub fn of(relation: Relation) -> Self {
        let columns =
            relation.columns.iter().flatten().map(|name| Column::of(&relation.name, name)).collect();
        Self { relations: vec![relation], columns }
    }

    pub fn is_known(&self) -> bool {
        self.relations.iter().all(|relation| relation.columns.is_some())
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(move |column| column.name == name)
    }

    /// The column that a bare name refers to. `None` if no column or several columns have that name.
    pub fn only(&self, name: &str) -> Option<&Column> {
        let mut found = self.named(name);
        found.next().filter(|_| found.next().is_none())
    }

    pub fn relation(&self, name: &str) -> Option<&Relation> {
        self.relations.iter().find(|relation| relation.name == name)
    }

    /// The column that a name such as `t.price` or `price` means.
    pub fn column(&self, expr: &Expr) -> Option<Column> {
        match expr {
            Expr::Nested(inner) => self.column(inner),
            Expr::Identifier(name) => self.only(&name_of(name)).cloned(),
            Expr::CompoundIdentifier(parts) if let [.., relation, name] = &parts[..] => {
                self.relation(&name_of(relation)).map(|relation| Column::of(&relation.name, &name_of(name)))
            }
            _ => None,
        }
    }

    pub fn beside(mut self, other: Self) -> Self {
        self.relations.extend(other.relations);
        self.columns.extend(other.columns);
        self
    }

    /// Joins `right` to this scope, and rewrites the join's `USING` or `NATURAL` as `ON`. `table` is the syntax of
    /// `right`, which positions errors.
    pub fn join(mut self, mut right: Self, operator: &mut JoinOperator, table: &TableFactor) -> Result<Self> {
        use JoinOperator::*;
        match operator {
            Semi(on) => *operator = LeftSemi(on.clone()),
            Anti(on) => *operator = LeftAnti(on.clone()),
            _ => {}
        }
        let (constraint, kept) = match operator {
            Join(on) | Inner(on) | Left(on) | LeftOuter(on) | AsOf { constraint: on, .. } => (on, Kept::Left),
            Right(on) | RightOuter(on) => (on, Kept::Right),
            FullOuter(on) => (on, Kept::Both),
            LeftSemi(on) | LeftAnti(on) => (on, Kept::OnlyLeft),
            RightSemi(on) | RightAnti(on) => (on, Kept::OnlyRight),
            _ => return Ok(self.beside(right)),
        };
        let names: Vec<_> = match constraint {
            JoinConstraint::Using(_) | JoinConstraint::Natural if !self.is_known() || !right.is_known() => {
                let cause = "USING and NATURAL need the names of all columns; list them after the alias, as in AS t(a, b)";
                return Err(error_at(table, cause));
            }
            JoinConstraint::Using(names) if let Some(long) = names.iter().find(|name| name.0.len() > 1) => {
                return Err(error_at(long, format_args!("USING takes bare names, and not {long}")));
            }
            JoinConstraint::Using(names) => names.iter().map(last_name).collect(),
            JoinConstraint::Natural => {
                let names = self.columns.iter().map(|column| column.name.clone());
                names.filter(|name| right.named(name).next().is_some()).collect()
            }
            JoinConstraint::On(_) | JoinConstraint::None => return Ok(kept.of(self, right)),
        };
        let mut conditions = Vec::new();
        for name in names {
            let value = |scope: &Self, side| match scope.named(&name).count() {
                1 => Ok(scope.only(&name).expect("there is one").value()),
                0 => Err(error_at(table, format_args!("the {side} side of the join has no column {name}"))),
                _ => Err(error_at(
                    table,
                    format_args!("the {side} side of the join has several columns {name}"),
                )),
            };
            let sides = [value(&self, "left")?, value(&right, "right")?];
            conditions.push(binary(sides[0].clone(), BinaryOperator::Eq, sides[1].clone()));
            let [left_value, right_value] = sides;
            let shared = match kept {
                Kept::Left => left_value,
                Kept::Right => right_value,
                Kept::Both => call("coalesce", [left_value, right_value]),
                Kept::OnlyLeft | Kept::OnlyRight => continue,
            };
            right.columns.retain(|column| column.name != name);
            let place = self.columns.iter_mut().find(|column| column.name == name).expect("there is one");
            place.source = Source::Shared(shared.into());
        }
        let condition = conditions.into_iter().reduce(|all, next| binary(all, BinaryOperator::And, next));
        *constraint = JoinConstraint::On(condition.unwrap_or(Expr::value(Value::Boolean(true))));
        Ok(kept.of(self, right))
    }
}

/// The side whose rows a join preserves. That side supplies the shared column's value.
#[derive(Clone, Copy)]
enum Kept {
    Left,
    Right,
    Both,
    /// As in a semi join, which outputs no columns from the right side.
    OnlyLeft,
    OnlyRight,
}

impl Kept {
    fn of(self, left: Scope, right: Scope) -> Scope {
        match self {
            Self::OnlyLeft => left,
            Self::OnlyRight => right,
            _ => left.beside(right),
        }
    }
}

/// Looks `name` up in the innermost scope that has it, and returns its value if it is a shared column.
pub(super) fn shared_value(scopes: &[Scope], name: &Ident) -> Result<Option<Expr>> {
    let wanted = name_of(name);
    for scope in scopes.iter().rev() {
        match &scope.named(&wanted).collect::<Vec<_>>()[..] {
            [] if scope.is_known() => {}
            [column] if column.is_shared() => return Ok(Some(column.value())),
            // DataFusion would wrongly resolve the ambiguous name to an outer query's column.
            [_, _, ..] if scopes.len() > 1 => {
                let cause = format_args!("several tables have a column {name}; put a table's name before it");
                return Err(error_at(&Expr::Identifier(name.clone()), cause));
            }
            _ => break,
        }
    }
    Ok(None)
}

/// Refuses an aggregate in a subquery that reads only outer columns. In SQL it aggregates the outer query's rows, but
/// DataFusion would aggregate the subquery's.
pub(super) fn check_reads_own_rows(scopes: &[Scope], aggregate: &Expr) -> Result<()> {
    let [outer @ .., own] = scopes else { return Ok(()) };
    let mut reads_outer = false;
    let found_other = search_expressions(aggregate, |part| match part {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => {
            reads_outer = own.is_known()
                && own.column(part).is_none()
                && outer.iter().any(|scope| scope.column(part).is_some());
            if reads_outer { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        }
        _ => ControlFlow::Continue(()),
    });
    if reads_outer && found_other.is_continue() {
        let cause = "this aggregate reads only columns of an outer query; compute it there first, as in a WITH, and read its result here";
        return Err(error_at(aggregate, cause));
    }
    Ok(())
}
