//! Flight SQL, and the few calls of [`protocol`](crate::protocol) beside it.
//!
//! A ticket holds its whole query, so any worker can redeem it and none keeps state for it.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_server::FlightService;
use arrow_flight::sql::server::{FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::{
    Any, CommandStatementQuery, CommandStatementUpdate, ProstMessageExt, SqlInfo, TicketStatementQuery,
};
use arrow_flight::{Action, FlightDescriptor, FlightEndpoint, FlightInfo, PutResult, Ticket};
use dorsal_model::Share;
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status};

use super::{Caller, Directory, upload};
use crate::job::{Interactive, Rows, read_result};
use crate::protocol::{CANCEL, DESCRIBE, LOAD, PARALLELISM_HEADER, PRIORITY_HEADER, RESULT, TRIGGER};
use crate::tables::not_found;
use crate::worker::Worker;

pub(super) struct FlightSql {
    pub worker: Arc<Worker>,
    pub directory: Arc<dyn Directory>,
}

type Answer<T> = Result<Response<T>, Status>;
type Data = <FlightSql as FlightService>::DoGetStream;

impl FlightSql {
    fn describe(&self, table: &str) -> Result<Vec<u8>, Status> {
        let tables = self.worker.tables();
        let definition = tables.get(table).ok_or_else(|| not_found(table))?.layout.definition();
        serde_json::to_vec(definition).map_err(|error| Status::internal(error.to_string()))
    }

    fn job<T>(&self, request: &Request<T>) -> Result<Interactive, Status> {
        let caller =
            request.extensions().get::<Caller>().ok_or_else(|| Status::unauthenticated("no caller"))?;
        let headers = request.metadata();
        let share = Share {
            priority: number(headers, PRIORITY_HEADER, Share::PRIORITIES)?.unwrap_or(Share::DEFAULT.priority),
            parallelism: number(headers, PARALLELISM_HEADER, Share::PARALLELISMS)?
                .unwrap_or(Share::DEFAULT.parallelism),
        };
        Ok(Interactive { worker: self.worker.clone(), caller: caller.clone(), share })
    }
}

fn number<N>(headers: &MetadataMap, name: &str, allowed: RangeInclusive<N>) -> Result<Option<N>, Status>
where
    N: FromStr + PartialOrd + Display,
{
    let Some(value) = headers.get(name) else { return Ok(None) };
    match value.to_str().ok().and_then(|text| text.parse().ok()) {
        Some(number) if allowed.contains(&number) => Ok(Some(number)),
        _ => Err(Status::invalid_argument(format!(
            "{name} must be from {} to {}",
            allowed.start(),
            allowed.end()
        ))),
    }
}

fn text(bytes: &[u8]) -> Result<&str, Status> {
    str::from_utf8(bytes).map_err(|error| Status::invalid_argument(error.to_string()))
}

fn send(rows: Rows) -> Answer<Data> {
    let batches = rows.batches.map_err(|failure| FlightError::from(Status::from(failure)));
    let data = FlightDataEncoderBuilder::new().with_schema(rows.schema).build(batches);
    Ok(Response::new(data.map_err(Status::from).boxed()))
}

fn unknown(kind: &str) -> Status {
    Status::unimplemented(format!("{kind} is not supported"))
}

#[tonic::async_trait]
impl FlightSqlService for FlightSql {
    type FlightService = Self;

    async fn get_flight_info_statement(
        &self,
        command: CommandStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Answer<FlightInfo> {
        let ticket = TicketStatementQuery { statement_handle: command.query.into() };
        let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(ticket.as_any().encode_to_vec()));
        Ok(Response::new(FlightInfo::new().with_endpoint(endpoint).with_descriptor(request.into_inner())))
    }

    async fn do_get_statement(&self, ticket: TicketStatementQuery, request: Request<Ticket>) -> Answer<Data> {
        send(self.job(&request)?.query(text(&ticket.statement_handle)?.into()).await?)
    }

    /// Gives the rows that a final `INSERT` added, or -1 if the script ends otherwise.
    async fn do_put_statement_update(
        &self,
        command: CommandStatementUpdate,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        let job = self.job(&request)?;
        let mut rows = job.query(command.query).await?;
        let counts = rows.schema.fields().len() == 1 && rows.schema.field(0).name() == "count";
        let mut count = -1;
        while let Some(batch) = rows.batches.try_next().await? {
            if counts && let Some(column) = batch.column(0).as_primitive_opt::<Int64Type>() {
                count = column.values().first().copied().unwrap_or(count);
            }
        }
        Ok(count)
    }

    async fn do_get_fallback(&self, _: Request<Ticket>, command: Any) -> Answer<Data> {
        if command.type_url != RESULT {
            return Err(unknown(&command.type_url));
        }
        let name = text(&command.value)?;
        let job = self.directory.job_id(name).await?;
        let job = job.ok_or_else(|| Status::not_found(format!("this pool has no Job {name}")))?;
        send(read_result(&self.worker, &job, name).await?)
    }

    async fn do_put_fallback(
        &self,
        request: Request<PeekableFlightDataStream>,
        command: Any,
    ) -> Answer<<Self as FlightService>::DoPutStream> {
        if command.type_url != LOAD {
            return Err(unknown(&command.type_url));
        }
        let job = self.job(&request)?;
        let terms = serde_json::from_slice(&command.value).map_err(|cause| {
            Status::invalid_argument(format!(
                "cannot read the load's terms; is dorsal newer than the pool? ({cause})"
            ))
        })?;
        let counts = job.load(terms, upload::batches(request.into_inner())).await?;
        let app_metadata = serde_json::json!(counts).to_string().into();
        Ok(Response::new(stream::iter([Ok(PutResult { app_metadata })]).boxed()))
    }

    async fn do_action_fallback(
        &self,
        request: Request<Action>,
    ) -> Answer<<Self as FlightService>::DoActionStream> {
        let Action { r#type: kind, body } = request.get_ref();
        let reply = match kind.as_str() {
            DESCRIBE => Some(self.describe(text(body)?)?),
            CANCEL => self.job(&request)?.cancel(text(body)?).await.map(|()| None)?,
            TRIGGER => {
                self.job(&request)?.caller.check_may_write()?;
                let (name, time): (String, Option<String>) = serde_json::from_slice(body)
                    .map_err(|error| Status::invalid_argument(error.to_string()))?;
                Some(self.directory.trigger(&name, time.as_deref()).await?.into())
            }
            other => return Err(unknown(other)),
        };
        Ok(Response::new(stream::iter(reply.map(arrow_flight::Result::new).map(Ok)).boxed()))
    }

    async fn register_sql_info(&self, _: i32, _: &SqlInfo) {}
}
