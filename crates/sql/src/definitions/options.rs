//! Reads the options in `CREATE TABLE … WITH (…)` and `ALTER TABLE … SET (…)`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use datafusion::common::plan_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, SqlOption, UnaryOperator, Value,
};
use dorsal_model::{
    HistoryLength, Keep, Key, Level, LevelType, MAX_REPLICATION_FACTOR, Retention, TableOptions, TimeUnit,
    proper_zone_name,
};
use itertools::Itertools;

use crate::Action;
use crate::syntax::{error_at, last_name, name_of};

const LEVELS: &str = "a level is a column, hour, day, month or year(column[, 'zone']), hash(column, buckets), \
    range(column, [bounds]) or list(column, [[values], …])";

/// The options that have not been read yet.
struct Options<'a>(BTreeMap<String, &'a Expr>);

impl<'a> Options<'a> {
    fn new(written: &'a [SqlOption]) -> Result<Self> {
        let mut options = BTreeMap::new();
        for option in written {
            let SqlOption::KeyValue { key, value } = option else {
                return plan_err!("`{option}` is not an option; write name = value");
            };
            if options.insert(name_of(key), value).is_some() {
                return plan_err!("the option {key} is given twice");
            }
        }
        Ok(Self(options))
    }

    fn take<T>(&mut self, name: &str, read: impl FnOnce(&Expr) -> Result<T>) -> Result<Option<T>> {
        self.0.remove(name).map(read).transpose()
    }

    fn take_null(&mut self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| literal(value) == Some(&Value::Null))
            && self.0.remove(name).is_some()
    }

    fn replication_factor(&mut self) -> Result<Option<usize>> {
        self.take(
            "replication_factor",
            |value| Ok(number(value, 1..=MAX_REPLICATION_FACTOR as u32)? as usize),
        )
    }

    fn retention(&mut self) -> Result<Option<Retention>> {
        match (
            self.take("retention_column", column)?,
            self.take("retention_days", |days| number(days, 1..=36_500))?,
        ) {
            (Some(column), Some(days)) => Ok(Some(Retention { column, days })),
            (None, None) => Ok(None),
            _ => plan_err!("retention_column and retention_days go together"),
        }
    }

    fn history(&mut self) -> Result<Option<HistoryLength>> {
        self.take("history", |length| text(length)?.parse().map_err(|cause| error_at(length, cause)))
    }

    fn finish(self, known: &str) -> Result<()> {
        self.0
            .keys()
            .next()
            .map_or(Ok(()), |other| plan_err!("{other} is not an option here; those are {known}"))
    }
}

pub(super) fn of_table(written: &[SqlOption], primary_key: Option<Vec<String>>) -> Result<TableOptions> {
    let mut options = Options::new(written)?;
    let columns = |list: &Expr| items(list).iter().map(column).try_collect();
    let key = match (primary_key, options.take("key", columns)?, options.take("keep", keep)?) {
        (Some(_), Some(_), _) => return plan_err!("write PRIMARY KEY or the option key, and not both"),
        (None, None, Some(_)) => return plan_err!("the option keep needs a key"),
        (primary, option, keep) => {
            primary.or(option).map(|columns| Key { columns, keep: keep.unwrap_or_default() })
        }
    };
    let table = TableOptions {
        partition_by: options.take("partition_by", |list| items(list).iter().map(level).try_collect())?,
        partition_rows: options.take("partition_rows", |rows| number(rows, 1000..=1_000_000_000))?,
        sort_by: options.take("sort_by", columns)?.unwrap_or_default(),
        key,
        replication_factor: options.replication_factor()?,
        retention: options.retention()?,
        history: options.history()?.unwrap_or_default(),
    };
    let known = "partition_by, partition_rows, sort_by, key, keep, replication_factor, history, retention_column and retention_days";
    options.finish(known).map(|()| table)
}

/// `NULL` takes a setting away.
pub(super) fn to_set(written: &[SqlOption]) -> Result<Vec<Action>> {
    let (mut options, mut actions) = (Options::new(written)?, Vec::new());
    actions.extend(options.take_null("replication_factor").then_some(Action::SetReplicationFactor(None)));
    actions.extend(options.take_null("retention_days").then_some(Action::SetRetention(None)));
    actions.extend(options.replication_factor()?.map(Some).map(Action::SetReplicationFactor));
    actions.extend(options.retention()?.map(Some).map(Action::SetRetention));
    actions.extend(options.take_null("history").then_some(Action::SetHistory(HistoryLength::DEFAULT)));
    actions.extend(options.history()?.map(Action::SetHistory));
    let known = "replication_factor, history, retention_column and retention_days; for any other, replace the table with a copy";
    options.finish(known).map(|()| actions)
}

