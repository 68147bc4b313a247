//! The functions that a script defines in Python. Each lasts for its script.
//!
//! An aggregate is an ordinary function of lists: its call `f(x ORDER BY ts)` becomes `f(array_agg(x ORDER BY ts))`.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::ScalarUDF;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{Statement as Sql, *};
use dorsal_exec::python::PythonFunction;

use crate::bind::{bind, sql_of};
use crate::bound_values::cast;
use crate::syntax::shorthands::{OTHER_NAMES, SHORTHANDS};
use crate::syntax::{AGGREGATE, call, edit_expressions, error_at, name_of, query_of, quoted, read, template};

/// Each takes a process for every thread that calls it.
const MOST_FUNCTIONS: usize = 16;
const FORM: &str =
    "write CREATE TEMPORARY [AGGREGATE] FUNCTION name(x DOUBLE, …) RETURNS DOUBLE LANGUAGE PYTHON AS $$ … $$";

#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    name: String,
    python: Arc<str>,
    /// The type of the result, followed by those of the parameters.
    types: Vec<DataType>,
    is_aggregate: bool,
}

/// Whether the SQL defines a function. SQL that cannot be parsed defines none.
pub fn defines_python(sql: &str) -> bool {
    let statements = read(sql, |parser| parser.parse_statements());
    statements.is_ok_and(|all| all.iter().any(|statement| definition(statement).is_some()))
}

fn definition(statement: &Statement) -> Option<&CreateFunction> {
    let Statement::Statement(sql) = statement else { return None };
    if let Sql::CreateFunction(function) = &**sql { Some(function) } else { None }
}

/// Takes the definitions out of a script's statements, and rewrites the calls of its aggregates.
pub(crate) fn take_out(statements: &mut Vec<Statement>) -> Result<Vec<Declaration>> {
    let declared: Vec<_> =
        statements.iter().filter_map(definition).map(Declaration::of).collect::<Result<_>>()?;
    if declared.is_empty() {
        return Ok(declared);
    }
    statements.retain(|statement| definition(statement).is_none());
    if statements.is_empty() {
        return plan_err!(
            "a function lasts only for its script, so send it together with the statements that call it"
        );
    } else if declared.len() > MOST_FUNCTIONS {
        return plan_err!("a script may define {MOST_FUNCTIONS} functions at most");
    }
    for sql in statements.iter_mut().filter_map(sql_of) {
        let is_stored = matches!(sql, Sql::CreateView(view) if !view.temporary);
        let rewritten = edit_expressions(sql, |expr| match expr {
            Expr::Function(written)
                if let Some(function) = declared.iter().find(|own| own.is_called_by(written)) =>
            {
                if is_stored {
                    return ControlFlow::Break(error_at(
                        &written.name,
                        "a view outlasts its script, so it cannot call the script's functions",
                    ));
                }
                let rewritten = if function.is_aggregate { over_lists(written) } else { Ok(()) };
                rewritten.map_or_else(ControlFlow::Break, ControlFlow::Continue)
            }
            _ => ControlFlow::Continue(()),
        });
        rewritten.break_value().map_or(Ok(()), Err)?;
    }
    Ok(declared)
}

fn over_lists(written: &mut Function) -> Result<()> {
    let FunctionArguments::List(list) = &written.args else { return Ok(()) };
    let skips_nulls = written.null_treatment.is_some()
        || list
            .clauses
            .iter()
            .any(|clause| matches!(clause, FunctionArgumentClause::IgnoreOrRespectNulls(_)));
    if list.args.len() > 1 && (list.duplicate_treatment.is_some() || skips_nulls) {
        return Err(error_at(
            &written.name,
            "an aggregate in Python takes DISTINCT or IGNORE NULLS only if it has one argument",
        ));
    }
    let gathered = list.args.iter().map(|argument| {
        let args =
            FunctionArguments::List(FunctionArgumentList { args: vec![argument.clone()], ..list.clone() });
        Expr::Function(Function { name: vec![Ident::new("array_agg")].into(), args, ..written.clone() })
    });
    if let Expr::Function(plain) = call("", gathered) {
        *written = Function { name: written.name.clone(), ..plain };
    }
    Ok(())
}

impl Declaration {
    fn of(written: &CreateFunction) -> Result<Self> {
        let wrong = || error_at(&written.name, FORM);
        let CreateFunction {
            or_alter: false,
            or_replace: false,
            temporary: true,
            if_not_exists: false,
            name,
            args: Some(parameters),
            return_type: Some(FunctionReturnType::DataType(result)),
            function_body:
                Some(CreateFunctionBody::AsBeforeOptions { body: Expr::Value(body), link_symbol: None }),
            behavior: None,
            called_on_null: None,
            parallel: None,
            security: None,
            set_params,
            using: None,
            language: Some(language),
            determinism_specifier: None,
            options: None,
            remote_connection: None,
        } = written
        else {
            return Err(wrong());
        };
        let (is_aggregate, name) =
            match name.0.iter().filter_map(ObjectNamePart::as_ident).collect::<Vec<_>>()[..] {
                [name] => (false, name_of(name)),
                [kind, name] if kind.value == AGGREGATE => (true, name_of(name)),
                _ => return Err(wrong()),
            };
        let types = parameters.iter().map(|OperateFunctionArg { mode, name: _, data_type, default_expr }| {
            (mode.is_none() && default_expr.is_none()).then(|| data_type.clone())
        });
        let types = std::iter::once(Some(result.clone()))
            .chain(types)
            .collect::<Option<Vec<_>>>()
            .ok_or_else(wrong)?;
        match body.value.clone().into_string() {
            Some(python)
                if name_of(language) == "python" && set_params.is_empty() && !parameters.is_empty() =>
            {
                Ok(Self { name, python: python.into(), types, is_aggregate })
            }
            _ => Err(wrong()),
        }
    }

    fn is_called_by(&self, call: &Function) -> bool {
        matches!(&call.name.0[..], [ObjectNamePart::Identifier(name)] if name_of(name) == self.name)
    }

    /// The function, for a session that has the earlier ones. The planner reads the types, as it would in a cast.
    pub async fn planned(&self, state: &SessionState) -> Result<ScalarUDF> {
        let name = &*self.name;
        let is_shorthand = OTHER_NAMES.iter().any(|(own, _)| *own == name)
            || SHORTHANDS.iter().any(|(own, ..)| *own == name);
        if is_shorthand
            || state.udf(name).is_ok()
            || state.udaf(name).is_ok()
            || state.udwf(name).is_ok()
            || state.higher_order_functions().contains_key(name)
        {
            return plan_err!("there is a function {name} already; choose another name");
        }
        let item = |(at, of): (usize, &DataType)| SelectItem::ExprWithAlias {
            expr: cast(Expr::value(Value::Null), of.clone()),
            alias: quoted(at.to_string()),
        };
        let select =
            Select { projection: self.types.iter().enumerate().map(item).collect(), ..template("SELECT *") };
        let query = Sql::Query(query_of(SetExpr::Select(select.into())).into());
        let types = bind(state, Statement::Statement(query.into())).await?.schema().inner().clone();
        Ok(PythonFunction {
            name: self.name.clone(),
            python: self.python.clone(),
            types,
            takes_groups: self.is_aggregate,
        }
        .into())
    }
}
