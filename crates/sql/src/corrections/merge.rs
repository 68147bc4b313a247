//! `MERGE INTO table USING source ON condition WHEN …`: a join of the two, in which each row takes the first `WHEN`
//! that applies.

use arrow::datatypes::Schema;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::*;

use super::outline::{Action, Outline, Target, plain_alias};
use crate::syntax::{binary, error_at, query_of, quoted, template};

/// A column that is NULL only where the join found no row of the source.
const FROM_SOURCE: &str = "whether the row of this MERGE has a row of the source, and not only of the target";

#[derive(Clone, Copy, PartialEq)]
enum Sides {
    Both,
    SourceOnly,
    TargetOnly,
}

fn sides(clause: &MergeClause) -> Sides {
    match clause.clause_kind {
        MergeClauseKind::Matched => Sides::Both,
        MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => Sides::SourceOnly,
        MergeClauseKind::NotMatchedBySource => Sides::TargetOnly,
    }
}

pub(super) fn target(merge: &Merge) -> Result<Target> {
    let Merge { merge_token: _, optimizer_hints, into: _, table, source: _, on: _, clauses, output } = merge;
    if !optimizer_hints.is_empty() || output.is_some() || clauses.is_empty() {
        return plan_err!(
            "write MERGE INTO table USING source ON condition, and then one or more WHEN clauses"
        );
    }
    Target::new(table)
}

pub(super) fn outline(merge: &Merge, columns: &Schema) -> Result<Outline> {
    let target = target(merge)?;
    let has = |wanted| merge.clauses.iter().any(|clause| sides(clause) == wanted);
    let (keeps_source, keeps_target) = (has(Sides::SourceOnly), has(Sides::TargetOnly));
    let (mut branches, mut actions, mut closed) = (Vec::new(), Vec::new(), Vec::new());
    for clause in &merge.clauses {
        if closed.contains(&sides(clause)) {
            return Err(error_at(clause, "this WHEN can never apply, since an earlier one has no condition"));
        }
        closed.extend(clause.predicate.is_none().then(|| sides(clause)));
        let is_known = |expr: Expr| Expr::IsNotNull(expr.into());
        let from_source = || Expr::Identifier(quoted(FROM_SOURCE));
        let applies = match sides(clause) {
            Sides::Both if keeps_target => {
                binary(is_known(target.row_number()), BinaryOperator::And, is_known(from_source()))
            }
            Sides::Both => is_known(target.row_number()),
            Sides::SourceOnly => Expr::IsNull(target.row_number().into()),
            Sides::TargetOnly => Expr::IsNull(from_source().into()),
        };
        let conditions = clause.predicate.iter().map(|condition| Expr::Nested(condition.clone().into()));
        let condition = conditions.fold(applies, |applies, more| binary(applies, BinaryOperator::And, more));
        let action = action(clause, merge, &target, columns)?;
        let result = if action.is_some() { number(actions.len()) } else { Expr::value(Value::Null) };
        branches.push(CaseWhen { condition, result });
        actions.extend(action);
    }
    if actions.is_empty() {
        return plan_err!("a MERGE needs a WHEN that inserts, updates or deletes");
    }
    let choice = case(branches);
    // A value is computed only for the rows that take its action, since it might fail for the others.
    for (at, action) in actions.iter_mut().enumerate() {
        let Action::Write(values) = action else { continue };
        for (_, value) in values {
            let condition = binary(choice.clone(), BinaryOperator::Eq, number(at));
            *value = case(vec![CaseWhen { condition, result: value.clone() }]);
        }
    }
    let on = JoinConstraint::On(Expr::clone(&merge.on));
    let join_operator = match (keeps_source, keeps_target) {
        (false, false) => JoinOperator::Inner(on),
        (true, false) => JoinOperator::LeftOuter(on),
        (false, true) => JoinOperator::RightOuter(on),
        (true, true) => JoinOperator::FullOuter(on),
    };
    let relation = if keeps_target { marked(&merge.source)? } else { merge.source.clone() };
    let joins = vec![Join { relation: target.relation().relation, global: false, join_operator }];
    let filter = Some(Expr::IsNotNull(choice.clone().into()));
    Ok(Outline {
        target,
        from: vec![TableWithJoins { relation, joins }],
        filter,
        choice: Some(choice),
        actions,
    })
}

/// `None` for `DO NOTHING`.
fn action(
    clause: &MergeClause,
    merge: &Merge,
    target: &Target,
    columns: &Schema,
) -> Result<Option<Action<Expr>>> {
    let all_of_source = || -> Result<_> {
        let source = source_name(&merge.source)?;
        let values = columns
            .fields()
            .iter()
            .map(|field| Expr::CompoundIdentifier(vec![source.clone(), quoted(field.name())]));
        Ok(values.enumerate().collect())
    };
    Ok(Some(Action::Write(match &clause.action {
        MergeAction::DoNothing { .. } => return Ok(None),
        MergeAction::Delete { .. } => return Ok(Some(Action::Delete)),
        MergeAction::Update(MergeUpdateExpr {
            update_token: _,
            kind,
            update_predicate: None,
            delete_predicate: None,
        }) => match kind {
            MergeUpdateKind::Set(list) => target.assignments(list, columns)?,
            MergeUpdateKind::Wildcard => all_of_source()?,
        },
        MergeAction::Insert(MergeInsertExpr {
            insert_token: _,
            columns: names,
            kind_token: _,
            kind,
            insert_predicate: None,
        }) => {
            let wanted = if names.is_empty() { columns.fields().len() } else { names.len() };
            match kind {
                MergeInsertKind::Row | MergeInsertKind::Wildcard if names.is_empty() => all_of_source()?,
                MergeInsertKind::Values(list)
                    if let [row] = &list.rows[..]
                        && row.len() == wanted =>
                {
                    match names.is_empty() {
                        true => row.iter().cloned().enumerate().collect(),
                        false => target.place(names.iter().zip(row.iter()), columns)?,
                    }
                }
                _ => {
                    return Err(error_at(
                        clause,
                        format_args!("this INSERT needs one row of {wanted} VALUES"),
                    ));
                }
            }
        }
        _ => {
            return Err(error_at(
                clause,
                "put the condition before THEN, as in WHEN MATCHED AND condition THEN",
            ));
        }
    })))
}

fn source_name(source: &TableFactor) -> Result<Ident> {
    match source {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Ok(alias.name.clone())
        }
        TableFactor::Table { name, .. }
            if let Some(last) = name.0.last().and_then(ObjectNamePart::as_ident) =>
        {
            Ok(last.clone())
        }
        _ => {
            Err(error_at(source, "the source of this MERGE must be a table, or a query with a name after it"))
        }
    }
}

/// The source with the column [`FROM_SOURCE`].
fn marked(source: &TableFactor) -> Result<TableFactor> {
    let from = vec![TableWithJoins { relation: source.clone(), joins: Vec::new() }];
    let select = Select { from, ..template(&format!("SELECT *, true AS {}", quoted(FROM_SOURCE))) };
    let (subquery, alias) =
        (query_of(SetExpr::Select(select.into())).into(), Some(plain_alias(source_name(source)?)));
    Ok(TableFactor::Derived { lateral: false, subquery, alias, sample: None })
}

fn number(number: usize) -> Expr {
    Expr::value(Value::Number(number.to_string(), false))
}

fn case(conditions: Vec<CaseWhen>) -> Expr {
    let (case_token, end_token) = (AttachedToken::empty(), AttachedToken::empty());
    Expr::Case { case_token, end_token, operand: None, conditions, else_result: None }
}