fn expected(found: &Expr, what: &str) -> DataFusionError {
    error_at(found, format_args!("cannot read `{found}`: {what}"))
}

/// A list may be in square or round brackets, and a single item needs none.
fn items(list: &Expr) -> &[Expr] {
    match list {
        Expr::Array(array) => &array.elem,
        Expr::Tuple(items) => items,
        Expr::Nested(item) => std::slice::from_ref(item),
        item => std::slice::from_ref(item),
    }
}

fn literal(value: &Expr) -> Option<&Value> {
    if let Expr::Value(literal) = value { Some(&literal.value) } else { None }
}

fn column(name: &Expr) -> Result<String> {
    match name {
        Expr::Identifier(name) => Ok(name_of(name)),
        other => Err(expected(other, "write a column's name, without single quotes")),
    }
}

fn number(value: &Expr, range: RangeInclusive<u32>) -> Result<u32> {
    let number =
        text(value).ok().and_then(|digits| digits.parse().ok()).filter(|number| range.contains(number));
    number.ok_or_else(|| {
        expected(value, &format!("write a whole number from {} to {}", range.start(), range.end()))
    })
}

fn text(value: &Expr) -> Result<String> {
    match (value, literal(value)) {
        (_, Some(Value::SingleQuotedString(text) | Value::Number(text, false))) => Ok(text.clone()),
        (_, Some(Value::Boolean(truth))) => Ok(truth.to_string()),
        (Expr::UnaryOp { op: UnaryOperator::Minus, expr }, _)
            if matches!(literal(expr), Some(Value::Number(..))) =>
        {
            Ok(format!("-{}", text(expr)?))
        }
        _ => Err(expected(value, "write a number, or text in single quotes")),
    }
}

fn keep(value: &Expr) -> Result<Keep> {
    match text(value).or_else(|_| column(value)).unwrap_or_default().to_ascii_lowercase().as_str() {
        "first" => Ok(Keep::First),
        "last" => Ok(Keep::Last),
        _ => Err(expected(value, "keep is 'First' or 'Last'")),
    }
}

fn level(written: &Expr) -> Result<Level> {
    if let Expr::Identifier(name) = written {
        return Ok(Level::new(name_of(name), LevelType::Value));
    }
    let (function, arguments) = plain_call(written).ok_or_else(|| expected(written, LEVELS))?;
    let Some((&name, rest)) = arguments.split_first() else { return Err(expected(written, LEVELS)) };
    let (name, texts) = (column(name)?, |list: &Expr| items(list).iter().map(text).try_collect());
    let of = |level_type| Level::new(name.clone(), level_type);
    let unit = [TimeUnit::Hour, TimeUnit::Day, TimeUnit::Month, TimeUnit::Year]
        .into_iter()
        .find(|unit| format!("{unit:?}").eq_ignore_ascii_case(&function));
    Ok(match (function.as_str(), rest) {
        (_, []) if unit.is_some() => Level { unit, ..of(LevelType::Value) },
        (_, [zone]) if unit.is_some() => {
            let zone = text(zone)?;
            Level { unit, time_zone: Some(proper_zone_name(&zone).unwrap_or(zone)), ..of(LevelType::Value) }
        }
        ("hash", [buckets]) => Level { buckets: Some(number(buckets, 1..=65_536)?), ..of(LevelType::Hash) },
        ("range", [bounds]) => Level { bounds: Some(texts(bounds)?), ..of(LevelType::Range) },
        ("list", [lists]) => {
            Level { lists: Some(items(lists).iter().map(texts).try_collect()?), ..of(LevelType::List) }
        }
        _ => return Err(expected(written, LEVELS)),
    })
}

/// The function's name and arguments, if the call has nothing else.
fn plain_call(call: &Expr) -> Option<(String, Vec<&Expr>)> {
    let Expr::Function(function) = call else { return None };
    let FunctionArguments::List(list) = &function.args else { return None };
    let arguments = list.args.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    });
    let is_plain = call.to_string() == format!("{}({})", function.name, arguments.clone().join(", "));
    is_plain.then(|| (last_name(&function.name), arguments.collect()))
}
