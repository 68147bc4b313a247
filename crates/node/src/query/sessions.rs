//! The transactions that clients have begun, and that span several calls.
//!
//! Such a transaction lives on the worker that began it. Until its first write it holds no snapshot, and only notes
//! what it has read. Drivers begin one as soon as they connect, so most never get further than that.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use dorsal_cluster::{Call, Membership, Router};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_protocol::{Client, Right, Within};
use dorsal_runtime::Platform;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep};

use crate::commit::ReadLog;
use crate::transaction::Suspended;

const MOST_PER_CONNECTION: usize = 256;
/// How many transactions are remembered after their connections have closed, in case their clients come back.
const MOST_DETACHED: usize = 10_000;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// Asks the worker to give up a transaction that has written nothing, since its client has connected elsewhere.
#[derive(Serialize, Deserialize)]
struct ReleaseTransaction {
    id: String,
    user: String,
}

impl Call for ReleaseTransaction {
    type Reply = bool;
    const METHOD: &'static str = "ReleaseTransaction";
}

pub(super) enum Phase {
    Reading(ReadLog),
    /// With the time of its snapshot.
    Writing(Box<Suspended>, Instant),
    /// Its writes are gone, for this reason, and it can only be rolled back.
    Lost(String),
}

/// One call's exclusive use of a transaction.
pub(super) type Entered = OwnedMutexGuard<Phase>;

struct Session {
    user: String,
    connection: Weak<()>,
    last_use: Instant,
    phase: Arc<AsyncMutex<Phase>>,
}

pub(crate) struct Sessions {
    open: Mutex<BTreeMap<String, Session>>,
    membership: Arc<Membership>,
    platform: Arc<dyn Platform>,
    max_idle: Duration,
    max_snapshot_age: Duration,
}

pub(super) fn lost(cause: &str) -> Failure {
    FailureKind::TransactionLost.because(format!("the transaction cannot go on, since {cause}; roll it back"))
}

impl Sessions {
    pub fn new(
        membership: Arc<Membership>,
        platform: Arc<dyn Platform>,
        max_idle: Duration,
        max_snapshot_age: Duration,
        router: &Router,
    ) -> Arc<Self> {
        let sessions =
            Arc::new(Self { open: Mutex::default(), membership, platform, max_idle, max_snapshot_age });
        router.immediate(&sessions, |sessions, ReleaseTransaction { id, user }| {
            let mut open = sessions.open.lock();
            let has_only_read = |session: &Session| {
                session.phase.try_lock().is_ok_and(|phase| matches!(*phase, Phase::Reading(_)))
            };
            open.get(&id).is_some_and(|session| session.user == user && has_only_read(session))
                && open.remove(&id).is_some()
        });
        sessions
    }

    pub fn begin(&self, client: &Client) -> Result<String> {
        let id = self.platform.unique().to_string();
        self.add(&id, client, Phase::Reading(ReadLog::default())).map(|()| id)
    }

    fn add(&self, id: &str, client: &Client, phase: Phase) -> Result<()> {
        if self.of_connection(client).len() >= MOST_PER_CONNECTION {
            return Err(FailureKind::Invalid
                .because(format!("a connection may have {MOST_PER_CONNECTION} open transactions at most")));
        }
        let (user, connection, phase) =
            (client.caller.name.clone(), client.connection.clone(), Arc::new(phase.into()));
        self.open.lock().entry(id.into()).or_insert(Session {
            user,
            connection,
            last_use: Instant::now(),
            phase,
        });
        Ok(())
    }

    fn of_connection(&self, client: &Client) -> Vec<String> {
        let is_own = |session: &Session| {
            session.connection.ptr_eq(&client.connection) && session.user == client.caller.name
        };
        self.open.lock().iter().filter(|(_, session)| is_own(session)).map(|(id, _)| id.clone()).collect()
    }

