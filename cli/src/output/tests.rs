use std::sync::Arc;

use arrow::array::*;
use arrow::compute::concat_batches;
use dorsal_storage::Layout;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::json;

use super::*;

fn batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, array)| (name, array, true)))
        .unwrap()
}

/// Encodes the rows one batch each, so that whatever joins batches is tested too.
fn bytes(format: Format, rows: &RecordBatch) -> Result<Vec<u8>> {
    let mut encoder = format.encoder(rows.schema(), None)?;
    let mut out = Vec::new();
    for row in 0..rows.num_rows() {
        out.extend(encoder.encode(&rows.slice(row, 1))?);
    }
    out.extend(encoder.finish()?);
    Ok(out)
}

fn text(format: Format, rows: &RecordBatch) -> String {
    String::from_utf8(bytes(format, rows).unwrap()).unwrap()
}

fn read_parquet(file: Vec<u8>) -> RecordBatch {
    let reader = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(file)).unwrap();
    let schema = reader.schema().clone();
    concat_batches(&schema, &reader.build().unwrap().map(Result::unwrap).collect::<Vec<_>>()).unwrap()
}

#[test]
fn every_format_for_programs_loads_back_to_the_same_values() {
    let instants = TimestampNanosecondArray::from(vec![Some(i64::MIN), Some(i64::MAX), Some(-1), None]);
    let decimals = Decimal128Array::from(vec![Some(10_i128.pow(38) - 1), Some(-1), Some(0), None]);
    let columns: [(&str, ArrayRef); 13] = [
        ("BOOLEAN", Arc::new(BooleanArray::from(vec![Some(true), Some(false), None, None]))),
        ("SMALLINT", Arc::new(Int16Array::from(vec![i16::MIN, i16::MAX, 0, 1]))),
        ("BIGINT", Arc::new(Int64Array::from(vec![Some(i64::MIN), Some(i64::MAX), Some(0), None]))),
        ("REAL", Arc::new(Float32Array::from(vec![f32::MAX, 1e-45, 123_456_790_000.0, f32::INFINITY]))),
        ("DOUBLE", Arc::new(Float64Array::from(vec![f64::NAN, f64::NEG_INFINITY, -0.0, 0.1 + 0.2]))),
        ("DECIMAL(38,3)", Arc::new(decimals.with_precision_and_scale(38, 3).unwrap())),
        ("VARCHAR", Arc::new(StringArray::from(vec![Some(""), Some(" a "), Some("\"b\",\r\n;"), None]))),
        ("varchar", Arc::new(StringArray::from(vec!["NULL", "\u{a0}é", "\t", "007"]))),
        ("BYTEA", Arc::new(BinaryArray::from(vec![Some(&b""[..]), Some(b"\0\xff"), Some(b"ab"), None]))),
        ("DATE", Arc::new(Date32Array::from(vec![Some(-719_162), Some(2_932_896), Some(0), None]))),
        (
            "TIME",
            Arc::new(Time64NanosecondArray::from(vec![Some(0), Some(86_399_999_999_999), Some(1), None])),
        ),
        ("TIMESTAMP", Arc::new(instants.clone())),
        ("TIMESTAMPTZ", Arc::new(instants.with_timezone("UTC"))),
    ];
    let types = columns.each_ref().map(|(name, _)| json!({"name": name, "type": name, "nullable": true}));
    let definition = serde_json::from_value(json!({"columns": types, "partitionBy": [], "sortBy": []}));
    let layout = Arc::new(Layout::new(definition.unwrap()).unwrap());
    let rows = batch(columns.into());
    let folder = tempfile::tempdir().unwrap();
    let reader = dorsal_loader::Reader::new(&Default::default(), folder.path().into()).unwrap();
    for (format, name) in
        [(Format::Csv, "rows.csv"), (Format::Json, "rows.json"), (Format::Parquet, "rows.parquet")]
    {
        let path = folder.path().join(name);
        std::fs::write(&path, bytes(format, &rows).unwrap()).unwrap();
        let loaded = reader
            .rows(name, std::fs::File::open(path).unwrap(), layout.clone())
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        assert_eq!(loaded.columns(), rows.columns(), "{name}");
    }
}

