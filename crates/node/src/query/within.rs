//! Runs a client's calls within a transaction that the client has begun. A call that fails leaves it as it was.

use std::sync::Arc;

use dorsal_cluster::CommitLog;
use dorsal_error::Result;
use dorsal_protocol::Client;
use tokio::time::Instant;

use super::sessions::{Entered, Phase, Sessions, lost};
use crate::registry::RunningJob;
use crate::tables::TablesAt;
use crate::transaction::{Transaction, Transactions};

#[derive(Clone)]
pub(crate) struct ClientTransactions {
    pub sessions: Arc<Sessions>,
    pub transactions: Arc<Transactions>,
    pub log: Arc<CommitLog>,
}

/// One call's part of a transaction.
pub(crate) struct Step {
    pub transaction: Arc<Transaction>,
    phase: Entered,
    writes: bool,
}

impl ClientTransactions {
    /// `None` if the call belongs to no transaction.
    pub async fn step(&self, job: &Arc<RunningJob>, client: &Client, writes: bool) -> Result<Option<Step>> {
        let Some(id) = self.sessions.id_for(client, writes)? else { return Ok(None) };
        let phase = self.sessions.enter(&id, client).await?;
        let transaction = match &*phase {
            Phase::Writing(suspended, _) => self.transactions.resume(job.clone(), suspended),
            Phase::Reading(reads) => {
                let snapshot = if writes {
                    self.log.fresh_snapshot().await?
                } else {
                    self.log.acknowledged_snapshot().await?
                };
                let transaction = self.transactions.begin(job.clone(), snapshot);
                transaction.inherit(reads.clone());
                transaction
            }
            Phase::Lost(cause) => return Err(lost(cause)),
        };
        Ok(Some(Step { transaction, phase, writes }))
    }

    /// What the call's transaction sees, if it has written. It may have made tables of its own.
    pub async fn names(&self, client: &Client) -> Option<TablesAt> {
        let id = self.sessions.id_for(client, false).ok()??;
        match &*self.sessions.enter_if_open(&id, client).await? {
            Phase::Writing(suspended, _) => Some(suspended.names()),
            Phase::Reading(_) | Phase::Lost(_) => None,
        }
    }

    /// `start_job` is called only if there is something to commit. After a failure the client must roll back.
    pub async fn commit(
        &self,
        id: &str,
        client: &Client,
        start_job: impl FnOnce() -> Arc<RunningJob>,
    ) -> Result<()> {
        let mut phase = self.sessions.enter(id, client).await?;
        let failed = Phase::Lost("its commit got no answer, or failed".into());
        if let Phase::Writing(suspended, _) = std::mem::replace(&mut *phase, failed) {
            let job = start_job();
            job.end_with(self.transactions.resume(job.clone(), &suspended).commit_for_client().await)?;
        }
        self.sessions.end(id, client);
        Ok(())
    }
}

impl Step {
    /// Makes what the call has read and written a part of the transaction.
    pub fn finish(mut self) -> Arc<Transaction> {
        *self.phase = match *self.phase {
            Phase::Writing(_, since) => Phase::Writing(self.transaction.suspend().into(), since),
            _ if self.writes => Phase::Writing(self.transaction.suspend().into(), Instant::now()),
            _ => Phase::Reading(self.transaction.reads()),
        };
        self.transaction
    }
}
