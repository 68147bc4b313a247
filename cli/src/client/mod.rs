//! Reaches a pool, directly or through a Kubernetes API server, and talks to one of its workers.

mod cluster;
mod connection;
mod direct;
mod login;
mod session;
mod subscription;
mod tunnel;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::sync::Mutex;
use tonic::transport::Endpoint;

pub use self::cluster::{Cluster, ClusterArgs, SHORTEST_TOKEN, name};
pub use self::connection::{Answer, Cancelled, Connection, ConnectionLost};
pub use self::session::{Session, SessionArgs};
pub use self::subscription::Subscription;

/// For each attempt on a worker, TLS included.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How quickly pings give up on a worker. A call has no deadline, since a query may take hours, so only pings detect a
/// worker that died during the call.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// For a query that can simply be sent again.
    Short,
    /// For a call that may write, or whose upload a ping may have to queue behind.
    Long,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reaching a pool directly")]
pub struct TargetArgs {
    /// grpc://HOST:PORT or grpc+tls://HOST:PORT, with the token in DORSAL_TOKEN [env: DORSAL_URL]
    #[arg(long, conflicts_with = "ClusterArgs")]
    url: Option<String>,
    /// The pool's CA certificate, for grpc+tls
    #[arg(long, value_name = "FILE", conflicts_with = "ClusterArgs")]
    ca: Option<PathBuf>,
    /// The name in the workers' certificates, POOL-sql.NAMESPACE.svc, if the URL has another
    #[arg(long, value_name = "NAME", requires = "ca")]
    tls_server_name: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[arg(skip)]
    opened: Mutex<Option<Arc<Cluster>>>,
}

impl TargetArgs {
    /// The URL to use. A flag that names a cluster outranks the environment.
    fn url(&self) -> Option<String> {
        let ambient = || variable("DORSAL_URL").filter(|_| self.cluster == ClusterArgs::default());
        self.url.clone().or_else(ambient)
    }

    pub fn has_url(&self) -> bool {
        self.url().is_some()
    }

    /// `None` if a URL names the target.
    pub async fn cluster(&self) -> Result<Option<Arc<Cluster>>> {
        match self.url() {
            Some(_) => Ok(None),
            None => self.open().await.map(Some),
        }
    }

    async fn open(&self) -> Result<Arc<Cluster>> {
        let mut opened = self.opened.lock().await;
        let cluster = match opened.take().filter(|cluster| cluster.is_fresh()) {
            Some(cluster) => cluster,
            None => Arc::new(Cluster::open(&self.cluster).await?),
        };
        Ok(opened.insert(cluster).clone())
    }

    pub async fn connect(&self) -> Result<Connection> {
        self.connect_with(Patience::Long, None).await
    }

    /// Tries the pod `suspect` last, since Kubernetes may not know yet that it has failed.
    pub async fn connect_with(&self, patience: Patience, suspect: Option<&str>) -> Result<Connection> {
        if let Some(url) = self.url() {
            return direct::connect(&url, self.ca.as_deref(), self.tls_server_name.as_deref(), patience)
                .await;
        }
        ensure!(
            self.ca.is_none(),
            "--ca needs --url or DORSAL_URL; through a kubeconfig the CA is found for you"
        );
        self.open().await?.connect(patience, suspect).await
    }
}

fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

fn endpoint(uri: String, patience: Patience) -> Result<Endpoint> {
    // A tunnel whose pod has died stays open for a second more, unless something is sent into it.
    let (interval_ms, timeout_seconds) = if patience == Patience::Short { (100, 2) } else { (10_000, 20) };
    Ok(Endpoint::from_shared(uri)?
        .http2_adaptive_window(true)
        .http2_keep_alive_interval(Duration::from_millis(interval_ms))
        .keep_alive_timeout(Duration::from_secs(timeout_seconds))
        .keep_alive_while_idle(true))
}
