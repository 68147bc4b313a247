//! A file's format and compression, as the options or else its name say.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::Path;

use dorsal_model::{Compression, FileFormat, ReadOptions};
use flate2::read::MultiGzDecoder;

use crate::error::Fault;
use crate::option::FORMAT;

/// In place of a file's name.
pub const STANDARD_INPUT: &str = "standard input";

pub(crate) type Stream = Box<dyn BufRead + Send>;

pub(crate) fn buffered(bytes: impl io::Read + Send + 'static) -> Stream {
    Box::new(BufReader::with_capacity(1 << 16, bytes))
}

#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub format: FileFormat,
    compression: Compression,
}

impl Kind {
    pub fn of(name: &str, options: &ReadOptions) -> Result<Self, Fault> {
        let name = name.to_ascii_lowercase();
        let (inner, compression) = match name.rsplit_once('.') {
            Some((inner, "gz" | "gzip")) => (inner, Compression::Gzip),
            Some((inner, "zst" | "zstd")) => (inner, Compression::Zstd),
            _ => (&*name, Compression::None),
        };
        let format = options.format.or(match inner.rsplit_once('.').map(|(_, extension)| extension) {
            Some("csv" | "tsv" | "psv" | "txt") => Some(FileFormat::Csv),
            Some("json" | "jsonl" | "ndjson") => Some(FileFormat::Json),
            Some("parquet" | "pq") => Some(FileFormat::Parquet),
            _ => (name == STANDARD_INPUT).then_some(FileFormat::Csv),
        });
        let unknown = || {
            Fault::new(format!("its name does not tell its format; give {FORMAT} as csv, json or parquet"))
        };
        Ok(Self {
            format: format.ok_or_else(unknown)?,
            compression: options.compression.unwrap_or(compression),
        })
    }

    pub fn stream(self, file: File) -> io::Result<Stream> {
        Ok(match self.compression {
            Compression::None => buffered(file),
            Compression::Gzip => buffered(MultiGzDecoder::new(file)),
            Compression::Zstd => buffered(zstd::Decoder::new(file)?),
        })
    }

    /// Parquet is read from its end, so one that is compressed or in a pipe is copied to `scratch` first.
    pub fn seekable(self, file: File, scratch: &Path) -> io::Result<File> {
        if self.compression == Compression::None && file.metadata()?.is_file() {
            return Ok(file);
        }
        let mut copy = tempfile::tempfile_in(scratch)?;
        io::copy(&mut self.stream(file)?, &mut copy)?;
        copy.rewind().map(|()| copy)
    }
}
