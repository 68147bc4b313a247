//! Restores a new pool from a backup, and keeps every client and Job out until then.
//!
//! Users apply a pool together with its tables and Jobs. If those could run first, a Job would write again what the backup
//! has, and a query would take the empty pool for the answer.

use std::sync::Arc;
use std::time::Duration;

use dorsal_cluster::CommitLog;
use dorsal_error::{FailureKind, Result};
use dorsal_model::{BackupSource, RestoreState, Share};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::Backups;
use super::restore::Restored;
use crate::registry::{JobRegistry, Origin};
use crate::transaction::Transactions;

const CHECK_INTERVAL: Duration = Duration::from_millis(200);
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// A damaged file may be found only after all the others have been fetched.
const REFUSAL_PAUSE: Duration = Duration::from_secs(60);

/// All clones share it.
#[derive(Clone)]
pub(crate) struct RestoreGate {
    is_asked_for: bool,
    log: Arc<CommitLog>,
    problem: Arc<Mutex<Option<String>>>,
}

impl RestoreGate {
    pub fn new(is_asked_for: bool, log: Arc<CommitLog>) -> Self {
        Self { is_asked_for, log, problem: Arc::default() }
    }

    /// `None` if the pool is not to start from a backup.
    pub fn state(&self) -> Option<RestoreState> {
        let catalog = self.is_asked_for.then(|| self.log.catalog())?;
        Some(match catalog.restored_from() {
            Some((backup, _)) => RestoreState::Done(backup.clone()),
            None if catalog.is_blank() => {
                self.problem.lock().clone().map_or(RestoreState::UnderWay, RestoreState::Failing)
            }
            None => RestoreState::NotEmpty,
        })
    }

    pub fn check_is_open(&self) -> Result<()> {
        match self.state().is_some_and(|state| state.is_pending()) {
            true => Err(FailureKind::Unavailable.because("the pool is being restored from a backup")),
            false => Ok(()),
        }
    }
}

pub(crate) struct Bootstrap {
    pub backups: Backups,
    pub gate: RestoreGate,
    pub registry: Arc<JobRegistry>,
    pub transactions: Arc<Transactions>,
    pub log: Arc<CommitLog>,
}

impl Bootstrap {
    /// Only the first live member restores. If two do, the log takes one commit. It returns once the gate is open.
    pub async fn run(self: Arc<Self>, from: BackupSource) {
        while !self.log.is_serving() || self.gate.check_is_open().is_err() {
            sleep(CHECK_INTERVAL).await;
            let is_due = self.log.is_serving()
                && self.backups.membership.pool().is_ok_and(|pool| pool.is_first_live());
            if !is_due || self.gate.check_is_open().is_ok() {
                self.gate.problem.lock().take();
            } else if let Err(failure) = self.restore(from.clone()).await {
                let cause = format!(
                    "{}/{}: {}",
                    from.source,
                    from.path,
                    failure.public().unwrap_or("the restore failed")
                );
                tracing::warn!(cause, "cannot restore the pool yet");
                *self.gate.problem.lock() = Some(cause);
                sleep(if failure.kind == FailureKind::Invalid { REFUSAL_PAUSE } else { RETRY_PAUSE }).await;
            }
        }
    }

    /// Fails unless the pool is empty.
    pub async fn restore(&self, from: BackupSource) -> Result<Restored> {
        let job = self.registry.start_own(Origin::Restore, Share::MOST);
        let transact = async {
            let (transaction, backups) = (
                self.transactions.begin(job.clone(), self.log.fresh_snapshot().await?),
                self.backups.clone(),
            );
            if !transaction.snapshot().is_blank() {
                return Err(FailureKind::AlreadyExists
                    .because("it has tables or views, and a restore overwrites nothing"));
            }
            let restoring = transaction.clone();
            let restored = job.run(async move { backups.restore_pool(&restoring, &from).await }).await?;
            transaction.commit(None).await?;
            tracing::info!(
                backup = restored.backup,
                tables = restored.tables,
                rows = restored.rows,
                "restored the pool"
            );
            Ok(restored)
        };
        job.end_with(transact.await)
    }
}
