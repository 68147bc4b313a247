//! The files that a command names, and the flags that say how to read them.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use dorsal_crds::model::{Column, Compression, CsvOptions, EpochUnit, FileFormat, JsonOrient, ReadOptions};
use dorsal_loader::{Inference, Proposal, Reader};
use serde::de::DeserializeOwned;

use crate::output;

pub const STANDARD_INPUT: &str = "-";

#[derive(clap::Args)]
#[command(next_help_heading = "Reading files")]
pub struct ReadingArgs {
    /// [default: by each file's extension, and csv for standard input]
    #[arg(long, value_parser = one_of::<FileFormat>(["csv", "json", "parquet", "feather", "xlsx"]))]
    format: Option<FileFormat>,
    /// [default: by each file's extension]
    #[arg(long, value_parser = one_of::<Compression>(["gzip", "zstd", "bzip2", "zip", "none"]))]
    compression: Option<Compression>,
    /// The file to read in a zip archive [default: its only file]
    #[arg(long, value_name = "NAME")]
    member: Option<String>,
    /// The sheet to read in a workbook [default: its only sheet that has cells]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// How JSON holds its rows, in the words of pandas. JSON Lines is records [default: by its shape]
    #[arg(long, value_name = "ORIENT", value_parser = one_of::<JsonOrient>(["records", "columns", "index", "split", "table", "values"]))]
    json_orient: Option<JsonOrient>,
    /// How timestamps are written: strptime's codes, such as "%d/%m/%Y %H:%M", or %s for epoch seconds
    #[arg(long, value_name = "FORMAT")]
    timestamp_format: Option<String>,
    /// How dates are written, such as %m/%d/%Y
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<String>,
    /// A number in a timestamp column counts these since 1970
    #[arg(long, value_name = "UNIT", value_parser = one_of::<EpochUnit>(["s", "ms", "us", "ns"]))]
    epoch_unit: Option<EpochUnit>,
    /// The IANA zone of timestamps that have no offset. With it, all are stored in UTC
    #[arg(long, value_name = "ZONE", alias = "timezone")]
    time_zone: Option<String>,
    #[command(flatten)]
    csv: CsvArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reading CSV")]
struct CsvArgs {
    /// The first line is a row. Its cells are in the order of --columns, or else the table's
    #[arg(long)]
    no_header: bool,
    /// The first line names the columns, even if it looks like a row
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The names of the cells, in order, in place of any header's
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Option<Vec<String>>,
    /// The character between cells, or tab [default: the one of , ; tab and | that fits]
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Option<String>,
    /// The character around cells that hold a delimiter or a line break, or none [default: "]
    #[arg(long, value_name = "CHARACTER")]
    quote: Option<String>,
    /// The character before a quote within quotes. Spark writes \ [default: a quote is doubled]
    #[arg(long, value_name = "CHARACTER")]
    escape: Option<String>,
    /// Spaces around text with no quotes belong to the text
    #[arg(long)]
    keep_spaces: bool,
    /// The lines before the header or the first row [default: a title above a header]
    #[arg(long, value_name = "N")]
    skip_lines: Option<u32>,
    /// A word for NULL, in place of the usual ones. Repeat it for several, or give "" for none
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Option<Vec<String>>,
    /// A line with only empty cells is a row of NULLs
    #[arg(long)]
    keep_empty_rows: bool,
    /// A point or a comma
    #[arg(long, value_name = "CHARACTER")]
    decimal_mark: Option<String>,
    /// A comma, point, space, apostrophe or underscore
    #[arg(long, value_name = "CHARACTER")]
    thousands_separator: Option<String>,
    /// Such as windows-1252 or shift_jis [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

/// Parses an enum by the names that its values have in a Job's spec.
fn one_of<T>(names: impl Into<PossibleValuesParser>) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    names.into().try_map(|name| serde_json::from_value(name.into()))
}

impl ReadingArgs {
    pub fn reader(self, skips_unknown_columns: bool) -> Result<Reader> {
        let Self {
            format,
            compression,
            member,
            sheet,
            json_orient,
            timestamp_format,
            date_format,
            epoch_unit,
            time_zone,
            csv,
        } = self;
        let csv = Some(CsvOptions {
            header: (csv.header || csv.no_header).then_some(csv.header),
            delimiter: csv.delimiter,
            quote: csv.quote,
            escape: csv.escape,
            keep_spaces: csv.keep_spaces.then_some(true),
            columns: csv.columns,
            skip_lines: csv.skip_lines,
            nulls: csv.nulls,
            keep_empty_rows: csv.keep_empty_rows.then_some(true),
            decimal_mark: csv.decimal_mark,
            thousands_separator: csv.thousands_separator,
            encoding: csv.encoding,
            timestamp_format: None,
        });
        let skip_unknown_columns = Some(skips_unknown_columns);
        let options = ReadOptions {
            format,
            compression,
            member,
            sheet,
            json_orient,
            skip_unknown_columns,
            timestamp_format,
            date_format,
            epoch_unit,
            time_zone,
            csv,
        };
        Ok(Reader::new(&options, std::env::temp_dir())?)
    }
}

/// The files that `paths` stand for. A folder stands for all the files below it.
pub fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (left, wanted): (Vec<_>, Vec<_>) =
        paths.iter().partition(|path| dorsal_loader::is_left_by_spark(path));
    // Skip Spark's marker and temporary files when a shell wildcard matched them beside the data. If the user named
    // only such files, load them.
    let (skipped, wanted) = if wanted.is_empty() { (wanted, left) } else { (left, wanted) };
    let notes: Vec<_> =
        skipped.iter().map(|path| format!("{} is no finished data, and is skipped", name(path))).collect();
    remark_on(&notes);
    let mut files = Vec::new();
    for path in wanted {
        let found = if path.is_dir() { dorsal_loader::files_in(path)? } else { vec![path.clone()] };
        ensure!(!found.is_empty(), "the folder {} has no files", name(path));
        files.extend(found);
    }
    Ok(files)
}

