//! Proposes a table for files. A column gets a type only if that type preserves every value in every file. Any other
//! column is `VARCHAR`, which keeps values unchanged.

mod names;
mod numbers;
mod untyped;

use arrow::array::Array;
use dorsal_model::Column;
use dorsal_model::ColumnType::{self, *};

use self::names::names_an_epoch;
use self::untyped::Untyped;
use crate::error::{Fault, quoted};
use crate::hive::Folders;
use crate::option::SKIP_UNKNOWN;
use crate::source::{Declared, Source};
use crate::value::{BadValue, Forms};

/// What the files so far have shown. [`crate::Reader::infer`] adds one.
#[derive(Default)]
pub struct Inference {
    guesses: Vec<Guess>,
    rows: u64,
    notes: Vec<String>,
}

pub struct Proposal {
    /// A column is nullable unless every row is known to have a value.
    pub columns: Vec<Column>,
    /// What the user should hear, such as why a column is text.
    pub notes: Vec<String>,
}

#[derive(Default)]
struct Guess {
    name: String,
    is_named: bool,
    /// The evidence from files that declare types. `untyped` has the evidence from text files.
    typed: Option<Choice>,
    untyped: Untyped,
    /// Why no type takes the column, if none does.
    unloadable: Option<Reason>,
}

#[derive(Clone)]
struct Choice {
    column_type: ColumnType,
    /// The number of values that are not NULL.
    values: u64,
    /// Whether a `DOUBLE` would also give back every value.
    fits_double: bool,
    /// Why the type is not what the user may expect.
    reason: Option<Reason>,
}

#[derive(Clone)]
struct Reason(String);

impl Reason {
    fn at(file: &str, source: &dyn Source, at: usize, column_type: ColumnType, bad: &BadValue) -> Self {
        Self(format!("{file}{}", Fault { column: None, ..source.refusal(at, column_type, bad) }))
    }
}

impl Inference {
    pub(crate) fn add(
        &mut self,
        file: &str,
        mut source: Box<dyn Source>,
        mut folders: Folders,
        forms: &Forms,
    ) -> Result<(), Fault> {
        let (mut guesses, mut rows) = (Vec::new(), 0);
        // The final, empty chunk is examined too. It supplies the names and types of a file that has no rows.
        loop {
            let more = source.advance()?;
            for at in 0..source.names().len() {
                if at == guesses.len() {
                    guesses.push(self.guess_for(&*source, at));
                }
                if more > 0 || source.declared(at).is_some() {
                    self.guesses[guesses[at]].narrow(file, &mut *source, at, forms)?;
                }
            }
            rows += more as u64;
            if more == 0 {
                break;
            }
        }
        for at in 0..folders.names().len() {
            let guess = self.guess_for(&folders, at);
            if !guesses.contains(&guess) {
                self.guesses[guess].untyped.narrow(file, folders.repeated(1), at, rows, forms)?;
            }
        }
        self.rows += rows;
        self.notes.extend(source.notes(None).into_iter().map(|note| format!("{file} {note}")));
        Ok(())
    }

    /// Names match as in a load: in any letter case, unless the file has two that differ only in that.
    fn guess_for(&mut self, source: &dyn Source, at: usize) -> usize {
        let (names, fold) = (source.names(), |name: &str| name.trim().to_lowercase());
        let is_alike = |guess: &Guess| fold(&guess.name) == fold(&names[at]) && !names.contains(&guess.name);
        let exact = self.guesses.iter().position(|guess| guess.name == names[at]);
        let found = exact.or_else(|| self.guesses.iter().position(is_alike)).unwrap_or_else(|| {
            self.guesses.push(Guess { name: names[at].clone(), ..Guess::default() });
            self.guesses.len() - 1
        });
        self.guesses[found].is_named |= !source.is_unnamed(at);
        found
    }

