//! A result as clients get it: in types that all of them read, and in messages that all of them take.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use arrow::error::ArrowError;
use arrow_flight::FlightData;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use dorsal_error::{Failure, Result};
use dorsal_protocol::Rows;
use dorsal_vector::{ipc, type_name};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use tonic::Status;

use super::features;

/// gRPC clients take 4 MiB by default.
const MESSAGE_BYTES: usize = 2 << 20;

/// The columns as they are sent, with what JDBC and ODBC show of each beyond its Arrow type.
pub(super) fn columns(schema: &Schema) -> SchemaRef {
    let described = schema.fields().iter().map(|field| {
        let field = plain(field);
        let (name, of) = (type_name(field.data_type()), field.data_type());
        let precision = name.parse().ok().and_then(features::column_size);
        let notes = [
            ("TYPE_NAME", Some(name)),
            ("PRECISION", precision.map(|digits| digits.to_string())),
            ("SCALE", scale(of).map(|digits| digits.to_string())),
        ];
        let notes =
            notes.into_iter().filter_map(|(key, value)| Some((format!("ARROW:FLIGHT:SQL:{key}"), value?)));
        let own = field.metadata().iter().map(|(key, value)| (key.clone(), value.clone()));
        Field::clone(&field).with_metadata(own.chain(notes).collect::<HashMap<_, _>>())
    });
    Arc::new(Schema::new(described.collect::<Vec<_>>()))
}

/// The digits after the point.
fn scale(of: &DataType) -> Option<i8> {
    match of {
        DataType::Decimal128(_, scale) => Some(*scale),
        DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit) => Some(match unit {
            TimeUnit::Second => 0,
            TimeUnit::Millisecond => 3,
            TimeUnit::Microsecond => 6,
            TimeUnit::Nanosecond => 9,
        }),
        other => other.is_integer().then_some(0),
    }
}

/// Without views and dictionaries. A slice of either would be sent with all the values of its parent.
fn plain(field: &FieldRef) -> FieldRef {
    let with_type = |data_type| Arc::new(Field::clone(field).with_data_type(data_type));
    with_type(match field.data_type() {
        DataType::Dictionary(_, values) => return plain(&with_type(DataType::clone(values))),
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::List(item) => DataType::List(plain(item)),
        DataType::LargeList(item) => DataType::LargeList(plain(item)),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(plain(item), *length),
        DataType::Map(entry, is_sorted) => DataType::Map(plain(entry), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain).collect()),
        _ => return field.clone(),
    })
}

/// Sends the rows under `schema`, which is their own or its [`columns`].
pub(super) fn messages(rows: Rows, schema: SchemaRef) -> BoxStream<'static, Result<FlightData, Status>> {
    // The encoder's own cut goes by the size of whole buffers, and takes all rows for equally large.
    let encoder =
        FlightDataEncoderBuilder::new().with_schema(schema.clone()).with_max_flight_data_size(usize::MAX);
    let pieces = rows
        .batches
        .map(move |batch| Ok::<_, Failure>(stream::iter(pieces(&batch?, &schema)?).map(Ok::<_, Failure>)));
    let pieces = pieces.try_flatten().map_err(|failure| FlightError::from(Status::from(failure)));
    encoder.build(pieces).map_err(Status::from).boxed()
}

/// The rows under `schema`, in batches that each fit a message.
pub(super) fn pieces(batch: &RecordBatch, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
    Ok(ipc::cut(convert(batch, schema)?, MESSAGE_BYTES)?)
}

fn convert(batch: &RecordBatch, to: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let columns =
        batch.columns().iter().zip(to.fields()).map(|(column, field)| cast(column, field.data_type()));
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(to.clone(), columns.collect::<Result<_, _>>()?, &rows)
}
