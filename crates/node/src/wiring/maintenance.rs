//! Builds and starts the parts that look after the data in the background.

use std::sync::Arc;

use tokio::sync::{broadcast, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::base::Base;
use super::execution::Execution;
use crate::config::Config;
use crate::maintenance::{
    Compactor, DeclarationKeeper, GarbageCollector, HistoryKeeper, HistoryReclaimer, InventoryUpdater,
    KeyKeeper, Repair, RetentionEnforcer, Scrubber, ViewChecker,
};

/// The most Events that wait for a slow listener.
const NOTICES_KEPT: usize = 1024;

pub(crate) struct Maintenance {
    pub inventory: Arc<InventoryUpdater>,
    pub repair: Arc<Repair>,
    pub garbage: Arc<GarbageCollector>,
    pub retention: Arc<RetentionEnforcer>,
    pub history: Arc<HistoryKeeper>,
    pub reclaimer: Arc<HistoryReclaimer>,
    pub keys: Arc<KeyKeeper>,
    pub declarations: Arc<DeclarationKeeper>,
    pub views: Arc<ViewChecker>,
}

impl Maintenance {
    pub(super) fn start(
        config: &Config,
        base: &Base,
        execution: &Execution,
        closing: CancellationToken,
        tasks: &mut JoinSet<()>,
    ) -> prometheus::Result<Self> {
        let Base { disk, executor, router, membership, replicas, log, committer, tables, .. } = base;
        let (Execution { engine, registry, transactions, .. }, platform) = (execution, &config.platform);
        let inventory = Arc::new(InventoryUpdater {
            disk: disk.clone(),
            membership: membership.clone(),
            log: log.clone(),
            replicas: replicas.clone(),
            tables: tables.clone(),
            latest: watch::Sender::default(),
        });
        let repair = Repair::new(inventory.clone(), membership.clone(), replicas.clone(), executor.clone())?;
        let garbage = Arc::new(GarbageCollector {
            inventory: inventory.clone(),
            membership: membership.clone(),
            log: log.clone(),
            committer: committer.clone(),
            replicas: replicas.clone(),
            tables: tables.clone(),
            platform: platform.clone(),
        });
        let compactor = Compactor {
            registry: registry.clone(),
            transactions: transactions.clone(),
            membership: membership.clone(),
            log: log.clone(),
            disk: disk.clone(),
            tables: tables.clone(),
            policy: config.merge_policy(),
        };
        let retention = RetentionEnforcer {
            registry: registry.clone(),
            transactions: transactions.clone(),
            membership: membership.clone(),
            log: log.clone(),
            tables: tables.clone(),
            platform: platform.clone(),
            expiries: broadcast::Sender::new(NOTICES_KEPT),
            turn: Default::default(),
        };
        let history = HistoryKeeper {
            registry: registry.clone(),
            transactions: transactions.clone(),
            membership: membership.clone(),
            log: log.clone(),
            tables: tables.clone(),
            platform: platform.clone(),
            archive_bytes: config.merge_policy().most_bytes,
            page_marks: config.timeline_page_marks,
            turn: Default::default(),
        }
        .serve(router);
        let reclaimer = Arc::new(HistoryReclaimer {
            disk: disk.clone(),
            inventory: inventory.clone(),
            garbage: garbage.clone(),
            committer: committer.clone(),
            registry: registry.clone(),
            notices: broadcast::Sender::new(NOTICES_KEPT),
            turn: Default::default(),
        });
        replicas.reclaim_with(Arc::downgrade(&reclaimer) as _);
        let keys = KeyKeeper {
            registry: registry.clone(),
            transactions: transactions.clone(),
            membership: membership.clone(),
            log: log.clone(),
            tables: tables.clone(),
            findings: Default::default(),
        };
        let declarations = DeclarationKeeper {
            registry: registry.clone(),
            transactions: transactions.clone(),
            membership: membership.clone(),
            log: log.clone(),
            tables: tables.clone(),
        }
        .serve(router);
        let views = Arc::new(ViewChecker {
            engine: engine.clone(),
            registry: registry.clone(),
            log: log.clone(),
            tables: tables.clone(),
            reports: Default::default(),
        });
        let scrubber = Scrubber {
            inventory: inventory.clone(),
            replicas: replicas.clone(),
            disk: disk.clone(),
            platform: platform.clone(),
        };

        let (retention, keys, repaired) = (retention.serve(router), keys.serve(router), repair.clone());
        tasks.spawn(inventory.clone().run());
        tasks.spawn(repair.clone().run());
        tasks.spawn(garbage.clone().run());
        let is_ready = move || repaired.progress().has_caught_up && !closing.is_cancelled();
        tasks.spawn(compactor.run(is_ready.clone()));
        tasks.spawn(history.clone().run(config.settle, is_ready));
        tasks.spawn(reclaimer.clone().run());
        tasks.spawn(retention.clone().run(config.settle));
        tasks.spawn(keys.clone().run());
        tasks.spawn(declarations.clone().run());
        tasks.spawn(views.clone().run());
        tasks.spawn(scrubber.run());
        Ok(Self { inventory, repair, garbage, retention, history, reclaimer, keys, declarations, views })
    }
}
