//! The calls that commands make on a worker. This module retries no call, since any call may have written.

use std::error::Error;

use anyhow::{Context, Result, anyhow};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::decode::{DecodedPayload, FlightRecordBatchStream};
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{CommandStatementQuery, ProstMessageExt};
use arrow_flight::{FlightClient, FlightData, FlightDescriptor, Ticket};
use bytes::Bytes;
use dorsal_crds::ScheduledJobStatus;
use dorsal_crds::model::{LoadCounts, SubtaskCounts, TableDefinition};
use dorsal_crds::schedule::TriggerRequest;
use dorsal_protocol::{FeedItem, WatchOptions, flight};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use prost::Message;
use tonic::Code;
use tonic::transport::Channel;

pub struct Connection {
    flight: FlightClient,
    tls: bool,
    /// The worker's pod, if it was chosen here.
    pub pod: Option<String>,
}

/// The copy shares the link to the worker.
impl Clone for Connection {
    fn clone(&self) -> Self {
        let mut flight = FlightClient::new_from_inner(self.flight.inner().clone());
        flight.metadata_mut().clone_from(self.flight.metadata());
        Self { flight, tls: self.tls, pod: self.pod.clone() }
    }
}

pub struct Answer {
    pub schema: SchemaRef,
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

/// The call ended without an answer from the worker, so it may or may not have taken effect.
#[derive(Debug, thiserror::Error)]
#[error("lost the connection to the worker ({0})")]
pub struct ConnectionLost(String);

/// The worker did nothing, so the call can safely go to another worker.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NothingRan(String);

/// The job was stopped, and it is certain that it wrote nothing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Cancelled(pub(super) String);

/// A worker's error is written for users, and needs no gRPC around it.
fn failure(error: FlightError) -> anyhow::Error {
    match error {
        // Only a status that the client's own transport created has a source. A worker's status has none.
        FlightError::Tonic(status) if status.source().is_some() => {
            ConnectionLost(anyhow!(status).root_cause().to_string()).into()
        }
        FlightError::Tonic(status) if status.metadata().contains_key(flight::TURNED_AWAY) => {
            NothingRan(status.message().into()).into()
        }
        FlightError::Tonic(status) if status.message().is_empty() => anyhow!(status.code()),
        FlightError::Tonic(status) if status.code() == Code::Cancelled => {
            Cancelled(status.message().into()).into()
        }
        FlightError::Tonic(status) => anyhow!(status.message().to_owned()),
        other => other.into(),
    }
}

impl Connection {
    pub(super) fn new(channel: Channel, tls: bool, token: &str, pod: Option<String>) -> Result<Self> {
        let service = FlightServiceClient::new(channel)
            .max_decoding_message_size(flight::MAX_MESSAGE_BYTES)
            .max_encoding_message_size(flight::MAX_MESSAGE_BYTES);
        let mut flight = FlightClient::new_from_inner(service);
        let bearer = flight.add_header("authorization", &format!("Bearer {token}"));
        bearer.map_err(|_| anyhow!("the token holds a line break or another control character"))?;
        Ok(Self { flight, tls, pod })
    }

    /// Converts the error of a call that precedes any work, where a lost connection means that nothing ran. Losing such
    /// a call is also the first sign that the server expected TLS.
    fn early_failure(&self, error: FlightError) -> anyhow::Error {
        match failure(error).downcast::<ConnectionLost>() {
            Ok(lost) if self.tls => NothingRan(format!("{lost} before anything ran")).into(),
            Ok(lost) => anyhow!("{lost} before anything ran; if the pool is in a cluster, write grpc+tls://"),
            Err(other) => other,
        }
    }

    /// Sends `header` with every later call.
    pub fn set_header(&mut self, header: &str, value: impl ToString) -> Result<()> {
        Ok(self.flight.add_header(header, &value.to_string())?)
    }

    pub async fn query(&mut self, script: String) -> Result<Answer> {
        let (ticket, _) = self.ticket(script).await?;
        self.fetch(ticket).await
    }

    /// Returns the script's ticket, and the tag for [`Self::progress`]. Nothing runs until the ticket is fetched.
    pub(super) async fn ticket(&mut self, script: String) -> Result<(Ticket, Bytes)> {
        let command = CommandStatementQuery { query: script, transaction_id: None };
        let descriptor = FlightDescriptor::new_cmd(command.as_any().encode_to_vec());
        let info =
            self.flight.get_flight_info(descriptor).await.map_err(|error| self.early_failure(error))?;
        let ticket = <[_; 1]>::try_from(info.endpoint).ok().and_then(|[endpoint]| endpoint.ticket);
        Ok((
            ticket.context("the server did not give one ticket for the query; is it Dorsal?")?,
            info.app_metadata,
        ))
    }

