//! Short texts, such as symbols and host names, as values of one fixed size.
//!
//! Copying, comparing or hashing a text takes a call for each row. For a fixed size, it takes a few instructions.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};

use crate::Result;

const SHORT: usize = 16;

/// What [`text_numbers`] gives for every text that is not short.
pub const LONG_TEXT: u128 = u128::MAX;

/// For each text of under 16 bytes, a number that no other text has. The number of a NULL is meaningless.
pub fn text_numbers(texts: &StringArray) -> impl ExactSizeIterator<Item = u128> {
    let bytes = texts.value_data();
    texts.value_offsets().windows(2).map(move |ends| {
        let (rest, length) = (&bytes[ends[0] as usize..], (ends[1] - ends[0]) as usize);
        let leading = match rest.first_chunk() {
            _ if length >= SHORT => return LONG_TEXT,
            Some(&leading) => u128::from_le_bytes(leading),
            None => rest.iter().rfold(0, |number, &byte| number << 8 | u128::from(byte)),
        };
        leading & !(u128::MAX << (8 * length)) | (length as u128) << 120
    })
}

/// Writes out a few texts for many rows, as results and exchanges need. It has each text, padded, with its length.
pub(crate) struct ShortTexts(Vec<([u8; SHORT], usize)>);

impl ShortTexts {
    /// `None` unless every text is short, and there are far fewer texts than `rows`.
    pub fn of(texts: &StringArray, rows: usize) -> Option<Self> {
        if texts.len() > rows / 4 || i32::try_from(rows * SHORT).is_err() {
            return None;
        }
        let padded = texts.iter().map(Option::unwrap_or_default).map(|text| {
            let mut padded = [0; SHORT];
            padded.get_mut(..text.len())?.copy_from_slice(text.as_bytes());
            Some((padded, text.len()))
        });
        padded.collect::<Option<_>>().map(Self)
    }

    pub fn take(&self, positions: &[u32], nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let mut offsets = vec![0; positions.len() + 1];
        let longest = self.0.iter().map(|(_, length)| *length).max().unwrap_or_default();
        let (mut bytes, mut end) = (vec![0; positions.len() * longest + SHORT], 0);
        for (&position, offset) in positions.iter().zip(&mut offsets[1..]) {
            // The next text overwrites the padding.
            let (padded, length) = &self.0[position as usize];
            bytes[end..end + SHORT].copy_from_slice(padded);
            end += length;
            *offset = end as i32;
        }
        bytes.truncate(end);
        Ok(Arc::new(StringArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls)?))
    }
}