    /// The id of the transaction that a call belongs to.
    ///
    /// ADBC names none in an ingest, and goes on using a statement that it prepared in an earlier transaction. Such a
    /// call joins its connection's transaction.
    pub(super) fn id_for(&self, client: &Client, writes: bool) -> Result<Option<String>> {
        let prepared_in = match &client.within {
            Within::Nothing => return Ok(None),
            Within::Transaction(id) => return Ok(Some(id.clone())),
            Within::Connection { prepared_in } => prepared_in.as_ref(),
        };
        if let Some(id) = prepared_in.filter(|id| self.open.lock().contains_key(*id)) {
            return Ok(Some(id.clone()));
        }
        match &self.of_connection(client)[..] {
            [only] => Ok(Some(only.clone())),
            [] if prepared_in.is_none() || !writes => Ok(None),
            [] => Err(FailureKind::TransactionLost.because("nothing was written: the statement was prepared in a transaction that has ended; prepare it again")),
            _ => Err(FailureKind::Invalid.because("nothing was done: the call names no transaction, and its connection has several open")),
        }
    }

    /// Waits for the transaction's other calls.
    pub(super) async fn enter(&self, id: &str, client: &Client) -> Result<Entered> {
        if !self.open.lock().contains_key(id) {
            let release = ReleaseTransaction { id: id.into(), user: client.caller.name.clone() };
            let phase = match client.caller.check(Right::Write).is_err()
                || self.membership.ask_any(&release).await?
            {
                true => Phase::Reading(ReadLog::default()),
                false => {
                    Phase::Lost("its worker has restarted, or the client has connected to another".into())
                }
            };
            self.add(id, client, phase)?;
        }
        let phase = match self.open.lock().get_mut(id).filter(|session| session.user == client.caller.name) {
            Some(session) => {
                (session.connection, session.last_use) = (client.connection.clone(), Instant::now());
                session.phase.clone()
            }
            None => return Err(FailureKind::NotFound.because("there is no such transaction")),
        };
        let phase = phase.lock_owned().await;
        if let Phase::Lost(cause) = &*phase { Err(lost(cause)) } else { Ok(phase) }
    }

    /// Like [`Self::enter`], but it takes over no transaction from another worker.
    pub(super) async fn enter_if_open(&self, id: &str, client: &Client) -> Option<Entered> {
        let phase =
            self.open.lock().get(id).filter(|session| session.user == client.caller.name)?.phase.clone();
        Some(phase.lock_owned().await)
    }

    /// Forgets the transaction. Its files go once no call is using it.
    pub fn end(&self, id: &str, client: &Client) {
        let mut open = self.open.lock();
        if open.get(id).is_some_and(|session| session.user == client.caller.name) {
            open.remove(id);
        }
    }

    /// Ends the transactions that have been abandoned. It never returns.
    pub async fn expire(self: Arc<Self>) {
        loop {
            sleep(SWEEP_INTERVAL.min(self.max_idle)).await;
            let mut open = self.open.lock();
            open.values_mut().for_each(|session| self.check(session));
            let detached = open.iter().filter(|(_, session)| session.connection.strong_count() == 0);
            let mut detached: Vec<_> = detached.map(|(id, session)| (session.last_use, id)).collect();
            if let Some(excess) = detached.len().checked_sub(MOST_DETACHED) {
                detached.sort_unstable();
                let oldest: Vec<_> = detached[..excess].iter().map(|&(_, id)| id.clone()).collect();
                oldest.iter().for_each(|id| _ = open.remove(id));
            }
        }
    }

    fn check(&self, session: &mut Session) {
        let Ok(mut phase) = session.phase.try_lock() else {
            session.last_use = Instant::now();
            return;
        };
        let (is_idle, is_detached) =
            (session.last_use.elapsed() > self.max_idle, session.connection.strong_count() == 0);
        let cause = match &*phase {
            Phase::Reading(_) if is_idle || is_detached => {
                return *phase = Phase::Reading(ReadLog::default());
            }
            Phase::Writing(..) if is_detached => "its connection closed".into(),
            Phase::Writing(..) if is_idle => format!("it was idle for {} s", self.max_idle.as_secs()),
            Phase::Writing(_, since) if since.elapsed() > self.max_snapshot_age => {
                format!("it kept its snapshot for {} s", self.max_snapshot_age.as_secs())
            }
            _ => return,
        };
        *phase = Phase::Lost(cause);
    }
}