#[test]
fn a_spreadsheet_gets_no_formula_and_keeps_its_numbers() {
    let texts = StringArray::from(vec!["=1+1", "-2", "@a", "\t=b", "007", "a;=c", "Ärger"]);
    let rows = batch(vec![("=x", Arc::new(texts)), ("n", Arc::new(Int32Array::from(vec![-2; 7])))]);
    let expected = "\u{feff}'=x,n\n'=1+1,-2\n'-2,-2\n'@a,-2\n\"'\t=b\",-2\n'007,-2\n\"a;=c\",-2\nÄrger,-2\n";
    assert_eq!(text(Format::Spreadsheet, &rows), expected);
}

#[test]
fn json_is_exact() {
    let floats = [Some(f64::NAN), Some(f64::NEG_INFINITY), None, Some(0.1)];
    let rows = batch(vec![
        ("n", Arc::new(Int64Array::from(vec![i64::MAX]))),
        ("none", Arc::new(StringArray::new_null(1))),
        ("real", Arc::new(Float32Array::from(vec![f32::INFINITY]))),
        (
            "list",
            Arc::new(ListArray::from_iter_primitive::<arrow::datatypes::Float64Type, _, _>([Some(floats)])),
        ),
        ("ts", Arc::new(TimestampNanosecondArray::from(vec![1]))),
    ]);
    let expected = concat!(
        r#"{"n":9223372036854775807,"none":null,"real":"Infinity","list":["NaN","-Infinity",null,0.1],"#,
        r#""ts":"1970-01-01T00:00:00.000000001"}"#,
        "\n"
    );
    assert_eq!(text(Format::Json, &rows), expected);
}

#[test]
fn a_value_with_no_text_is_an_error() {
    let rows = batch(vec![("day", Arc::new(Date32Array::from(vec![i32::MAX])))]);
    for format in [Format::Table, Format::Csv, Format::Json] {
        assert!(bytes(format, &rows).is_err(), "{format:?}");
    }
}

#[test]
fn repeated_names_lose_no_column() {
    let number = |n| Arc::new(Int32Array::from(vec![n])) as ArrayRef;
    let rows = batch(vec![("a", number(1)), ("a", number(2)), ("a_1", number(3))]);
    assert_eq!(text(Format::Csv, &rows), "a,a,a_1\n1,2,3\n");
    assert_eq!(text(Format::Json, &rows), "{\"a\":1,\"a_2\":2,\"a_1\":3}\n");
    let renamed = batch(vec![("a", number(1)), ("a_2", number(2)), ("a_1", number(3))]);
    assert_eq!(read_parquet(bytes(Format::Parquet, &rows).unwrap()), renamed);
}

#[test]
fn no_rows_still_give_the_columns() {
    let rows = batch(vec![("a", Arc::new(Int32Array::new_null(0)))]);
    assert_eq!(text(Format::Table, &rows), "+---+\n| a |\n+---+\n+---+\n");
    assert_eq!(text(Format::Csv, &rows), "a\n");
    assert_eq!(text(Format::Json, &rows), "");
    assert_eq!(read_parquet(bytes(Format::Parquet, &rows).unwrap()), rows);
}

#[test]
fn tables_escape_control_characters() {
    let rows = batch(vec![("a\r", Arc::new(StringArray::from(vec![Some("\x1b[2J\n"), None])))]);
    let cells: Vec<_> =
        text(Format::Table, &rows).lines().map(|line| line.replace(['|', ' ', '+', '-'], "")).collect();
    assert_eq!(cells, ["", r"a\r", "", r"\u{1b}[2J\n", "NULL", ""]);
}

#[test]
fn tables_align_numbers_and_wide_characters_and_fit_the_terminal() {
    let rows = batch(vec![
        ("city", Arc::new(StringArray::from(vec!["東京", "Llanfair on the Menai Strait"]))),
        ("n", Arc::new(Int64Array::from(vec![7, i64::MAX]))),
    ]);
    let within = |width| {
        let mut encoder = Format::Table.encoder(rows.schema(), width).unwrap();
        String::from_utf8([encoder.encode(&rows).unwrap(), encoder.finish().unwrap()].concat()).unwrap()
    };
    assert!(within(None).contains("| 東京                         |                   7 |\n"));
    let wrapped = within(Some(40));
    assert!(
        wrapped.lines().all(|line| line.chars().count() <= 40) && wrapped.contains(" 9223372036854775807 |"),
        "{wrapped}"
    );
    assert!(within(Some(30)).starts_with("-- row 1\ncity | 東京\nn    | 7\n-- row 2\n"));
}
