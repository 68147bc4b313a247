//! Reads the rows that a client sends: a load's, or the values for a prepared statement.

use std::future::ready;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::Schema;
use arrow_flight::FlightData;
use arrow_flight::decode::{DecodedPayload, FlightRecordBatchStream};
use arrow_flight::error::FlightError;
use arrow_flight::sql::{CommandStatementIngest, TableExistsOption, TableNotExistOption};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::sql_name;
use dorsal_protocol::flight::END_OF_LOAD;
use dorsal_protocol::{IfExists, LoadOptions, Rows};
use dorsal_sql::{CATALOG, PUBLIC};
use dorsal_vector::ipc;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tonic::Status;

use super::codec::unsupported;

pub(super) trait Messages: Stream<Item = Result<FlightData, Status>> + Send + 'static {}

impl<T: Stream<Item = Result<FlightData, Status>> + Send + 'static> Messages for T {}

/// `dorsal load` ends its stream in good order also when a file is bad, so only the marker means that all is there.
pub(super) fn until_marker(messages: impl Messages) -> impl Messages {
    stream::try_unfold(messages.boxed(), |mut messages| async {
        match messages.try_next().await? {
            Some(message) if message.app_metadata == END_OF_LOAD => Ok(None),
            Some(message) => Ok(Some((message, messages))),
            None => Err(Status::aborted("the upload stopped before its end")),
        }
    })
}

fn decode(messages: impl Messages) -> FlightRecordBatchStream {
    // The message with the command may carry no rows.
    let rows = messages.try_filter(|message| ready(!message.data_header.is_empty()));
    FlightRecordBatchStream::new_from_flight_data(rows.map_err(FlightError::from))
}

fn unreadable(cause: FlightError) -> Failure {
    let cause =
        if let FlightError::Tonic(status) = &cause { status.message().into() } else { cause.to_string() };
    FailureKind::Invalid.because(format!("nothing was written: {cause}"))
}

/// Waits for the schema. An upload that ends before it has no columns.
pub(super) async fn rows(messages: impl Messages) -> Result<Rows> {
    let (mut messages, mut schema) = (decode(messages).into_inner(), Arc::new(Schema::empty()));
    if let Some(DecodedPayload::Schema(sent)) =
        messages.try_next().await.map_err(unreadable)?.map(|first| first.payload)
    {
        schema = sent;
    }
    Ok(Rows { schema, batches: FlightRecordBatchStream::new(messages).map_err(unreadable).boxed() })
}

/// `None` if there are no columns.
pub(super) async fn arguments(messages: impl Messages, most_bytes: usize) -> Result<Option<RecordBatch>> {
    let (mut rows, mut batches, mut bytes) = (decode(messages), Vec::new(), 0);
    while let Some(batch) = rows.try_next().await.map_err(unreadable)? {
        bytes += ipc::size(&batch)?;
        if bytes > most_bytes {
            return Err(FailureKind::Invalid.because(format!(
                "the bound values may have {} MiB at most; bulk ingest takes any amount",
                most_bytes >> 20
            )));
        }
        batches.push(batch);
    }
    let schema = rows.schema().filter(|schema| !schema.fields().is_empty());
    Ok(schema.map(|schema| concat_batches(schema, &batches)).transpose()?)
}

/// A bulk ingest is a load.
pub(super) fn ingest_options(ingest: CommandStatementIngest) -> Result<LoadOptions, Status> {
    let table = sql_name(&ingest.table.to_ascii_lowercase());
    if ingest.temporary {
        return Err(unsupported("ingest into a temporary table"));
    }
    if let Some(option) = ingest.options.keys().next() {
        return Err(Status::invalid_argument(format!("ingest has no option {option}")));
    }
    let is =
        |given: &Option<String>, only| given.as_deref().is_none_or(|name| name.is_empty() || name == only);
    if !is(&ingest.catalog, CATALOG) || !is(&ingest.schema, PUBLIC) {
        return Err(Status::invalid_argument(format!("only the schema {CATALOG}.{PUBLIC} can be written")));
    }
    let modes = ingest.table_definition_options.unwrap_or_default();
    let if_exists = match modes.if_exists() {
        TableExistsOption::Append => IfExists::Append,
        TableExistsOption::Replace => IfExists::Replace,
        TableExistsOption::Fail | TableExistsOption::Unspecified => IfExists::Fail,
    };
    let creates = modes.if_not_exist() == TableNotExistOption::Create;
    Ok(LoadOptions { table, creates, if_exists, ..LoadOptions::default() })
}