    pub fn proposal(self) -> Proposal {
        const LONGEST_NAME: usize = 64;
        let any_names_an_epoch = self.guesses.iter().any(|guess| names_an_epoch(&guess.name));
        let (mut columns, mut notes) = (Vec::new(), self.notes);
        for Guess { name, is_named, typed, untyped, unloadable } in self.guesses {
            let bad_name = || Reason(format!("a name has from 1 to {LONGEST_NAME} characters"));
            let is_valid = (1..=LONGEST_NAME).contains(&name.trim().chars().count());
            if let Some(Reason(cause)) = unloadable.or((!is_valid).then(bad_name)) {
                notes.push(format!(
                    "column {} is left out, so load with {SKIP_UNKNOWN}: {cause}",
                    quoted(&name)
                ));
                continue;
            }
            match typed.into_iter().chain(untyped.choice(&name, any_names_an_epoch)).reduce(Choice::with) {
                Some(Choice { column_type, values, reason, .. }) => {
                    notes.extend(
                        reason.map(|Reason(cause)| format!("column {name} is {column_type}: {cause}")),
                    );
                    columns.push(Column { name, column_type, nullable: values < self.rows });
                }
                None if is_named => columns.push(Column { name, column_type: Varchar, nullable: true }),
                None => {}
            }
        }
        Proposal { columns, notes }
    }
}

impl Guess {
    fn narrow(&mut self, file: &str, source: &mut dyn Source, at: usize, forms: &Forms) -> Result<(), Fault> {
        let (mut column_type, mut reason) = match source.declared(at) {
            None => return self.untyped.narrow(file, source, at, 1, forms),
            Some(Declared::As(column_type)) => (column_type, None),
            Some(Declared::Foreign(name)) => {
                (Varchar, Some(Reason(format!("a table has no {name} columns, so its values load as text"))))
            }
        };
        let values = source.column(at, column_type).or_else(|bad| {
            reason = Some(Reason::at(file, source, at, column_type, &bad));
            column_type = Varchar;
            source.column(at, Varchar)
        });
        match values {
            Ok(values) => {
                let fits_double = match column_type {
                    BigInt | Decimal { .. } => source.column(at, Double).is_ok(),
                    other => matches!(other, SmallInt | Integer | Real | Double),
                };
                let values = (values.len() - values.null_count()) as u64;
                let chunk = Choice { column_type, values, fits_double, reason };
                self.typed = self.typed.take().into_iter().chain([chunk]).reduce(Choice::with);
            }
            Err(bad) => self.unloadable = Some(Reason::at(file, source, at, Varchar, &bad)),
        }
        Ok(())
    }
}

impl Choice {
    /// Combines two choices into a choice that fits the values of both.
    fn with(self, other: Self) -> Self {
        let (first, second) = (self.column_type, other.column_type);
        let fits_double = [&self, &other].iter().all(|choice| choice.fits_double || choice.values == 0);
        // Writers give a column of NULLs whatever type they like.
        let common = match (self.values, other.values) {
            (_, 0) => Some(first),
            (0, _) => Some(second),
            _ => wider(first, second).or(fits_double.then_some(Double)),
        };
        let differ = || Reason(format!("the files have it as {first} and as {second}"));
        Self {
            column_type: common.unwrap_or(Varchar),
            values: self.values + other.values,
            fits_double,
            reason: self.reason.or(other.reason).or(common.is_none().then(differ)),
        }
    }
}

/// The type that takes all values of both, if there is one that is not text.
fn wider(first: ColumnType, second: ColumnType) -> Option<ColumnType> {
    match (first, second) {
        _ if first == second => Some(first),
        (Bytea, Varchar) | (Varchar, Bytea) => Some(Bytea),
        (SmallInt, Integer | BigInt) | (Integer, BigInt) => Some(second),
        (Integer | BigInt, SmallInt) | (BigInt, Integer) => Some(first),
        _ => {
            let (first, second) = (first.digits()?, second.digits()?);
            let (whole, scale) = (first.0.max(second.0), first.1.max(second.1));
            (whole + scale <= 38).then_some(Decimal { precision: whole + scale, scale })
        }
    }
}
