//! Tickets and prepared statements. Each holds its whole script and values, so any worker can take
//! it, also after a restart, and a client that never closes one leaks nothing.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow_flight::sql::{Command, ProstMessageExt, TicketStatementQuery};
use arrow_flight::{FlightInfo, Ticket};
use bytes::Bytes;
use dorsal_error::{Failure, Result};
use dorsal_protocol::{Statement, Within};
use dorsal_vector::ipc;
use prost::Message;
use tonic::Status;
use uuid::Uuid;

use super::codec::{command, decode};

#[derive(Clone, PartialEq, Message)]
pub(super) struct Handle {
    #[prost(string, tag = "1")]
    pub sql: String,
    /// In Arrow's stream format, or empty.
    #[prost(bytes = "bytes", tag = "2")]
    arguments: Bytes,
    /// Only in a ticket.
    #[prost(string, optional, tag = "3")]
    pub tag: Option<String>,
    /// Only in a ticket: the user who asked for it.
    #[prost(string, tag = "4")]
    user: String,
    #[prost(string, optional, tag = "5")]
    transaction: Option<String>,
    #[prost(bool, tag = "6")]
    is_prepared: bool,
}

impl Handle {
    pub fn new(sql: String, transaction: Option<String>) -> Self {
        Self { sql, transaction, ..Self::default() }
    }

    pub fn prepared(sql: String, transaction: Option<String>) -> Self {
        Self { is_prepared: true, ..Self::new(sql, transaction) }
    }

    /// A prepared statement may outlive the transaction in which it was prepared.
    pub fn within(&self) -> Within {
        match self.transaction.clone() {
            prepared_in if self.is_prepared => Within::Connection { prepared_in },
            transaction => transaction.map_or(Within::Nothing, Within::Transaction),
        }
    }

    /// The tag in the ticket that a worker gave this user for a query.
    pub fn tag_in(info: &FlightInfo, user: &str) -> Result<Uuid, Status> {
        let ticket = info.endpoint.first().and_then(|endpoint| endpoint.ticket.as_ref());
        let handle: Self = match ticket.map(|ticket| command(&ticket.ticket)).transpose()? {
            Some(Command::TicketStatementQuery(ticket)) => decode(&ticket.statement_handle)?,
            _ => Self::default(),
        };
        let tag = handle.tag.filter(|_| handle.user == user).and_then(|tag| tag.parse().ok());
        tag.ok_or_else(|| Status::not_found(format!("that FlightInfo is not for a query of {user}")))
    }

    pub fn with_arguments(self, arguments: Option<RecordBatch>) -> Result<Self, Failure> {
        let encoded = arguments.map(|rows| ipc::encode(&rows.schema(), &[rows])).transpose()?;
        Ok(Self { arguments: encoded.unwrap_or_default(), ..self })
    }

    pub fn ticket(self, tag: String, user: String) -> Ticket {
        let statement_handle = Self { tag: Some(tag), user, ..self }.encode_to_vec().into();
        Ticket::new(TicketStatementQuery { statement_handle }.as_any().encode_to_vec())
    }

    pub fn statement(self) -> Result<Statement, Status> {
        let read = |bytes| ipc::decode(bytes).and_then(|(schema, batches)| concat_batches(&schema, &batches));
        let arguments = (!self.arguments.is_empty()).then(|| read(self.arguments)).transpose();
        let arguments =
            arguments.map_err(|cause| Status::invalid_argument(format!("the handle is damaged: {cause}")))?;
        Ok(Statement { sql: self.sql, arguments })
    }
}