/// The columns of a table that would take the files' rows. It reads the files whole, and prints the loader's notes.
pub fn infer(
    reader: &Reader,
    files: &[PathBuf],
    open: impl Fn(&Path) -> Result<File>,
) -> Result<Vec<Column>> {
    let names: Vec<_> = files.iter().map(|file| name(file)).collect();
    reader.check_names(names.iter().map(String::as_str))?;
    let mut inference = Inference::default();
    for (file, name) in files.iter().zip(&names) {
        reader.infer(&mut inference, name, open(file)?)?;
    }
    let Proposal { mut columns, notes } = inference.proposal();
    remark_on(&notes);
    ensure!(!columns.is_empty(), "{} has no columns that a table can take", names[0]);
    // SQL reads a plain name in lower case.
    let lower: Vec<_> = columns.iter().map(|column| column.name.trim().to_lowercase()).collect();
    for (column, name) in columns.iter_mut().zip(&lower) {
        if lower.iter().filter(|other| *other == name).count() == 1 {
            column.name.clone_from(name);
        }
    }
    Ok(columns)
}

/// Prints only the first notes, since a folder may have thousands of files that each give the same note.
pub fn remark_on(notes: &[String]) {
    const MOST: usize = 50;
    notes.iter().take(MOST).for_each(|note| output::remark(note));
    if notes.len() > MOST {
        output::remark(&format!("and {} more", notes.len() - MOST));
    }
}

/// The file's name for the loader, which uses it in messages, to detect the format, and to read `key=value` folders.
pub fn name(path: &Path) -> String {
    if path == STANDARD_INPUT { dorsal_loader::STANDARD_INPUT.into() } else { path.display().to_string() }
}

pub fn open(path: &Path) -> Result<File> {
    let file = match path == STANDARD_INPUT {
        true => std::io::stdin().as_fd().try_clone_to_owned().map(File::from),
        false => File::open(path),
    };
    file.with_context(|| format!("cannot read {}", name(path)))
}
