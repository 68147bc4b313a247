//! Maps a table's column types to Arrow's types, and Arrow's types to their names in SQL.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use dorsal_model::{ColumnType, PLAIN_TYPES, TableDefinition};

pub fn arrow_schema(definition: &TableDefinition) -> SchemaRef {
    let fields = definition.columns.iter();
    let fields =
        fields.map(|column| Field::new(&column.name, arrow_type(column.column_type), column.nullable));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// The type's name in SQL. A PartitionTable's columns have the same names.
pub fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    if let Some(plain) = PLAIN_TYPES.into_iter().find(|plain| arrow_type(*plain) == *data_type) {
        return plain.to_string();
    }
    let member = |field: &Arc<Field>| format!("{} {}", field.name(), type_name(field.data_type()));
    match data_type {
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => {
            format!("DECIMAL({digits},{scale})")
        }
        Null => "NULL".into(),
        Int8 => "TINYINT".into(),
        UInt8 => "TINYINT UNSIGNED".into(),
        UInt16 => "SMALLINT UNSIGNED".into(),
        UInt32 => "INTEGER UNSIGNED".into(),
        UInt64 => "BIGINT UNSIGNED".into(),
        Float16 => type_name(&Float32),
        LargeUtf8 | Utf8View => type_name(&Utf8),
        LargeBinary | BinaryView | FixedSizeBinary(_) => type_name(&Binary),
        Date64 => type_name(&Date32),
        Time32(_) | Time64(_) => ColumnType::Time.to_string(),
        Timestamp(_, None) => ColumnType::Timestamp.to_string(),
        Timestamp(_, Some(_)) => ColumnType::TimestampTz.to_string(),
        Interval(_) | Duration(_) => "INTERVAL".into(),
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            format!("{}[]", type_name(item.data_type()))
        }
        Struct(fields) => format!("STRUCT({})", fields.iter().map(member).collect::<Vec<_>>().join(", ")),
        Map(..) => "MAP".into(),
        Dictionary(_, values) => type_name(values),
        RunEndEncoded(_, values) => type_name(values.data_type()),
        _ => "UNION".into(),
    }
}

/// The type of a column that holds every value of this type, if a table can have one.
pub fn column_type(data_type: &DataType) -> Option<ColumnType> {
    use DataType::*;
    match data_type {
        Int8 | UInt8 => Some(ColumnType::SmallInt),
        UInt16 => Some(ColumnType::Integer),
        UInt32 => Some(ColumnType::BigInt),
        UInt64 => Some(ColumnType::Decimal { precision: 20, scale: 0 }),
        Dictionary(_, values) => column_type(values),
        RunEndEncoded(_, values) => column_type(values.data_type()),
        other => type_name(other).parse().ok(),
    }
}

fn arrow_type(column_type: ColumnType) -> DataType {
    match column_type {
        ColumnType::Boolean => DataType::Boolean,
        ColumnType::SmallInt => DataType::Int16,
        ColumnType::Integer => DataType::Int32,
        ColumnType::BigInt => DataType::Int64,
        ColumnType::Real => DataType::Float32,
        ColumnType::Double => DataType::Float64,
        ColumnType::Decimal { precision, scale } => DataType::Decimal128(precision, scale.cast_signed()),
        ColumnType::Varchar => DataType::Utf8,
        ColumnType::Bytea => DataType::Binary,
        ColumnType::Date => DataType::Date32,
        ColumnType::Time => DataType::Time64(TimeUnit::Nanosecond),
        ColumnType::Timestamp => DataType::Timestamp(TimeUnit::Nanosecond, None),
        ColumnType::TimestampTz => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
    }
}
