//! Runs a client's subscription as one of that user's queries.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_model::{Head, table_name};
use dorsal_protocol::{Client, Feed, FeedItem, WatchOptions};
use dorsal_runtime::relay;
use dorsal_sql::{Parameters, Predicate, Script};
use dorsal_storage::{Partitions, Segment};
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::changes::{ChangeReader, RowChange, Step, altered};
use crate::registry::{JobRegistry, Origin, RunningJob};
use crate::transaction::Transactions;

/// While only other tables change, the position is sent this often, so that it stays good for resuming.
const POSITION_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Subscriptions {
    pub registry: Arc<JobRegistry>,
    pub transactions: Arc<Transactions>,
    pub reader: ChangeReader,
    /// Cancelled once the worker is about to stop.
    pub closing: CancellationToken,
}

struct Subscription {
    job: Arc<RunningJob>,
    transactions: Arc<Transactions>,
    reader: ChangeReader,
    table: String,
    /// The [shape](dorsal_storage::StoredTable::shape) that the scripts were planned for.
    shape: u64,
    /// The queries that give the removed and the added rows. `None` if the client wants no rows.
    scripts: Option<[Arc<Script>; 2]>,
}

impl Subscriptions {
    pub async fn watch(&self, client: Client, options: WatchOptions) -> Result<Feed> {
        let job = self.registry.start_for_client(Origin::Query, client);
        let (subscription, schema, first) =
            self.open(job.clone(), options).await.or_else(|failure| job.end_with(Err(failure)))?;
        let closing = self.closing.clone();
        let items = relay(|client| async move {
            let sent = job
                .unless_cancelled(closing.run_until_cancelled(subscription.run(first, client).boxed()))
                .await;
            let stopping =
                || Err(FailureKind::Unavailable.because("the worker is stopping; resume on another"));
            job.end_with(sent.and_then(|sent| sent.unwrap_or_else(stopping)))
        });
        Ok(Feed { schema, items: items.boxed() })
    }

    async fn open(
        &self,
        job: Arc<RunningJob>,
        options: WatchOptions,
    ) -> Result<(Subscription, SchemaRef, Step)> {
        let WatchOptions { table, filter, from, snapshot, positions_only } = options;
        if (snapshot && from.is_some()) || (positions_only && (snapshot || filter.is_some())) {
            return Err(FailureKind::Invalid
                .because("snapshot cannot be combined with from, nor positionsOnly with snapshot or where"));
        }
        let (table, log) = (table_name(&table), &self.reader.log);
        let transaction = self.transactions.begin(job.clone(), log.fresh_snapshot().await?);
        let (name, planning) = (table.clone(), transaction.clone());
        let plan = async move {
            let columns = planning.table(&name)?.layout.schema().clone();
            let filter = Predicate::parse(&name, filter.as_deref().unwrap_or("true"), &Parameters::new())?;
            let scripts = [filter.as_changes("remove", &columns)?, filter.as_changes("add", &columns)?];
            planning.narrow(&name, Partitions::default())?;
            Ok((planning.execute(scripts[0].clone()).await?.schema(), scripts.map(Arc::new)))
        };
        let (schema, scripts) = job.run(plan.boxed()).await?;
        let first = match from {
            Some(position) => self.reader.advance(job.id(), &table, parse_position(&position)?).await?,
            None => {
                self.reader.keep(job.id(), &table, transaction.snapshot().head().sequence).await?;
                // Only the records after the lease name the rows that they remove.
                let catalog = log.catalog();
                let rows = catalog
                    .table(&table)
                    .filter(|_| snapshot)
                    .into_iter()
                    .flat_map(|stored| stored.segments());
                Step {
                    changes: vec![RowChange { removed: Vec::new(), added: rows.cloned().collect() }],
                    end: catalog.head(),
                }
            }
        };
        let (transactions, reader) = (self.transactions.clone(), self.reader.clone());
        Ok((
            Subscription {
                job,
                transactions,
                reader,
                shape: transaction.table(&table)?.shape,
                table,
                scripts: (!positions_only).then_some(scripts),
            },
            schema,
            first,
        ))
    }
}

impl Subscription {
    async fn run(&self, mut step: Step, client: Sender<FeedItem>) -> Result<()> {
        let (mut commits, mut told) = (self.reader.log.subscribe(), None::<(Head, Instant)>);
        loop {
            let (is_news, position) = (!step.changes.is_empty(), step.end);
            for RowChange { removed, added } in step.changes {
                for (script, segments) in self.scripts.iter().flatten().zip([removed, added]) {
                    self.send_rows(script, segments, &client).await?;
                }
            }
            let is_stale = |(head, time): (Head, Instant)| {
                self.scripts.is_some() && head != position && time.elapsed() >= POSITION_INTERVAL
            };
            if is_news || told.is_none_or(is_stale) {
                let item = FeedItem::Position(format!("{}-{}", position.sequence, position.checksum));
                self.in_time(client.send(item)).await?.map_err(|_| gone())?;
                told = Some((position, Instant::now()));
            }
            let _ =
                timeout(POSITION_INTERVAL, commits.wait_for(|&sequence| sequence > position.sequence)).await;
            step = self.reader.advance(self.job.id(), &self.table, position).await?;
        }
    }

    async fn send_rows(
        &self,
        script: &Arc<Script>,
        segments: Vec<Arc<Segment>>,
        client: &Sender<FeedItem>,
    ) -> Result<()> {
        if segments.is_empty() {
            return Ok(());
        }
        let transaction = self.transactions.begin(self.job.clone(), self.reader.log.local_snapshot());
        if transaction.table(&self.table)?.shape != self.shape {
            return Err(altered(&self.table));
        }
        transaction.narrow(&self.table, segments.into())?;
        let (script, client) = (script.clone(), client.clone());
        let send_all = async move {
            let mut rows = transaction.execute(Script::clone(&script)).await?;
            while let Some(batch) = rows.try_next().await? {
                client.send(FeedItem::Rows(batch)).await.map_err(|_| gone())?;
            }
            Ok(())
        };
        self.job.renew();
        // The snapshot keeps files on the disks, so a client that stops reading must not keep it.
        self.in_time(self.job.run(send_all.boxed())).await?
    }

    async fn in_time<T>(&self, sending: impl Future<Output = T>) -> Result<T> {
        timeout(self.reader.max_lag, sending).await.map_err(|_| self.reader.too_far_behind(&self.table))
    }
}

fn gone() -> Failure {
    FailureKind::Cancelled.because("the client has gone")
}

fn parse_position(text: &str) -> Result<Head> {
    let head = text.split_once('-').and_then(|(sequence, checksum)| {
        Some(Head {
            sequence: sequence.parse::<i64>().ok()?.cast_unsigned(),
            checksum: checksum.to_owned().try_into().ok()?,
        })
    });
    head.ok_or_else(|| {
        FailureKind::Invalid.because(format!("{text:?} is not a position; give one that a feed has sent"))
    })
}
