//! JSON Lines: one object a line.
//!
//! Each value is taken as its text, so that no number passes through a float on its way.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::io::{BufRead, Cursor, Read};

use arrow::array::{Array, ArrayRef, StringArray, StringBuilder};
use dorsal_model::{Column, ColumnType, TableDefinition};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::binding::{absent_note, place_of};
use crate::error::{Fault, Place, quoted};
use crate::kind::Stream;
use crate::rows::{CHUNK_BYTES, CHUNK_ROWS, MAX_ROW_BYTES, Source};
use crate::value::{self, BadValue, Forms};

/// With no table, the keys in this much of the file are its columns.
const HEAD_BYTES: u64 = 4 << 20;
/// Data can have keys of its own, with no end to them.
const MOST_KEYS_KEPT: usize = 4096;

pub(crate) struct JsonFile {
    input: Stream,
    forms: Forms,
    columns: Vec<Column>,
    names: Vec<String>,
    skips_unknown: bool,
    places: HashMap<String, Option<usize>>,
    is_seen: Vec<bool>,
    lines_read: u64,
    chunk: Vec<StringArray>,
    lines: Vec<u64>,
}

/// An object's entries, with any key that it has twice.
struct Entries<'a>(Vec<(Text<'a>, &'a RawValue)>);

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

impl JsonFile {
    pub fn open(
        mut input: Stream,
        mut forms: Forms,
        columns: &[Column],
        skips_unknown: bool,
    ) -> Result<Self, Fault> {
        if input.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
            input.consume(3);
        }
        let (mut columns, has_table) = (columns.to_vec(), !columns.is_empty());
        if !has_table {
            let mut head = Vec::new();
            input.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
            columns = columns_of(&head);
            input = Box::new(Cursor::new(head).chain(input));
        }
        forms.is_point_decimal = true;
        let (names, is_seen) = columns.iter().map(|column| (column.name.clone(), false)).unzip();
        let (places, lines_read, chunk, lines) = Default::default();
        Ok(Self {
            input,
            forms,
            columns,
            names,
            skips_unknown: skips_unknown || !has_table,
            places,
            is_seen,
            lines_read,
            chunk,
            lines,
        })
    }

    fn place_of(&mut self, key: &str) -> Result<Option<usize>, String> {
        if let Some(&known) = self.places.get(key) {
            return Ok(known);
        }
        let place = place_of(key, &self.columns, self.skips_unknown)?;
        if self.places.len() < MOST_KEYS_KEPT {
            self.places.insert(key.into(), place);
        }
        Ok(place)
    }

    fn push(&mut self, line: &[u8], built: &mut [StringBuilder]) -> Result<(), String> {
        let not_json = |error: serde_json::Error| {
            let cause = error.to_string().replace(" at line 1 column ", " at character ");
            format!("each line must be one JSON object ({cause})")
        };
        let (Entries(entries), mut values) =
            (serde_json::from_slice(line).map_err(not_json)?, vec![None; built.len()]);
        for (Text(key), value) in &entries {
            let Some(at) = self.place_of(key)? else { continue };
            if values[at].replace(value.get()).is_some() {
                return Err(format!("{} names column {} a second time", quoted(key), self.names[at]));
            }
            self.is_seen[at] = true;
        }
        if !entries.is_empty() && values.iter().all(Option::is_none) {
            return Err("none of its keys is a column of the table".into());
        }
        for (column, value) in built.iter_mut().zip(values) {
            match value.filter(|value| *value != "null") {
                Some(text) if text.starts_with('"') => {
                    column.append_value(serde_json::from_str::<Text<'_>>(text).map_err(not_json)?.0)
                }
                other => column.append_option(other),
            }
        }
        Ok(())
    }
}

fn columns_of(head: &[u8]) -> Vec<Column> {
    let objects = head.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
    let mut columns = Vec::<Column>::new();
    for (Text(key), _) in objects.flat_map(|Entries(entries)| entries) {
        if columns.len() < MOST_KEYS_KEPT && columns.iter().all(|column| column.name != key) {
            columns.push(Column { name: key.into(), column_type: ColumnType::Varchar, nullable: true });
        }
    }
    columns
}

impl Source for JsonFile {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn advance(&mut self) -> Result<usize, Fault> {
        let mut built: Vec<_> = self.names.iter().map(|_| StringBuilder::new()).collect();
        let (mut line, mut bytes) = (Vec::new(), 0);
        self.lines.clear();
        while self.lines.len() < CHUNK_ROWS && bytes < CHUNK_BYTES {
            line.clear();
            if self.input.by_ref().take(MAX_ROW_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            (self.lines_read, bytes) = (self.lines_read + 1, bytes + line.len());
            let place = Place::Line(self.lines_read);
            if line.len() > MAX_ROW_BYTES {
                return Err(Fault::at(
                    place,
                    format!("the line is over {} MiB; put each object on its own", MAX_ROW_BYTES >> 20),
                ));
            }
            if line.trim_ascii().is_empty() {
                bytes -= line.len();
                continue;
            }
            self.push(line.trim_ascii_end(), &mut built).map_err(|cause| Fault::at(place, cause))?;
            self.lines.push(self.lines_read);
        }
        self.chunk = built.iter_mut().map(StringBuilder::finish).collect();
        Ok(self.lines.len())
    }

    fn column(&mut self, at: usize, column_type: ColumnType) -> Result<ArrayRef, BadValue> {
        value::parse(&self.chunk[at], column_type, &self.forms)
    }

    fn text(&self, at: usize, row: usize) -> Option<String> {
        self.chunk[at].is_valid(row).then(|| self.chunk[at].value(row).into())
    }

    fn place(&self, row: usize) -> Place {
        Place::Line(self.lines[row])
    }

    fn notes(&self, _: &TableDefinition) -> Vec<String> {
        let unseen =
            self.names.iter().zip(&self.is_seen).filter(|(_, is_seen)| !**is_seen && self.lines_read > 0);
        unseen.map(|(name, _)| absent_note(name)).collect()
    }
}
