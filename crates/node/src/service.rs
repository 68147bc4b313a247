//! A worker as a front end sees it. Each call goes to the part that does the work.

use std::sync::Arc;

use async_trait::async_trait;
use dorsal_cluster::CommitLog;
use dorsal_error::{FailureKind, Result};
use dorsal_model::{JobId, Key, LoadCounts, SubtaskCounts, TableDefinition};
use dorsal_protocol::{
    Backend, Caller, Client, Feed, JobLog, Listed, LoadOptions, Right, Rows, ScriptSchemas, Statement,
    TicketState, WatchOptions,
};
use tokio_util::sync::CancellationToken;

use crate::backup::RestoreGate;
use crate::jobs::ResultReader;
use crate::load::{Uploads, load_within};
use crate::query::{Canceller, QueryRunner};
use crate::registry::{JobRegistry, Origin};
use crate::tables::TableRegistry;
use crate::watch::Subscriptions;

pub(crate) struct Service {
    pub name: String,
    pub log: Arc<CommitLog>,
    pub tables: TableRegistry,
    pub registry: Arc<JobRegistry>,
    pub queries: Arc<QueryRunner>,
    pub uploads: Uploads,
    pub subscriptions: Subscriptions,
    pub canceller: Canceller,
    pub results: ResultReader,
    pub gate: RestoreGate,
    /// Cancelled once the worker is about to stop.
    pub closing: CancellationToken,
}

#[async_trait]
impl Backend for Service {
    fn check_is_serving(&self) -> Result<()> {
        match self.log.is_serving() {
            true => self.gate.check_is_open(),
            false => Err(FailureKind::Unavailable.because(format!("{} is still starting", self.name))),
        }
    }

    fn check_takes_jobs(&self) -> Result<()> {
        match self.closing.is_cancelled() {
            true => {
                Err(FailureKind::Unavailable.because(format!("{} is stopping; connect again", self.name)))
            }
            false => Ok(()),
        }
    }

    async fn tables(&self, client: Client, with_columns: bool) -> Result<Vec<Listed>> {
        let listed = self.queries.list(client, with_columns).await?.into_iter();
        Ok(listed
            .map(|dorsal_sql::Listed { schema, name, is_view, columns }| Listed {
                schema,
                name,
                is_view,
                columns,
            })
            .collect())
    }

    fn table_definition(&self, table: &str) -> Result<TableDefinition> {
        Ok(self.tables.current().usable(table, &self.log.catalog())?.layout.definition().clone())
    }

    fn table_key(&self, table: &str) -> Option<Key> {
        let catalog = self.log.catalog();
        self.tables.current().get(table, &catalog)?.key_in(&catalog).cloned()
    }

    async fn describe(&self, client: Client, sql: String) -> Result<ScriptSchemas> {
        self.queries.describe(client, sql).await
    }

    async fn query(&self, client: Client, statement: Statement) -> Result<Rows> {
        self.queries.query(client, statement).await
    }

    async fn update(&self, client: Client, statement: Statement) -> Result<Option<i64>> {
        self.queries.update(client, statement).await
    }

    async fn load(&self, client: Client, options: LoadOptions, rows: Rows) -> Result<LoadCounts> {
        client.caller.check(Right::Write)?;
        let job = self.registry.start_for_client(Origin::Load, client.clone());
        let load = async {
            let Some(step) = self.queries.within.step(&job, &client, true).await? else {
                return self.uploads.load(&job, options, rows).await;
            };
            let counts = job.run(load_within(step.transaction.clone(), options, rows)).await?;
            step.finish();
            Ok(counts)
        };
        job.end_with(load.await)
    }

    async fn watch(&self, client: Client, options: WatchOptions) -> Result<Feed> {
        if client.as_of.is_some() {
            return Err(FailureKind::Invalid
                .because("a subscription follows the present, so it cannot be as of a moment"));
        }
        self.subscriptions.watch(client, options).await
    }

    fn begin_transaction(&self, client: &Client) -> Result<String> {
        self.queries.within.sessions.begin(client)
    }

    async fn commit(&self, client: Client, transaction: &str) -> Result<()> {
        let start_job = || self.registry.start_for_client(Origin::Query, client.clone());
        self.queries.within.commit(transaction, &client, start_job).await
    }

    fn roll_back(&self, client: &Client, transaction: &str) {
        self.queries.within.sessions.end(transaction, client);
    }

    fn progress(&self, caller: &Caller, job: &str) -> Option<SubtaskCounts> {
        self.registry.subtasks(job, caller)
    }

    async fn cancel(&self, caller: Caller, job: &str) -> Result<()> {
        self.canceller.cancel(caller, job).await
    }

    async fn cancel_ticket(&self, caller: Caller, tag: String) -> Result<TicketState> {
        self.canceller.cancel_ticket(caller.name, tag).await
    }

    async fn job_result(&self, job: &JobId, name: &str) -> Result<Rows> {
        self.results.rows(job, name).await
    }

    async fn job_log(&self, job: &JobId) -> Result<JobLog> {
        self.results.job_log(job).await
    }
}
