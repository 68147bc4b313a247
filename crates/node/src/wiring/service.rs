//! Builds the parts that answer clients.

use std::sync::Arc;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::base::Base;
use super::execution::Execution;
use crate::backup::Bootstrap;
use crate::config::Config;
use crate::jobs::ResultReader;
use crate::load::Uploads;
use crate::query::{Canceller, ClientTransactions, QueryQueues, QueryRunner, Sessions};
use crate::service::Service;
use crate::watch::{ChangeReader, Subscriptions};

pub(super) fn service(
    config: &Config,
    Base { disk, router, membership, log, committer, tables, .. }: &Base,
    Execution { engine, registry, transactions, .. }: &Execution,
    results: ResultReader,
    bootstrap: &Bootstrap,
    closing: &CancellationToken,
    tasks: &mut JoinSet<()>,
) -> Service {
    let sessions = Sessions::new(
        membership.clone(),
        config.platform.clone(),
        config.max_transaction_idle,
        config.max_snapshot_age,
        router,
    );
    tasks.spawn(sessions.clone().expire());
    Service {
        name: config.name.clone(),
        log: log.clone(),
        tables: tables.clone(),
        registry: registry.clone(),
        queries: Arc::new(QueryRunner {
            queues: QueryQueues::new(membership.clone(), router),
            within: ClientTransactions { sessions, transactions: transactions.clone(), log: log.clone() },
            registry: registry.clone(),
            transactions: transactions.clone(),
            log: log.clone(),
            committer: committer.clone(),
            engine: engine.clone(),
            tables: tables.clone(),
        }),
        uploads: Uploads {
            transactions: transactions.clone(),
            log: log.clone(),
            committer: committer.clone(),
        },
        subscriptions: Subscriptions {
            registry: registry.clone(),
            transactions: transactions.clone(),
            reader: ChangeReader {
                log: log.clone(),
                committer: committer.clone(),
                disk: disk.clone(),
                platform: config.platform.clone(),
                max_lag: config.max_subscriber_lag,
            },
            closing: closing.clone(),
        },
        canceller: Canceller {
            membership: membership.clone(),
            log: log.clone(),
            committer: committer.clone(),
        },
        results,
        gate: bootstrap.gate.clone(),
        closing: closing.clone(),
    }
}
