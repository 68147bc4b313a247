//! Routes Flight SQL's calls, and the few of [`dorsal_protocol::flight`] beside them.
//!
//! A script runs when its ticket is fetched. Its `FlightInfo` has no schema, which makes a driver wait
//! for the first message of that fetch, and so for a write's commit.

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightService;
use arrow_flight::sql::{Command, DoPutPreparedStatementResult, DoPutUpdateResult};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo,
    HandshakeRequest, HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use dorsal_error::Result;
use dorsal_protocol::flight::{LOAD, RESULT, WATCH};
use dorsal_protocol::{Backend, Caller, Client, Rows, Statement, Within};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use prost::Message;
use tonic::{Request, Response, Status, Streaming};
use uuid::Uuid;

use super::codec::{command, decode, encode_schema, text, transaction, unsupported};
use super::handle::Handle;
use super::headers::{query_id, requested_moment, requested_share};
use super::{actions, feed, metadata, result, upload};
use crate::auth::{Directory, find_job, token};
use crate::connection::ConnectionId;

/// They come back in the handle, and gRPC clients take no larger message by default.
const MAX_QUERY_ARGUMENT_BYTES: usize = 2 << 20;
const MAX_UPDATE_ARGUMENT_BYTES: usize = 64 << 20;
/// To answer "no rows" would be wrong for the mode `replace`, which must empty the table.
const NO_MESSAGE: &str = "nothing was written: the driver sent no table, mode or rows, as ADBC does for an empty \
    frame; skip the call, or ingest pyarrow.RecordBatch.from_pylist([], schema)";

pub(crate) struct FlightSql {
    pub backend: Arc<dyn Backend>,
    pub directory: Arc<dyn Directory>,
}

type Answer<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

fn client<T>(request: &Request<T>) -> Result<Client, Status> {
    let caller: &Caller = request.extensions().get().ok_or_else(|| Status::unauthenticated("no caller"))?;
    let Some(ConnectionId(connection)) = request.extensions().get().cloned() else {
        return Err(Status::internal("the call has no connection"));
    };
    Ok(Client {
        share: requested_share(caller, request.metadata())?,
        as_of: requested_moment(request.metadata())?,
        query_id: query_id(request.metadata()),
        connection,
        ..Client::local(caller.clone())
    })
}

impl FlightSql {
    /// JDBC takes a count of -1 for a result that it has yet to fetch, and would run the script again. So only a
    /// script that ends in a query gives -1.
    async fn update(&self, client: Client, statement: Statement) -> Result<i64, Status> {
        Ok(self.backend.update(client, statement).await?.unwrap_or(-1))
    }

    async fn result(&self, caller: &Caller, name: &str) -> Result<Rows, Status> {
        let job = find_job(&*self.directory, caller, name).await?;
        Ok(self.backend.job_result(&job, name).await?)
    }
}

#[tonic::async_trait]
impl FlightService for FlightSql {
    type HandshakeStream = Replies<HandshakeResponse>;
    type ListFlightsStream = Replies<FlightInfo>;
    type DoGetStream = Replies<FlightData>;
    type DoPutStream = Replies<PutResult>;
    type DoExchangeStream = Replies<FlightData>;
    type DoActionStream = Replies<arrow_flight::Result>;
    type ListActionsStream = Replies<ActionType>;