    /// `None` unless the query is running and the worker says so.
    pub(super) async fn progress(&mut self, tag: Bytes) -> Option<SubtaskCounts> {
        let reply = self.flight.do_action(flight::progress(tag)).await.ok()?.next().await?.ok()?;
        serde_json::from_slice(&reply).ok()?
    }

    pub async fn result(&mut self, job: &str) -> Result<Answer> {
        self.fetch(flight::result(job)).await
    }

    pub(super) async fn fetch(&mut self, ticket: Ticket) -> Result<Answer> {
        let mut messages = self.flight.do_get(ticket).await.map_err(failure)?.into_inner();
        while let Some(message) = messages.try_next().await.map_err(failure)? {
            if let DecodedPayload::Schema(schema) = message.payload {
                let batches = FlightRecordBatchStream::new(messages).map_err(failure).boxed();
                return Ok(Answer { schema, batches });
            }
        }
        Err(anyhow!("the server's answer has no schema; is it Dorsal?"))
    }

    /// A failure that a new connection may cure is a [`ConnectionLost`].
    pub(super) async fn watch(
        &mut self,
        options: &WatchOptions,
    ) -> Result<BoxStream<'static, Result<FeedItem>>> {
        let failure = |error| match error {
            FlightError::Tonic(status)
                if status.source().is_none()
                    && matches!(status.code(), Code::Unavailable | Code::Unauthenticated) =>
            {
                ConnectionLost(status.message().into()).into()
            }
            other => failure(other),
        };
        let messages = self.flight.do_get(flight::watch(options)).await.map_err(failure)?.into_inner();
        let items = messages.map_err(failure).try_filter_map(|message| async move {
            Ok(match (message.payload, message.inner.app_metadata) {
                (DecodedPayload::RecordBatch(rows), position) if position.is_empty() => {
                    Some(FeedItem::Rows(rows))
                }
                (DecodedPayload::RecordBatch(_), position) => {
                    Some(FeedItem::Position(String::from_utf8(position.into())?))
                }
                _ => None,
            })
        });
        Ok(items.boxed())
    }

    pub async fn describe(&mut self, table: &str) -> Result<TableDefinition> {
        let replies = self.flight.do_action(flight::describe(table)).await;
        let mut replies = replies.map_err(|error| self.early_failure(error))?;
        let reply = replies.try_next().await.map_err(failure)?.unwrap_or_default();
        serde_json::from_slice(&reply).with_context(|| {
            format!("cannot read the definition of table {table}; is dorsal older than the pool?")
        })
    }

    pub async fn log(&mut self, job: &str) -> Result<dorsal_protocol::JobLog> {
        let mut replies = self.flight.do_action(flight::log(job)).await.map_err(failure)?;
        Ok(serde_json::from_slice(&replies.try_next().await.map_err(failure)?.unwrap_or_default())?)
    }

    /// `job` is an id, or the name of a running Job.
    pub async fn cancel(&mut self, job: &str) -> Result<()> {
        let replies = self.flight.do_action(flight::cancel(job)).await.map_err(failure)?;
        replies.try_collect::<Vec<_>>().await.map(drop).map_err(failure)
    }

    /// Gives the first run's name.
    pub async fn trigger(&mut self, name: &str, request: &TriggerRequest) -> Result<String> {
        let mut replies = self.flight.do_action(flight::trigger(name, request)).await.map_err(failure)?;
        Ok(String::from_utf8(replies.try_next().await.map_err(failure)?.unwrap_or_default().into())?)
    }

    pub async fn schedule_status(&mut self, name: &str) -> Result<ScheduledJobStatus> {
        let mut replies = self.flight.do_action(flight::schedule(name)).await.map_err(failure)?;
        Ok(serde_json::from_slice(&replies.try_next().await.map_err(failure)?.unwrap_or_default())?)
    }

    pub async fn resources(&mut self, request: &crate::requests::Request) -> Result<serde_json::Value> {
        let mut replies = self.flight.do_action(flight::resources(request)).await.map_err(failure)?;
        Ok(serde_json::from_slice(&replies.try_next().await.map_err(failure)?.unwrap_or_default())?)
    }

    /// Sends the messages of a load, and returns what was committed.
    pub async fn put(
        &mut self,
        messages: impl Stream<Item = FlightData> + Send + 'static,
    ) -> Result<LoadCounts> {
        let mut replies = self.flight.do_put(messages.map(Ok)).await.map_err(failure)?;
        let reply = replies.try_next().await.map_err(failure)?;
        let reply = reply.ok_or_else(|| ConnectionLost("it did not confirm the load".into()))?;
        Ok(serde_json::from_slice(&reply.app_metadata)?)
    }
}
