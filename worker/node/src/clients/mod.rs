//! The door for clients. No call gets through it without a token that may read.

mod flight;
mod upload;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use async_trait::async_trait;
use dorsal_model::JobId;
use tokio::net::TcpListener;
use tonic::body::Body;
use tonic::codegen::http::{HeaderMap, Request, header};
use tonic::transport::Server;
use tower::{ServiceExt, service_fn};

use crate::failure::Result;
use crate::protocol::{MAX_MESSAGE_BYTES, TURNED_AWAY};
use crate::worker::Worker;
use crate::{Failure, FailureKind, listen};

/// A client that vanishes is noticed within twice this, and its jobs stop.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

/// What the surroundings know about users and Jobs.
#[async_trait]
pub trait Directory: Send + Sync + 'static {
    /// Whose token this is. An error must not repeat the token.
    async fn identify(&self, token: &str) -> Result<Caller>;

    /// The Job that has this name now.
    async fn job_id(&self, name: &str) -> Result<Option<JobId>>;

    /// Makes a run of a ScheduledJob, as if at `time`, and gives its name. In a cluster, that is
    /// for the user's own rights to allow, so no worker does it.
    async fn trigger(&self, _name: &str, _time: Option<&str>) -> Result<String> {
        Err(FailureKind::Invalid
            .because("a run is a Job resource; trigger it through a kubeconfig, with no URL"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Caller {
    pub name: String,
    pub may_read: bool,
    pub may_write: bool,
}

impl Caller {
    fn check(&self, allowed: bool, verb: &str) -> Result<()> {
        let refusal = || {
            format!("{} may not {verb} in this pool; it needs the verb {verb} on the WorkerPool", self.name)
        };
        allowed.then_some(()).ok_or_else(|| FailureKind::Forbidden.because(refusal()))
    }

    pub(crate) fn check_may_write(&self) -> Result<()> {
        self.check(self.may_write, "write")
    }
}

pub(crate) async fn serve(
    worker: Arc<Worker>,
    listener: TcpListener,
    directory: Arc<dyn Directory>,
) -> Result<()> {
    let listening = worker.clone();
    let flight = flight::FlightSql { worker: worker.clone(), directory: directory.clone() };
    let flight = FlightServiceServer::new(flight).max_decoding_message_size(MAX_MESSAGE_BYTES);
    // Before the message is read, so that a stranger cannot make the worker hold a large one.
    let guarded = service_fn(move |mut request: Request<Body>| {
        let (worker, directory, flight) = (worker.clone(), directory.clone(), flight.clone());
        async move {
            match admit(&worker, &*directory, request.headers()).await {
                Ok(caller) => request.extensions_mut().insert(caller),
                Err(refusal) => return Ok::<_, Infallible>(turn_away(refusal).into_http()),
            };
            flight.oneshot(request).await
        }
    });
    let served = listen::serve(&listening, &listener, |tls, incoming| {
        let guarded = guarded.clone();
        async move {
            let server = match tls {
                Some(tls) => Server::builder().tls_config(tls.for_clients())?,
                None => Server::builder(),
            };
            let server =
                server.http2_keepalive_interval(Some(KEEP_ALIVE)).http2_keepalive_timeout(Some(KEEP_ALIVE));
            server.serve_with_incoming(guarded, incoming).await
        }
    });
    served.await.map_err(|error| FailureKind::Internal.because(format!("cannot serve clients: {error:?}")))
}

fn turn_away(refusal: Failure) -> tonic::Status {
    let another_may_do = refusal.kind == FailureKind::Unavailable;
    let mut status = tonic::Status::from(refusal);
    if another_may_do {
        status.metadata_mut().insert(TURNED_AWAY, tonic::metadata::MetadataValue::from_static("true"));
    }
    status
}

async fn admit(worker: &Worker, directory: &dyn Directory, headers: &HeaderMap) -> Result<Caller> {
    let credentials =
        headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let Some((_, token)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Err(FailureKind::Unauthenticated.because("send the header `authorization: Bearer TOKEN`"));
    };
    let caller = directory.identify(token.trim()).await?;
    caller.check(caller.may_read, "read")?;
    if !*worker.serving.borrow() {
        return Err(FailureKind::Unavailable.because(format!("{} is still starting", worker.config.name)));
    }
    if worker.closed.load(Ordering::Relaxed) {
        return Err(
            FailureKind::Unavailable.because(format!("{} is stopping; connect again", worker.config.name))
        );
    }
    Ok(caller)
}
