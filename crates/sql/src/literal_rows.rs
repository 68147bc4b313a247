//! A shortcut for the statement that feeds send most: an `INSERT` whose `VALUES` are all plain literals.
//!
//! Planning such a list costs far more than writing it. Here each column is converted at once, by the same function as
//! in a plan. Whatever is unusual or wrong is left to the planner, which also words the error.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, new_null_array,
};
use arrow::compute::interleave;
use arrow::datatypes::{Field, Schema};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    Expr, Insert, SetExpr, Statement as Sql, TableObject, UnaryOperator, Value,
};
use dorsal_exec::functions::assignment::{Fit, convert};
use itertools::Itertools;

use crate::bind::is_values;
use crate::schemas::own_name;
use crate::script::Step;
use crate::syntax::last_name;
use crate::{Host, Script};

/// The table and the rows, if the script is such a statement and the table can take its values.
pub(crate) fn of(script: &Script, host: &dyn Host) -> Option<(String, RecordBatch)> {
    let [Step::Sql(Statement::Statement(sql))] = &script.steps[..] else { return None };
    let Sql::Insert(Insert {
        table: TableObject::TableName(name),
        columns,
        source: Some(source),
        overwrite: false,
        ..
    }) = &**sql
    else {
        return None;
    };
    let (SetExpr::Values(values), true) = (&*source.body, is_values(source)) else { return None };
    let table = own_name(name).ok()?;
    let schema = host.layout(&table).ok()??.schema().clone();
    let listed =
        columns.iter().map(|column| schema.index_of(&last_name(column)).ok().filter(|_| column.0.len() == 1));
    let listed = if columns.is_empty() {
        Vec::from_iter(0..schema.fields().len())
    } else {
        listed.collect::<Option<_>>()?
    };
    if !listed.iter().all_unique() || values.rows.iter().any(|row| row.len() != listed.len()) {
        return None;
    }
    let columns = schema.fields().iter().enumerate().map(|(at, field)| {
        match listed.iter().position(|&column| column == at) {
            Some(cell) => column(values.rows.iter().map(|row| &row[cell]), field),
            None => Some(new_null_array(field.data_type(), values.rows.len())),
        }
    });
    // The writer names the row that has a forbidden NULL.
    let fields = schema.fields().iter().map(|field| Field::clone(field).with_nullable(true)).collect_vec();
    Some((table, RecordBatch::try_new(Arc::new(Schema::new(fields)), columns.collect::<Option<_>>()?).ok()?))
}

/// The literals of one column, by the type that the planner would give them.
#[derive(Default)]
struct Literals<'a> {
    integers: Vec<i64>,
    floats: Vec<f64>,
    texts: Vec<&'a str>,
    booleans: Vec<bool>,
}

impl<'a> Literals<'a> {
    /// Returns the literal's place in [`Self::into_arrays`].
    fn add(&mut self, cell: &'a Expr) -> Option<(usize, usize)> {
        fn push<T>(array: usize, values: &mut Vec<T>, value: T) -> Option<(usize, usize)> {
            values.push(value);
            Some((array, values.len() - 1))
        }
        let (literal, sign) = match cell {
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => (&**expr, -1_i8),
            other => (other, 1),
        };
        let Expr::Value(literal) = literal else { return None };
        match (&literal.value, sign) {
            (Value::Number(digits, false), _) if digits.contains(['.', 'e', 'E']) => {
                let number = digits.parse::<f64>().ok().filter(|number| number.is_finite())?;
                push(1, &mut self.floats, number * f64::from(sign))
            }
            (Value::Number(digits, false), _) => {
                push(0, &mut self.integers, digits.parse::<i64>().ok()? * i64::from(sign))
            }
            (Value::SingleQuotedString(text), 1) => push(2, &mut self.texts, text),
            (Value::Boolean(truth), 1) => push(3, &mut self.booleans, *truth),
            (Value::Null, 1) => Some((4, 0)),
            _ => None,
        }
    }

    /// An array for each kind of literal, and then one that holds a NULL.
    fn into_arrays(self, field: &Field) -> Option<Vec<ArrayRef>> {
        let kinds: [ArrayRef; 4] = [
            Arc::new(Int64Array::from(self.integers)),
            Arc::new(Float64Array::from(self.floats)),
            Arc::new(StringArray::from(self.texts)),
            Arc::new(BooleanArray::from(self.booleans)),
        ];
        let null = new_null_array(field.data_type(), 1);
        let converted = kinds.iter().map(|values| {
            if values.is_empty() { Some(null.clone()) } else { convert(values, field, Fit::Exact).ok() }
        });
        converted.chain([Some(null.clone())]).collect()
    }
}

fn column<'a>(cells: impl Iterator<Item = &'a Expr>, field: &Field) -> Option<ArrayRef> {
    let mut literals = Literals::default();
    let places: Vec<_> = cells.map(|cell| literals.add(cell)).collect::<Option<_>>()?;
    let arrays = literals.into_arrays(field)?;
    interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &places).ok()
}
