//! Opens files as a load's options say.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use dorsal_model::{Column, FileFormat, ReadOptions};
use dorsal_storage::Layout;

use crate::csv::{CsvFile, Dialect};
use crate::error::{Fault, LoadError};
use crate::infer::infer;
use crate::json::JsonFile;
use crate::kind::{Kind, Stream};
use crate::option::BadOption;
use crate::parquet::ParquetFile;
use crate::rows::{Rows, Source};
use crate::value::Forms;

pub struct Reader {
    options: ReadOptions,
    forms: Forms,
    dialect: Dialect,
    scratch: PathBuf,
    is_replacing: bool,
}

impl Reader {
    /// `scratch` is a folder for temporary files.
    pub fn new(options: &ReadOptions, scratch: PathBuf) -> Result<Self, BadOption> {
        let forms = Forms::new(options, options.timestamp_format.as_deref())?;
        Ok(Self {
            forms,
            dialect: Dialect::new(options)?,
            options: options.clone(),
            scratch,
            is_replacing: false,
        })
    }

    /// A file with no bytes, as a failed export leaves, must not take the place of rows.
    pub fn replacing(self, is_replacing: bool) -> Self {
        Self { is_replacing, ..self }
    }

    /// Finds what the names of all of a load's files show to be wrong.
    pub fn check_names<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<(), LoadError> {
        let (mut last, mut has_csv) = ("", false);
        for name in names {
            has_csv |= Kind::of(name, &self.options).map_err(located(name))?.format == FileFormat::Csv;
            last = name;
        }
        match has_csv || self.options.csv.as_ref().is_none_or(|csv| *csv == Default::default()) {
            true => Ok(()),
            false => Err(located(last)(Fault::new("there are options for CSV, but no file is CSV"))),
        }
    }

    /// Checks the file's column names, and reads no further yet.
    pub fn rows(&self, name: &str, file: File, layout: Arc<Layout>) -> Result<Rows, LoadError> {
        let skips = self.options.skip_unknown_columns == Some(true);
        let source = self.open(name, file, &layout.definition().columns, skips).map_err(located(name))?;
        Rows::new(name, source, layout, skips).map_err(located(name))
    }

    /// Columns that would take the file's rows. One is nullable only if the file has a NULL there.
    pub fn columns(&self, name: &str, file: File) -> Result<Vec<Column>, LoadError> {
        self.open(name, file, &[], false).and_then(infer).map_err(located(name))
    }

    /// `columns` is empty if there is no table yet.
    fn open(
        &self,
        name: &str,
        file: File,
        columns: &[Column],
        skips: bool,
    ) -> Result<Box<dyn Source>, Fault> {
        if file.metadata()?.is_dir() {
            return Err(Fault::new("this is a folder; name the files in it"));
        }
        let (kind, forms) = (Kind::of(name, &self.options)?, self.forms.clone());
        Ok(match kind.format {
            FileFormat::Csv => {
                Box::new(CsvFile::open(self.text(kind, file)?, &self.dialect, columns, skips)?)
            }
            FileFormat::Json => Box::new(JsonFile::open(self.text(kind, file)?, forms, columns, skips)?),
            FileFormat::Parquet => Box::new(ParquetFile::open(kind.seekable(file, &self.scratch)?, forms)?),
        })
    }

    fn text(&self, kind: Kind, file: File) -> Result<Stream, Fault> {
        let mut text = kind.stream(file)?;
        match self.is_replacing && text.fill_buf()?.is_empty() {
            true => Err(Fault::new("the file is empty; to take rows out and put none in, use DELETE")),
            false => Ok(text),
        }
    }
}

fn located(name: &str) -> impl Fn(Fault) -> LoadError {
    move |fault| LoadError { file: name.into(), fault }
}
