//! Reads and writes Flight SQL's messages, and words the errors for those that are wrong.

use arrow::datatypes::Schema;
use arrow_flight::FlightInfo;
use arrow_flight::sql::{Any, Command};
use bytes::Bytes;
use dorsal_error::{Failure, Result};
use prost::Message;
use tonic::Status;
use uuid::Uuid;

pub(super) fn decode<T: Message + Default>(bytes: &Bytes) -> Result<T, Status> {
    T::decode(bytes.clone())
        .map_err(|cause| Status::invalid_argument(format!("that is not Flight SQL: {cause}")))
}

pub(super) fn command(bytes: &Bytes) -> Result<Command, Status> {
    Command::try_from(decode::<Any>(bytes)?).map_err(|cause| Status::invalid_argument(cause.to_string()))
}

pub(super) fn text(bytes: &[u8]) -> Result<&str, Status> {
    str::from_utf8(bytes).map_err(|error| Status::invalid_argument(error.to_string()))
}

pub(super) fn encode_schema(schema: &Schema) -> Result<Bytes, Failure> {
    Ok(FlightInfo::new().try_with_schema(schema)?.schema)
}

pub(super) fn unsupported(what: &str) -> Status {
    Status::unimplemented(format!("{what} is not supported"))
}

/// A driver may send an empty id for none.
pub(super) fn transaction(id: &Option<Bytes>) -> Result<Option<String>, Status> {
    id.iter().filter(|id| !id.is_empty()).map(transaction_id).next().transpose()
}

pub(super) fn transaction_id(id: &Bytes) -> Result<String, Status> {
    let id =
        Uuid::try_parse_ascii(id).map_err(|_| Status::invalid_argument("there is no such transaction"))?;
    Ok(id.to_string())
}
