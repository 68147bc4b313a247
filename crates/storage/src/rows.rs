//! How single rows are named: by their position in a segment, or by an id that stays with the row when it is rewritten.

use std::ops::{Deref, RangeInclusive};
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use base64::prelude::{BASE64_STANDARD, Engine};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

/// The name of the hidden column of ids. It is longer than a table's own column may be.
pub const ROW_ID_COLUMN: &str = "the id that each row got from the commit that added it to the table";

/// The name of an archive's last column, which has the sequence number of the record that removed each row.
pub const REMOVAL_COLUMN: &str =
    "the sequence number of the record in which each row was taken out of its table";

/// The rows of a file that an earlier state of its table did not have. Only a scan can find their positions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hidden {
    pub ids: Vec<RangeInclusive<u64>>,
    /// In an archive, the rows that this record or an earlier one removed.
    pub removed_until: Option<u64>,
}

impl Hidden {
    /// `removal` is the row's [`REMOVAL_COLUMN`], and counts only with `removed_until`.
    pub fn hides(&self, id: u64, removal: u64) -> bool {
        self.removed_until.is_some_and(|until| removal <= until)
            || self.ids.iter().any(|ids| ids.contains(&id))
    }
}

/// Some positions in one segment. It is stored as a portable Roaring bitmap, in Base64.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Positions(Arc<RoaringBitmap>);

impl Eq for Positions {}

impl Positions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For `rows` rows from `start`, whether each is outside this set. `None` if all are.
    pub fn others(&self, start: usize, rows: usize) -> Option<BooleanBuffer> {
        let mut inside = self.0.range(start as u32..(start + rows) as u32).peekable();
        inside.peek()?;
        Some(BooleanBuffer::collect_bool(rows, |at| inside.next_if_eq(&((start + at) as u32)).is_none()))
    }
}

impl Deref for Positions {
    type Target = RoaringBitmap;

    fn deref(&self) -> &RoaringBitmap {
        &self.0
    }
}

impl From<RoaringBitmap> for Positions {
    fn from(mut positions: RoaringBitmap) -> Self {
        positions.optimize();
        Self(Arc::new(positions))
    }
}

impl From<Positions> for String {
    fn from(positions: Positions) -> Self {
        let mut bytes = Vec::with_capacity(positions.serialized_size());
        positions.serialize_into(&mut bytes).expect("a vector takes any bytes");
        BASE64_STANDARD.encode(bytes)
    }
}

impl TryFrom<String> for Positions {
    type Error = std::io::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = BASE64_STANDARD.decode(text).map_err(std::io::Error::other)?;
        Ok(Self(Arc::new(RoaringBitmap::deserialize_from(&bytes[..])?)))
    }
}

/// The ids of a segment's rows. Ids are unique in the pool, and a later commit gives higher ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum RowIds {
    /// The rows have consecutive ids from this one.
    From(u64),
    /// The ids are in the file, in a column after the table's own.
    Stored { least: u64, greatest: u64 },
}

impl RowIds {
    pub(crate) fn range(self, rows: u64) -> RangeInclusive<u64> {
        match self {
            Self::From(first) => first..=first + rows - 1,
            Self::Stored { least, greatest } => least..=greatest,
        }
    }
}