    /// The token has been checked, as for any call. One that came as a password goes back as a bearer token.
    async fn handshake(
        &self,
        request: Request<Streaming<HandshakeRequest>>,
    ) -> Answer<Self::HandshakeStream> {
        let mut response = replies([HandshakeResponse::default()]);
        let token = token(request.metadata().as_ref());
        if let Some(bearer) = token.and_then(|token| format!("Bearer {token}").parse().ok()) {
            response.metadata_mut().insert("authorization", bearer);
        }
        Ok(response)
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Answer<FlightInfo> {
        let user = client(&request)?.caller.name;
        let sent = request.into_inner().cmd;
        let info = match target(command(&sent)?)? {
            Target::Script(handle) => {
                let tag = Uuid::new_v4().to_string();
                let endpoint = FlightEndpoint::new().with_ticket(handle.ticket(tag.clone(), user));
                FlightInfo::new().with_endpoint(endpoint).with_app_metadata(tag)
            }
            Target::Metadata(other) => FlightInfo {
                schema: encode_schema(&*metadata::columns(&*self.backend, other)?)?,
                ..FlightInfo::new()
                    .with_endpoint(FlightEndpoint::new().with_ticket(Ticket::new(sent.clone())))
            },
        };
        Ok(Response::new(info.with_descriptor(FlightDescriptor::new_cmd(sent))))
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Answer<SchemaResult> {
        let schema = match target(command(&request.get_ref().cmd)?)? {
            Target::Script(handle) => {
                let client = Client { within: handle.within(), ..client(&request)? };
                result::columns(&self.backend.describe(client, handle.sql).await?.result)
            }
            Target::Metadata(other) => metadata::columns(&*self.backend, other)?,
        };
        Ok(Response::new(SchemaResult { schema: encode_schema(&schema)? }))
    }

    async fn do_get(&self, request: Request<Ticket>) -> Answer<Self::DoGetStream> {
        let mut client = client(&request)?;
        if let Some(options) = request.get_ref().ticket.strip_prefix(WATCH.as_bytes()) {
            let options = serde_json::from_slice(options).map_err(|cause| {
                Status::invalid_argument(format!("cannot read the subscription's options: {cause}"))
            })?;
            let (changes, headers) =
                (self.backend.watch(client, options).await?, request.metadata().clone().into_headers());
            return Ok(Response::new(feed::messages(changes, self.directory.clone(), headers)?));
        }
        let rows = match command(&request.get_ref().ticket)? {
            Command::TicketStatementQuery(ticket) => {
                let mut handle: Handle = decode(&ticket.statement_handle)?;
                (client.tag, client.within) = (handle.tag.take(), handle.within());
                self.backend.query(client, handle.statement()?).await?
            }
            Command::Unknown(own) if own.type_url == RESULT => {
                self.result(&client.caller, text(&own.value)?).await?
            }
            other => {
                client.within = Within::Connection { prepared_in: None };
                let batch = metadata::rows(&*self.backend, client, other).await?;
                let schema = batch.schema();
                let rows = Rows { schema: schema.clone(), batches: stream::iter([Ok(batch)]).boxed() };
                return Ok(Response::new(result::messages(rows, schema)));
            }
        };
        let schema = result::columns(&rows.schema);
        Ok(Response::new(result::messages(rows, schema)))
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Answer<Self::DoPutStream> {
        let mut client = client(&request)?;
        let mut later = request.into_inner();
        let first = later.message().await?.ok_or_else(|| Status::invalid_argument(NO_MESSAGE))?;
        let descriptor = first.flight_descriptor.clone();
        let descriptor =
            descriptor.ok_or_else(|| Status::invalid_argument("the first message has no descriptor"))?;
        let messages = stream::iter([Ok(first)]).chain(later);
        let counted = |record_count| DoPutUpdateResult { record_count }.encode_to_vec();
        let reply = match command(&descriptor.cmd)? {
            Command::CommandStatementUpdate(update) => {
                client.within =
                    transaction(&update.transaction_id)?.map_or(Within::Nothing, Within::Transaction);
                counted(self.update(client, Statement { sql: update.query, arguments: None }).await?)
            }
            Command::CommandPreparedStatementUpdate(update) => {
                let handle: Handle = decode(&update.prepared_statement_handle)?;
                client.within = handle.within();
                let arguments = upload::arguments(messages, MAX_UPDATE_ARGUMENT_BYTES).await?;
                counted(self.update(client, Statement { sql: handle.sql, arguments }).await?)
            }
            Command::CommandPreparedStatementQuery(query) => {
                let arguments = upload::arguments(messages, MAX_QUERY_ARGUMENT_BYTES).await?;
                let bound = decode::<Handle>(&query.prepared_statement_handle)?.with_arguments(arguments)?;
                DoPutPreparedStatementResult { prepared_statement_handle: Some(bound.encode_to_vec().into()) }
                    .encode_to_vec()
            }
            Command::CommandStatementIngest(ingest) => {
                let unnamed = Within::Connection { prepared_in: None };
                client.within = transaction(&ingest.transaction_id)?.map_or(unnamed, Within::Transaction);
                let options = upload::ingest_options(ingest)?;
                counted(
                    self.backend
                        .load(client, options, upload::rows(messages).await?)
                        .await?
                        .rows
                        .cast_signed(),
                )
            }
            Command::Unknown(own) if own.type_url == LOAD => {
                let options = serde_json::from_slice(&own.value).map_err(|cause| {
                    Status::invalid_argument(format!(
                        "cannot read the load's options; is dorsal newer than the pool? ({cause})"
                    ))
                })?;
                let counts = self
                    .backend
                    .load(client, options, upload::rows(upload::until_marker(messages)).await?)
                    .await?;
                serde_json::json!(counts).to_string().into()
            }
            other => return Err(unsupported(other.type_url())),
        };
        Ok(replies([PutResult { app_metadata: reply.into() }]))
    }

    async fn do_action(&self, request: Request<Action>) -> Answer<Self::DoActionStream> {
        let reply =
            actions::perform(&*self.backend, client(&request)?, &*self.directory, request.into_inner())
                .await?;
        Ok(replies(reply.map(arrow_flight::Result::new)))
    }

    async fn list_actions(&self, _: Request<Empty>) -> Answer<Self::ListActionsStream> {
        Ok(replies(
            actions::ALL.map(|(name, does)| ActionType { r#type: name.into(), description: does.into() }),
        ))
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Answer<Self::ListFlightsStream> {
        Err(unsupported("ListFlights"))
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Answer<PollInfo> {
        Err(unsupported("PollFlightInfo"))
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> Answer<Self::DoExchangeStream> {
        Err(unsupported("DoExchange"))
    }
}

/// What a command in a `FlightDescriptor` asks for.
enum Target {
    Script(Handle),
    Metadata(Command),
}

fn target(command: Command) -> Result<Target, Status> {
    Ok(match command {
        Command::CommandStatementQuery(query) => {
            Target::Script(Handle::new(query.query, transaction(&query.transaction_id)?))
        }
        Command::CommandPreparedStatementQuery(query) => {
            Target::Script(decode(&query.prepared_statement_handle)?)
        }
        other => Target::Metadata(other),
    })
}

fn replies<T: Send + 'static>(all: impl IntoIterator<Item = T>) -> Response<Replies<T>> {
    Response::new(stream::iter(Vec::from_iter(all)).map(Ok).boxed())
}
