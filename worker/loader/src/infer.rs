//! Finds a type for each column of a file, by loading the whole file as each type that could suit.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Date32Type, TimestampNanosecondType};
use dorsal_model::Column;
use dorsal_model::ColumnType::{self, *};

use crate::error::Fault;
use crate::rows::Source;
use crate::value::time::DAY;

/// The first that takes every value wins.
const CANDIDATES: [ColumnType; 9] = [
    Date,
    Timestamp,
    TimestampTz,
    BigInt,
    Double,
    Decimal { precision: 38, scale: 0 },
    Boolean,
    Time,
    Varchar,
];

/// From 1980 to 2100. A number that would be a time outside them is a number.
const LIKELY_DAYS: Range<i128> = 3_652..47_482;

struct Guess {
    types: Vec<ColumnType>,
    has_null: bool,
    has_value: bool,
}

pub(crate) fn infer(mut source: Box<dyn Source>) -> Result<Vec<Column>, Fault> {
    let guess = |at| Guess {
        types: source.declared(at).map_or(CANDIDATES.into(), |declared| vec![declared]),
        has_null: false,
        has_value: source.declared(at).is_some(),
    };
    let mut guesses: Vec<_> = (0..source.names().len()).map(guess).collect();
    while let rows @ 1.. = source.advance()? {
        for (at, guess) in guesses.iter_mut().enumerate() {
            guess.narrow(&mut *source, at, rows);
        }
    }
    if guesses.is_empty() {
        return Err(Fault::new("the file has no columns"));
    }
    let columns = source.names().iter().zip(guesses).map(|(name, guess)| match guess.types.first() {
        Some(&first) => {
            let column_type = if guess.has_value { first } else { Varchar };
            Ok(Column { name: name.clone(), column_type, nullable: guess.has_null || !guess.has_value })
        }
        None => {
            Err(Fault { column: Some(name.clone()), ..Fault::new("no type of column can hold its values") })
        }
    });
    columns.collect()
}

impl Guess {
    fn narrow(&mut self, source: &mut dyn Source, at: usize, rows: usize) {
        let is_declared = source.declared(at).is_some();
        let texts: Vec<_> =
            (0..rows).filter(|_| !is_declared).filter_map(|row| source.text(at, row)).collect();
        let mut fewest_values = rows;
        self.types.retain(|&column_type| {
            let values = source.column(at, column_type).ok();
            let values = values.filter(|values| is_declared || is_natural(values, column_type, &texts));
            values.map(|values| fewest_values = fewest_values.min(rows - values.null_count())).is_some()
        });
        self.has_null |= fewest_values < rows;
        self.has_value |= fewest_values > 0;
    }
}

/// Whether a person would choose the type too. `007` is a code, and `5.00` a price.
fn is_natural(values: &ArrayRef, column_type: ColumnType, texts: &[String]) -> bool {
    let is_code = |text: &String| matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]);
    let has_fraction =
        |text: &String| text.rsplit_once(['.', ',']).is_some_and(|(_, digits)| digits.len() != 3);
    let has_numbers = || texts.iter().any(|text| text.parse::<f64>().is_ok());
    match column_type {
        BigInt | Decimal { .. } => !texts.iter().any(|text| is_code(text) || has_fraction(text)),
        Double | Time => !texts.iter().any(|text| is_code(text) && !text.contains(':')),
        Date if has_numbers() => {
            values.as_primitive::<Date32Type>().iter().flatten().all(|day| LIKELY_DAYS.contains(&day.into()))
        }
        Timestamp | TimestampTz if has_numbers() => {
            let mut nanos = values.as_primitive::<TimestampNanosecondType>().iter().flatten();
            nanos.all(|nanos| LIKELY_DAYS.contains(&(i128::from(nanos) / DAY)))
        }
        _ => true,
    }
}
