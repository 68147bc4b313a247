//! What a load reads and how. Doc comments here become `kubectl explain`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Files to add to a table, in one commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Load {
    /// The PartitionTable, by its resource name or its SQL name. The Job waits until it exists.
    #[schemars(length(min = 1, max = 63))]
    pub table: String,
    /// One of the pool's sources. The Job waits until the pool has it.
    #[schemars(length(min = 1, max = 48))]
    pub source: String,
    /// Files within the source. A * or ? stays within one folder, and ** stands for any number of
    /// folders. A path that matches only folders stands for the files in them. Each path must match
    /// a file, and a file that several match is loaded once. A path may have the Job's parameters, as in
    /// ticks/$scheduled_date.csv or ticks/${scheduled_date:%Y%m%d}.csv.
    #[schemars(length(min = 1, max = 256), inner(length(min = 1, max = 1024)))]
    pub paths: Vec<String>,
    /// A SQL condition. The rows that match it are swapped for those of the files, which must all
    /// match it. It may use the Job's parameters.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 65536))]
    pub replace: Option<String>,
    /// A name for this load. If the table has taken a load of that name, nothing is loaded. It may have
    /// the Job's parameters, as a path may.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_LOAD_ID))]
    pub id: Option<String>,
    /// Whether the Job waits while a path matches no file, where otherwise it would fail. It needs
    /// activeDeadlineSeconds, which ends the wait.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wait_for_files: bool,
    #[serde(flatten)]
    pub options: ReadOptions,
}

/// The maximum length of a load's id, in characters.
pub const MAX_LOAD_ID: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadOptions {
    /// csv, json, parquet, feather or xlsx. By default each file's extension tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<FileFormat>,
    /// gzip, zstd, bzip2, zip or none. By default each file's extension tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compression: Option<Compression>,
    /// The name of the file to read in each zip archive. An archive of one file needs none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub member: Option<String>,
    /// The name of the sheet to read in each workbook. A workbook with one filled sheet needs none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub sheet: Option<String>,
    /// How JSON files hold their rows, in the words of pandas: records, columns, index, split, table
    /// or values. JSON Lines is records. By default each file's shape tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub json_orient: Option<JsonOrient>,
    /// Whether to leave out the files' columns that the table lacks. By default they are an error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_unknown_columns: Option<bool>,
    /// How timestamps are written, for strptime, such as %d/%m/%Y %H:%M. If it has no time of day,
    /// it is for dates too. By default the year must come first.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub timestamp_format: Option<String>,
    /// How the values of DATE columns are written, such as %m/%d/%Y.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub date_format: Option<String>,
    /// s, ms, us or ns: a number in a timestamp column counts these since 1970 in UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch_unit: Option<EpochUnit>,
    /// The IANA zone of timestamps that have no offset. With it, all are stored in UTC, also in a
    /// TIMESTAMP column.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// How to read the CSV files. Of these, header, columns, skipLines, nulls and keepEmptyRows are
    /// for sheets too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub csv: Option<CsvOptions>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CsvOptions {
    /// Whether a line names the columns. If not, they are in the order of columns, or else the
    /// table's. Defaults to true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    /// The character between cells. By default it is the one of comma, semicolon, tab and | that fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 3))]
    pub delimiter: Option<String>,
    /// The character around cells that hold a delimiter or a line break, or none if no cell is quoted.
    /// Defaults to a double quote.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4))]
    pub quote: Option<String>,
    /// The character before a quote within a quoted cell. Spark writes a backslash. By default such a
    /// quote is doubled.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1))]
    pub escape: Option<String>,
    /// Whether spaces around text with no quotes belong to the text. By default they are padding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_spaces: Option<bool>,
    /// The names of the cells, in order, in place of any header's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096), inner(length(max = 64)))]
    pub columns: Option<Vec<String>>,
    /// The number of lines before the header or the first row. By default a title above a header
    /// is found.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000))]
    pub skip_lines: Option<u32>,
    /// What stands for NULL beside an empty cell, in place of the usual markers.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 64)))]
    pub nulls: Option<Vec<String>>,
    /// Whether a line with only empty cells is a row of NULLs. By default it is no row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_empty_rows: Option<bool>,
    /// A point or a comma.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1))]
    pub decimal_mark: Option<String>,
    /// A comma, point, space, apostrophe or underscore. With a point, the decimal mark is a comma.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1))]
    pub thousands_separator: Option<String>,
    /// Such as windows-1252 or shift_jis. By default it is UTF-8, or what a byte-order mark says.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub encoding: Option<String>,
    /// Takes the place of the load's timestampFormat in CSV files.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub timestamp_format: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FileFormat {
    Csv,
    Json,
    Parquet,
    Feather,
    Xlsx,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum JsonOrient {
    Records,
    Columns,
    Index,
    Split,
    Table,
    Values,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    None,
    Gzip,
    Zstd,
    Bzip2,
    Zip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EpochUnit {
    S,
    Ms,
    Us,
    Ns,
}

/// What a load has read so far. None of it is in the table until the Job succeeds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoadCounts {
    /// The files that have been read to their end.
    pub files: u64,
    /// The size of those files, in bytes.
    pub bytes: u64,
    /// The rows read, also from files that are still being read.
    pub rows: u64,
    /// The rows that replace took out.
    pub replaced_rows: u64,
    /// Whether the table had taken a load with this id already, so that nothing was loaded.
    pub repeated: bool,
    /// The first few things to know that are no errors, such as a column that a file lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl fmt::Display for LoadCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = |count| format!("{count} row{}", if count == 1 { "" } else { "s" });
        match self {
            Self { repeated: true, .. } => write!(f, "loaded nothing, as a load with this id went before"),
            Self { replaced_rows: 0, .. } => write!(f, "loaded {}", rows(self.rows)),
            _ => write!(f, "loaded {} in place of {}", rows(self.rows), self.replaced_rows),
        }
    }
}
