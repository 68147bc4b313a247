//! Typed columns into columns of other types.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::Int8Type;
use parquet::arrow::ArrowWriter;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::{Loaded, assert_refused, load, table};

fn load_as(column_type: &str, file: &[u8]) -> Result<Loaded, String> {
    load(&table(&[&format!("v {column_type}")]), "f.parquet", file)
}

fn file(array: impl Array + 'static) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter_with_nullable([("V", Arc::new(array) as ArrayRef, true)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn decimal(unscaled: i128, scale: i8) -> Vec<u8> {
    file(Decimal128Array::from(vec![unscaled]).with_precision_and_scale(30, scale).unwrap())
}

fn double(value: f64) -> Vec<u8> {
    file(Float64Array::from(vec![value]))
}

fn int96(days: i32, nanos: u32) -> Vec<u8> {
    let schema = Arc::new(parse_message_type("message m { required int96 v; }").unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let julian_day = (days + 2_440_588).cast_unsigned();
    column.typed::<Int96Type>().write_batch(&[Int96::from(vec![nanos, 0, julian_day])], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn lossless_conversions_work() {
    let in_tokyo = TimestampMillisecondArray::from(vec![1]).with_timezone("Asia/Tokyo");
    for (file, column_type, expected) in [
        (file(Int64Array::from(vec![-5])), "SMALLINT", "-5"),
        (file(UInt8Array::from(vec![255])), "BIGINT", "255"),
        (file(UInt64Array::from(vec![u64::MAX])), "DECIMAL(21,1)", "18446744073709551615.0"),
        (file(Int64Array::from(vec![1 << 60])), "DOUBLE", "1.152921504606847e18"),
        (file(Int8Array::from(vec![1])), "BOOLEAN", "true"),
        (double(2_f64.powi(62)), "BIGINT", "4611686018427387904"),
        (double(0.1), "REAL", "0.1"),
        (double(19.99), "DECIMAL(9,2)", "19.99"),
        (file(Float32Array::from(vec![0.5])), "DOUBLE", "0.5"),
        (decimal(1500, 3), "DECIMAL(9,2)", "1.50"),
        (decimal(1500, 3), "DECIMAL(30,3)", "1.500"),
        (decimal(1000, 3), "INTEGER", "1"),
        (decimal(10_010, 2), "DOUBLE", "100.1"),
        (decimal(0, 2), "REAL", "0.0"),
        (file(LargeStringArray::from(vec![" a "])), "VARCHAR", " a "),
        (file(StringViewArray::from(vec![""])), "VARCHAR", ""),
        (file(DictionaryArray::<Int8Type>::from_iter(["a"])), "VARCHAR", "a"),
        (file(BinaryArray::from_vec(vec![b"a"])), "VARCHAR", "a"),
        (file(LargeBinaryArray::from_vec(vec![b"\xff"])), "BYTEA", "ff"),
        (file(StringArray::from(vec!["2024-03-01"])), "DATE", "2024-03-01"),
        (file(NullArray::new(1)), "TIMESTAMPTZ", "<null>"),
        (file(Int32Array::from(vec![20_240_301])), "DATE", "2024-03-01"),
        (file(Int32Array::new_null(1)), "DATE", "<null>"),
        (file(Date32Array::from(vec![-1])), "TIMESTAMP", "1969-12-31T00:00:00"),
        (file(TimestampSecondArray::from(vec![-86_400])), "DATE", "1969-12-31"),
        (
            file(TimestampMicrosecondArray::from(vec![1]).with_timezone("UTC")),
            "TIMESTAMP",
            "1970-01-01T00:00:00.000001",
        ),
        (file(in_tokyo), "TIMESTAMPTZ", "1970-01-01T00:00:00.001Z"),
        (file(Time32MillisecondArray::from(vec![1])), "TIME", "00:00:00.001"),
        (int96(-1, 1), "TIMESTAMP", "1969-12-31T00:00:00.000000001"),
        (int96(2_932_896, 0), "DATE", "9999-12-31"),
    ] {
        assert_eq!(load_as(column_type, &file).unwrap().rows, [expected], "{column_type}");
    }
}

#[test]
fn conversions_that_lose_anything_are_refused() {
    let in_tokyo = TimestampMillisecondArray::from(vec![0]).with_timezone("Asia/Tokyo");
    for (file, column_type, expected) in [
        (file(Int32Array::from(vec![1, 32_768])), "SMALLINT", "row 2, column v: cannot load \"32768\""),
        (file(UInt64Array::from(vec![u64::MAX])), "BIGINT", "range"),
        (file(Int64Array::from(vec![i64::MAX])), "DOUBLE", "all its digits"),
        (file(Int32Array::from(vec![16_777_217])), "REAL", "all its digits"),
        (file(Int32Array::from(vec![2])), "BOOLEAN", "neither 0 nor 1"),
        (file(Int64Array::from(vec![None, Some(7)])), "TIMESTAMP", "row 2, column v: cannot load \"7\""),
        (file(Int32Array::from(vec![19_783])), "DATE", "--date-format"),
        (double(1.5), "BIGINT", "not a whole number"),
        (double(f64::NAN), "BIGINT", "not a whole number"),
        (double(2_f64.powi(63)), "BIGINT", "range"),
        (double(1e39), "REAL", "range"),
        (double(0.1 + 0.2), "REAL", "all its digits"),
        (double(1.005), "DECIMAL(9,2)", "all its digits"),
        (decimal(1005, 3), "DECIMAL(9,2)", "all its digits"),
        (decimal(1005, 3), "BIGINT", "not a whole number"),
        (decimal(10_i128.pow(20) + 1, 2), "DOUBLE", "all its digits"),
        (file(BinaryArray::from_vec(vec![b"\xff"])), "VARCHAR", "not UTF-8"),
        (file(Date32Array::from(vec![i32::MAX])), "DATE", "year 0 to 9999"),
        (file(TimestampSecondArray::from(vec![1])), "DATE", "time of day"),
        (file(TimestampSecondArray::from(vec![1])), "TIME", "the file's column is"),
        (file(TimestampMillisecondArray::from(vec![1 << 47])), "TIMESTAMP", "to 2262-04-11"),
        (file(in_tokyo), "TIMESTAMP", "local time or UTC"),
        (file(Time32SecondArray::from(vec![86_400])), "TIME", "range"),
        (int96(2_932_896, 0), "TIMESTAMP", "cannot load \"9999-12-31T00:00:00\""),
    ] {
        assert_refused(load_as(column_type, &file), expected);
    }
}

#[test]
fn rows_are_counted_across_batches() {
    let file = file(Int32Array::from_iter_values(0..40_000));
    assert_eq!(load_as("BIGINT", &file).unwrap().rows.len(), 40_000);
    assert_refused(load_as("SMALLINT", &file), "f.parquet, row 32769, column v");
}

#[test]
fn long_values_make_short_batches() {
    let file = file(StringArray::from(vec!["x".repeat(100_000); 200]));
    assert_eq!(load_as("VARCHAR", &file).unwrap().batches, 3);
}
