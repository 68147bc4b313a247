//! A load's options for CSV, checked.

use std::io::{self, BufRead};

use dorsal_model::{CsvOptions, ReadOptions};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::numbers::Marks;
use crate::error::quoted;
use crate::kind::{Stream, buffered};
use crate::option::{BadOption, DELIMITER, ENCODING, bad};
use crate::value::Forms;

#[derive(Clone)]
pub(crate) struct Dialect {
    pub(super) options: CsvOptions,
    pub(super) delimiter: Option<u8>,
    pub(super) marks: Option<Marks>,
    pub(super) forms: Forms,
    encoding: Option<&'static Encoding>,
}

impl Dialect {
    pub fn new(all: &ReadOptions) -> Result<Self, BadOption> {
        let options = all.csv.clone().unwrap_or_default();
        let marks = Marks::given(&options)?;
        let mut forms =
            Forms::new(all, options.timestamp_format.as_deref().or(all.timestamp_format.as_deref()))?;
        forms.is_point_decimal = marks.is_some();
        let encoding = options.encoding.as_deref().map(|label| {
            // Python's spellings, such as latin-1 and utf_16_le, are none of the standard's labels.
            let labels = [label.to_owned(), label.replace(['-', '_'], ""), label.replace('_', "-")];
            let known = labels.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
            known.ok_or_else(|| {
                bad(ENCODING, format!("is {}, which is no name such as windows-1252", quoted(label)))
            })
        });
        let (encoding, delimiter) =
            (encoding.transpose()?, options.delimiter.as_deref().map(delimiter).transpose()?);
        Ok(Self { options, delimiter, marks, forms, encoding })
    }

    pub(super) fn has_header(&self) -> bool {
        self.options.header != Some(false)
    }

    /// The text as UTF-8 with no byte-order mark, and whether it was converted to that.
    pub(super) fn decode(&self, mut bytes: Stream) -> io::Result<(Stream, bool)> {
        let marked = Encoding::for_bom(bytes.fill_buf()?).map(|(encoding, _)| encoding);
        let encoding = marked.or(self.encoding).filter(|&encoding| encoding != UTF_8);
        let text = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes);
        Ok((buffered(text), encoding.is_some()))
    }
}

fn delimiter(text: &str) -> Result<u8, BadOption> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => {
            Err(bad(DELIMITER, format!("is {}; give one ASCII character but a quote, or tab", quoted(text))))
        }
    }
}
