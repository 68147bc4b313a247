//! A load whose rows a client sends. They cannot be sent again, so a conflict repeats only the commit.

use std::sync::Arc;

use dorsal_cluster::{CommitLog, Committer};
use dorsal_error::Result;
use dorsal_model::LoadCounts;
use dorsal_protocol::{IfExists, LoadOptions, Rows};
use dorsal_sql::Parameters;
use dorsal_storage::Segment;
use futures::StreamExt;
use parking_lot::Mutex;

use super::creation::provide_table;
use super::loading::{Loading, REPEATED};
use crate::registry::RunningJob;
use crate::transaction::{Transaction, Transactions};
use crate::write::TableWriter;

pub(crate) struct Uploads {
    pub transactions: Arc<Transactions>,
    pub log: Arc<CommitLog>,
    pub committer: Arc<Committer>,
}

enum Received {
    Repeat,
    /// The transaction holds this many rows, and has only to commit.
    Few(u64),
    Segments(Arc<Loading>, Vec<Arc<Segment>>),
}

impl Uploads {
    pub async fn load(&self, job: &Arc<RunningJob>, options: LoadOptions, rows: Rows) -> Result<LoadCounts> {
        let only_appends =
            matches!(options, LoadOptions { id: None, replace: None, if_exists: IfExists::Append, .. });
        let first =
            match only_appends.then(|| self.transactions.begin_append(job.clone(), &options.table)).flatten()
            {
                Some(transaction) => transaction,
                None => self.transactions.begin(job.clone(), self.log.fresh_snapshot().await?),
            };
        let schema = rows.schema.clone();
        let (loading, segments) = match job.run(receive(first.clone(), options.clone(), rows)).await? {
            Received::Repeat => return Ok(REPEATED),
            Received::Few(rows) => {
                return first
                    .commit_for_client()
                    .await
                    .map(|()| LoadCounts { rows, ..LoadCounts::default() });
            }
            Received::Segments(loading, segments) => (loading, segments),
        };
        // The files must outlast a commit that fails. If every try fails, they are collected once `first` is dropped.
        first.writer.staged.keep();
        let unused = Mutex::new(Some(first.clone()));
        let commit = || async {
            let unused = unused.lock().take();
            let transaction = match unused {
                Some(first) => first,
                None => {
                    let again = first.again(Some(self.log.fresh_snapshot().await?));
                    provide_table(&again, &options, &schema).map(|_| again)?
                }
            };
            if loading.is_repeat(&transaction)? {
                return Ok(REPEATED);
            }
            let (loading, changed, segments) = (loading.clone(), transaction.clone(), segments.clone());
            let counts = job.run(async move { loading.apply(&changed, segments).await }).await?;
            transaction.commit_for_client().await.map(|()| counts)
        };
        self.committer.retry_on_conflict(commit).await
    }
}

/// Leaves the rows in a transaction that the client will commit. It must be polled on the job's threads.
pub(crate) async fn load_within(
    transaction: Arc<Transaction>,
    options: LoadOptions,
    rows: Rows,
) -> Result<LoadCounts> {
    match receive(transaction.clone(), options, rows).await? {
        Received::Repeat => Ok(REPEATED),
        Received::Few(rows) => Ok(LoadCounts { rows, ..LoadCounts::default() }),
        Received::Segments(loading, segments) => loading.apply(&transaction, segments).await,
    }
}

async fn receive(transaction: Arc<Transaction>, options: LoadOptions, rows: Rows) -> Result<Received> {
    let options = provide_table(&transaction, &options, &rows.schema)?;
    let loading = Loading::begin(&transaction, options, &Parameters::new()).await?;
    if loading.is_repeat(&transaction)? {
        return Ok(Received::Repeat);
    }
    let (layout, mut count) = (loading.table.layout.clone(), 0);
    let checked = rows.batches.map(move |batch| {
        let batch = batch?;
        let before = count;
        count += batch.num_rows() as u64;
        match batch.schema_ref() == layout.schema() {
            true => Ok(batch),
            false => Ok(dorsal_loader::conform(batch, &layout, before)?),
        }
    });
    let mut writer = TableWriter::new(&transaction.writer, &loading.table).push_all(checked.boxed()).await?;
    if let Some(rows) = transaction.hold_if_few(&mut writer) {
        return Ok(Received::Few(rows));
    }
    let segments = writer.finish().await?;
    loading.check(&transaction, &segments).await?;
    Ok(Received::Segments(Arc::new(loading), segments))
}
