//! Builds the parts that run any job's subtasks and transactions.

use std::sync::Arc;

use dorsal_sql::Engine;
use tokio::task::JoinSet;

use super::base::Base;
use crate::commit::{GroupCommitter, GroupQueue, Throttle};
use crate::config::Config;
use crate::dispatch::Dispatcher;
use crate::outputs::{OutputService, OutputStore};
use crate::past::PastReader;
use crate::registry::JobRegistry;
use crate::stage::{Senders, StageRunner};
use crate::subtask::{SegmentReader, SubtaskRunner, Tools};
use crate::system::SystemTables;
use crate::transaction::Transactions;
use crate::write::SegmentWriters;

/// What runs any job.
pub(crate) struct Execution {
    pub(super) engine: Arc<Engine>,
    pub registry: Arc<JobRegistry>,
    pub(super) subtasks: Arc<SubtaskRunner>,
    pub(super) dispatcher: Dispatcher,
    pub(super) writers: SegmentWriters,
    pub(super) transactions: Arc<Transactions>,
}

impl Execution {
    pub(super) fn new(
        config: &Config,
        base: &Base,
        engine: Arc<Engine>,
        tasks: &mut JoinSet<()>,
    ) -> prometheus::Result<Self> {
        let Base { disk, budget, executor, router, membership, replicas, log, committer, tables, .. } = base;
        let (platform, limits) = (&config.platform, config.limits());
        let segments = SegmentReader { replicas: replicas.clone(), budget: budget.clone(), limits };
        let writers = SegmentWriters {
            replicas: replicas.clone(),
            membership: membership.clone(),
            platform: platform.clone(),
            limits,
            budget: budget.clone(),
        };
        let ((groups, started), throttle) = (GroupQueue::new(), Throttle::new()?);
        let group_committer = GroupCommitter {
            log: log.clone(),
            committer: committer.clone(),
            executor: executor.clone(),
            segments: segments.clone(),
            writers: writers.clone(),
            throttle: throttle.clone(),
            queue: groups.clone(),
        };
        tasks.spawn(Arc::new(group_committer).run(started));
        let (outputs, upkeep) = OutputService::new(
            OutputStore::new(limits),
            executor.clone(),
            membership.clone(),
            platform.unique().as_u64_pair().1,
            router,
        );
        tasks.spawn(upkeep);
        let tools = Tools {
            segments: segments.clone(),
            outputs: outputs.clone(),
            writers: writers.clone(),
            platform: platform.clone(),
        };
        let subtasks = SubtaskRunner::new(executor.clone(), tools, limits, router)?;
        let dispatcher = Dispatcher::new(membership.clone(), limits)?;
        let past = PastReader { log: log.clone(), replicas: replicas.clone(), platform: platform.clone() };
        let transactions = Transactions {
            engine: engine.clone(),
            tables: tables.clone(),
            membership: membership.clone(),
            committer: committer.clone(),
            stages: StageRunner {
                dispatcher: dispatcher.clone(),
                senders: Senders { membership: membership.clone(), local: subtasks.clone() },
                store: outputs.store.clone(),
                exchange_rows: config.exchange_rows,
            },
            outputs,
            segments,
            writers: writers.clone(),
            system: SystemTables {
                membership: membership.clone(),
                log: log.clone(),
                disk: disk.clone(),
                tables: tables.clone(),
                past: past.clone(),
                platform: platform.clone(),
            },
            past,
            log: log.clone(),
            groups,
            throttle,
            limits,
            has_python: base.python.is_enabled(),
        };
        Ok(Self {
            registry: JobRegistry::new(executor.clone(), platform.clone(), config.max_snapshot_age, router)?,
            transactions: Arc::new(transactions),
            engine,
            subtasks,
            dispatcher,
            writers,
        })
    }
}
