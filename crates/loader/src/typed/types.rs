//! What a file's types are in SQL.

use arrow::datatypes::{DataType, Field};
use dorsal_model::ColumnType::TimestampTz;

use crate::source::Declared;

/// What the values of a column that is not nested mean. All but `Plain` are read as their bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leaf {
    /// What the Arrow type says.
    Plain,
    Uuid,
    /// Parquet's old timestamp, which is an instant.
    Int96,
    /// Parquet's months, days and milliseconds.
    Interval,
}

impl Leaf {
    /// The leaf kind of a column with this type and these leaves. A nested column itself is `Plain`.
    pub(super) fn of(data_type: &DataType, leaves: &[Self]) -> Self {
        match (data_type, leaves) {
            (DataType::FixedSizeBinary(16), [leaf @ Self::Uuid]) => *leaf,
            (DataType::FixedSizeBinary(12), [leaf @ (Self::Int96 | Self::Interval)]) => *leaf,
            _ => Self::Plain,
        }
    }
}

fn children(data_type: &DataType) -> Vec<&Field> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView, Map, Struct};
    match data_type {
        Struct(fields) => fields.iter().map(|field| &**field).collect(),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![&**item],
        FixedSizeList(item, _) | Map(item, _) => vec![&**item],
        _ => Vec::new(),
    }
}

pub(super) fn leaves(field: &Field) -> Vec<Leaf> {
    match children(field.data_type()) {
        fields if !fields.is_empty() => fields.into_iter().flat_map(leaves).collect(),
        _ if field.extension_type_name() == Some("arrow.uuid") => vec![Leaf::Uuid],
        _ => vec![Leaf::Plain],
    }
}

pub(super) fn count_leaves(data_type: &DataType) -> usize {
    children(data_type).into_iter().map(|field| count_leaves(field.data_type())).sum::<usize>().max(1)
}

pub(super) fn is_bytes(data_type: &DataType) -> bool {
    use DataType::{Binary, BinaryView, FixedSizeBinary, LargeBinary};
    matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}

/// The type of the values, if `data_type` is only a way to store them.
pub(super) fn encoded(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::Dictionary(_, values) => Some(&**values),
        DataType::RunEndEncoded(_, values) => Some(values.data_type()),
        _ => None,
    }
}

/// `None` for the type that has only NULL.
pub(super) fn declared(from: &DataType, leaves: &[Leaf]) -> Option<Declared> {
    use DataType as From;
    let from = encoded(from).unwrap_or(from);
    let foreign = |name: &str| Some(Declared::Foreign(name.into()));
    Some(Declared::As(match (Leaf::of(from, leaves), from) {
        (Leaf::Uuid, _) => return foreign("UUID"),
        (Leaf::Interval, _) | (_, From::Duration(_) | From::Interval(_)) => return foreign("INTERVAL"),
        (Leaf::Int96, _) => TimestampTz,
        (_, From::Null) => return None,
        _ if let Some(column_type) = dorsal_vector::column_type(from) => column_type,
        _ if from.is_numeric() => return foreign(&dorsal_vector::type_name(from)),
        (_, From::Struct(_)) => return foreign("STRUCT"),
        (_, From::Map(..)) => return foreign("MAP"),
        (_, From::Union(..)) => return foreign("UNION"),
        _ => return foreign("ARRAY"),
    }))
}

pub(super) fn sql_name(data_type: &DataType, leaves: &[Leaf]) -> String {
    match declared(data_type, leaves) {
        Some(Declared::As(column_type)) => column_type.to_string(),
        Some(Declared::Foreign(name)) => name,
        None => "NULL".into(),
    }
}
