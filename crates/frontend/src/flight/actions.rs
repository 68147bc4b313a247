//! Flight's `DoAction`.

use arrow_flight::sql::{
    ActionBeginTransactionResult, ActionCancelQueryRequest, ActionCancelQueryResult,
    ActionCreatePreparedStatementRequest, ActionCreatePreparedStatementResult, ActionEndTransactionRequest,
    Any, EndTransaction, ProstMessageExt,
};
use arrow_flight::{Action, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightInfo};
use bytes::Bytes;
use dorsal_error::Result;
use dorsal_protocol::flight::{CANCEL, DESCRIBE, LOG, PROGRESS, RESOURCES, SCHEDULE, TRIGGER};
use dorsal_protocol::{Backend, Client, Right, TicketState, Within};
use prost::Message;
use serde_json::json;
use tonic::Status;

use super::codec::{decode, encode_schema, text, transaction, transaction_id, unsupported};
use super::handle::Handle;
use super::{result, session};
use crate::auth::{Directory, find_job};

const PREPARE: &str = "CreatePreparedStatement";
const CLOSE: &str = "ClosePreparedStatement";
const BEGIN: &str = "BeginTransaction";
const END: &str = "EndTransaction";
const CANCEL_INFO: &str = "CancelFlightInfo";
const CANCEL_QUERY: &str = "CancelQuery";
const SET_OPTIONS: &str = "SetSessionOptions";
const GET_OPTIONS: &str = "GetSessionOptions";
const CLOSE_SESSION: &str = "CloseSession";

pub(super) const ALL: [(&str, &str); 16] = [
    (PREPARE, "Gives a script's handle, parameters and columns"),
    (CLOSE, "Does nothing, since no worker keeps a prepared statement"),
    (BEGIN, "Begins a transaction that spans calls"),
    (END, "Commits a transaction, or rolls it back"),
    (CANCEL_INFO, "Stops the query that a FlightInfo is for, and any later fetch of it"),
    (CANCEL_QUERY, "The same, for older clients"),
    (SET_OPTIONS, "Accepts the one catalog and schema that there are"),
    (GET_OPTIONS, "Gives the catalog and schema"),
    (CLOSE_SESSION, "Does nothing, since no worker keeps a session"),
    (CANCEL, "Stops a job by its id, or a Job by its name"),
    (DESCRIBE, "Gives a table's definition as JSON"),
    (LOG, "Gives what a Job has printed, and why it failed, as JSON"),
    (PROGRESS, "Gives the counts of a query's subtasks as JSON"),
    (RESOURCES, "Applies, gets or deletes resources, in embedded mode"),
    (SCHEDULE, "Gives a ScheduledJob's status as JSON, in embedded mode"),
    (TRIGGER, "Makes runs of a ScheduledJob, in embedded mode"),
];

/// Gives the one reply, if the action has one.
pub(super) async fn perform(
    backend: &dyn Backend,
    client: Client,
    directory: &dyn Directory,
    action: Action,
) -> Result<Option<Vec<u8>>, Status> {
    let Action { r#type: kind, body } = action;
    Ok(Some(match kind.as_str() {
        PREPARE => prepare(backend, client, unpack(&body)?).await?.as_any().encode_to_vec(),
        CLOSE => return Ok(None),
        CANCEL_INFO => {
            let info = decode::<CancelFlightInfoRequest>(&body)?.info.unwrap_or_default();
            CancelFlightInfoResult::new(cancel(backend, client, &info).await?).encode_to_vec()
        }
        CANCEL_QUERY => {
            let info = decode(&unpack::<ActionCancelQueryRequest>(&body)?.info)?;
            ActionCancelQueryResult { result: cancel(backend, client, &info).await?.into() }
                .as_any()
                .encode_to_vec()
        }
        SET_OPTIONS => session::set(&body)?,
        GET_OPTIONS => session::get(),
        CLOSE_SESSION => session::close(),
        CANCEL => return Ok(backend.cancel(client.caller, text(&body)?).await.map(|()| None)?),
        DESCRIBE => json!(backend.table_definition(text(&body)?)?).to_string().into(),
        LOG => {
            let id = find_job(directory, &client.caller, text(&body)?).await?;
            json!(backend.job_log(&id).await?).to_string().into()
        }
        PROGRESS => json!(backend.progress(&client.caller, text(&body)?)).to_string().into(),
        TRIGGER => {
            client.caller.check(Right::Write)?;
            let (name, request): (String, _) =
                serde_json::from_slice(&body).map_err(|error| Status::invalid_argument(error.to_string()))?;
            directory.trigger(&name, request).await?.into()
        }
        RESOURCES => {
            client.caller.check(Right::Write)?;
            let request =
                serde_json::from_slice(&body).map_err(|error| Status::invalid_argument(error.to_string()))?;
            directory.resources(request).await?.to_string().into()
        }
        SCHEDULE => directory.schedule_status(text(&body)?).await?.to_string().into(),
        BEGIN => {
            let transaction_id = backend.begin_transaction(&client)?.into();
            ActionBeginTransactionResult { transaction_id }.as_any().encode_to_vec()
        }
        END => return end(backend, client, unpack(&body)?).await.map(|()| None),
        other => return Err(unsupported(other)),
    }))
}

fn unpack<T: ProstMessageExt>(body: &Bytes) -> Result<T, Status> {
    let unpacked = decode::<Any>(body)?.unpack().ok().flatten();
    unpacked.ok_or_else(|| Status::invalid_argument(format!("the action needs a {}", T::type_url())))
}

async fn prepare(
    backend: &dyn Backend,
    client: Client,
    request: ActionCreatePreparedStatementRequest,
) -> Result<ActionCreatePreparedStatementResult, Status> {
    let transaction = transaction(&request.transaction_id)?;
    let client =
        Client { within: transaction.clone().map_or(Within::Nothing, Within::Transaction), ..client };
    let description = backend.describe(client, request.query.clone()).await?;
    Ok(ActionCreatePreparedStatementResult {
        prepared_statement_handle: Handle::prepared(request.query, transaction).encode_to_vec().into(),
        dataset_schema: encode_schema(&result::columns(&description.result))?,
        parameter_schema: encode_schema(&description.parameters)?,
    })
}

async fn end(
    backend: &dyn Backend,
    client: Client,
    request: ActionEndTransactionRequest,
) -> Result<(), Status> {
    let id = transaction_id(&request.transaction_id)?;
    match request.action() {
        EndTransaction::Commit => backend.commit(client, &id).await?,
        EndTransaction::Rollback => backend.roll_back(&client, &id),
        EndTransaction::Unspecified => {
            return Err(Status::invalid_argument("the action says neither commit nor roll back"));
        }
    }
    Ok(())
}

async fn cancel(backend: &dyn Backend, client: Client, info: &FlightInfo) -> Result<CancelStatus, Status> {
    let tag = Handle::tag_in(info, &client.caller.name)?;
    Ok(match backend.cancel_ticket(client.caller, tag.to_string()).await? {
        TicketState::Stopped => CancelStatus::Cancelled,
        TicketState::InDoubt | TicketState::Succeeded => CancelStatus::NotCancellable,
        TicketState::MayRun => CancelStatus::Cancelling,
    })
}
