//! The gRPC server. It admits or refuses each call before its message is read.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_protocol::flight::{MAX_MESSAGE_BYTES, TURNED_AWAY};
use dorsal_protocol::{Backend, Caller};
use dorsal_tls::Certificates;
use futures::TryStreamExt;
use http_body_util::BodyExt;
use tokio::net::TcpListener;
use tonic::body::Body;
use tonic::codegen::http::{HeaderMap, Request};
use tonic::transport::Server;
use tower::{ServiceExt, service_fn};

use crate::auth::{Directory, authenticate};
use crate::connection::Connection;
use crate::flight::FlightSql;

/// A client that vanishes is noticed within twice this, and its jobs stop.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

/// Returns only if it cannot serve, or when the worker stops.
pub async fn serve(
    backend: Arc<dyn Backend>,
    certificates: Certificates,
    listener: TcpListener,
    directory: Arc<dyn Directory>,
) -> Result<()> {
    let flight = FlightSql { backend: backend.clone(), directory: directory.clone() };
    let flight = FlightServiceServer::new(flight).max_decoding_message_size(MAX_MESSAGE_BYTES);
    // Before the message is read, so that a stranger cannot make the worker hold a large one.
    let guarded = service_fn(move |mut request: Request<Body>| {
        let (backend, directory, flight) = (backend.clone(), directory.clone(), flight.clone());
        async move {
            match admit(&*backend, &*directory, request.uri().path(), request.headers()).await {
                Ok(caller) => request.extensions_mut().insert(caller),
                Err(refusal) => return Ok::<_, Infallible>(turn_away(refusal).into_http()),
            };
            flight.oneshot(request.map(never_cut_short)).await
        }
    });
    let served = dorsal_tls::serve(certificates, &listener, |tls, incoming| {
        let guarded = guarded.clone();
        async move {
            let server = match tls {
                Some(tls) => Server::builder().tls_config(tls.for_clients())?,
                None => Server::builder(),
            };
            let server =
                server.http2_keepalive_interval(Some(KEEP_ALIVE)).http2_keepalive_timeout(Some(KEEP_ALIVE));
            server.serve_with_incoming(guarded, incoming.map_ok(Connection::new)).await
        }
    });
    served.await.map_err(|error| FailureKind::Internal.because(format!("cannot serve clients: {error:?}")))
}

/// tonic passes off a cancelled upload as a finished one, and half of it would be committed.
fn never_cut_short(body: Body) -> Body {
    Body::new(body.map_err(|_| tonic::Status::aborted("the upload stopped before its end")))
}

fn turn_away(refusal: Failure) -> tonic::Status {
    let another_may_do = refusal.kind == FailureKind::Unavailable;
    let mut status = tonic::Status::from(refusal);
    if another_may_do {
        status.metadata_mut().insert(TURNED_AWAY, tonic::metadata::MetadataValue::from_static("true"));
    }
    status
}

async fn admit(
    backend: &dyn Backend,
    directory: &dyn Directory,
    path: &str,
    headers: &HeaderMap,
) -> Result<Caller> {
    let caller = authenticate(directory, headers).await?;
    backend.check_is_serving()?;
    // No action starts a job. A driver sends one to close the statement of a write that has committed,
    // and would pass a refusal on as if the write had failed.
    if !path.ends_with("/DoAction") {
        backend.check_takes_jobs()?;
    }
    Ok(caller)
}
