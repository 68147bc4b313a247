//! Builds a worker's parts, from the bottom up, and hands each the others that it uses.

use std::any::Any;
use std::sync::Arc;

use dorsal_cluster::{CommitLog, Committer, HeadStore, Membership, ReplicaStore, Router, send_heartbeats};
use dorsal_error::{Failure, FailureKind, Result};
use dorsal_exec::spill::SpillSpace;
use dorsal_runtime::{Disk, Executor, ExecutorOptions, MemoryBudget};
use dorsal_sql::Engine;
use dorsal_storage::Volume;
use dorsal_telemetry::Scrape;
use dorsal_tls::Tls;
use tokio::sync::{broadcast, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::backup::{Backups, Bootstrap, Copier, RestoreGate};
use crate::commit::{GroupCommitter, GroupQueue, Throttle};
use crate::config::Config;
use crate::dispatch::Dispatcher;
use crate::jobs::{
    Adoption, ExportRunner, JobDeletions, JobRunner, ResultReader, StreamMetrics, StreamRunner, WorkRunner,
};
use crate::load::{FileLoader, SourceLoader, Uploads};
use crate::maintenance::{
    Compactor, DeclarationKeeper, GarbageCollector, HistoryKeeper, HistoryReclaimer, InventoryUpdater,
    KeyKeeper, Repair, RetentionEnforcer, Scrubber, ViewChecker,
};
use crate::outputs::{OutputService, OutputStore};
use crate::past::PastReader;
use crate::python::{Functions, MapRunner, PythonRunner};
use crate::query::{Canceller, ClientTransactions, QueryQueues, QueryRunner, Sessions};
use crate::registry::JobRegistry;
use crate::service::Service;
use crate::stage::{Senders, StageRunner};
use crate::status::{Heartbeat, Reporter, ResourceGauges};
use crate::subtask::{SegmentReader, SubtaskRunner, Tools};
use crate::system::{ReplicaLister, SystemTables};
use crate::tables::TableRegistry;
use crate::transaction::Transactions;
use crate::watch::{ChangeReader, Subscriptions};
use crate::write::SegmentWriters;

/// The most Events that wait for a slow listener.
const NOTICES_KEPT: usize = 1024;

/// The parts that [`Node`](crate::Node) calls.
pub(crate) struct Parts {
    pub base: Base,
    pub execution: Execution,
    pub maintenance: Maintenance,
    pub jobs: Arc<JobRunner>,
    pub bootstrap: Arc<Bootstrap>,
    pub deletions: Arc<JobDeletions>,
    pub service: Arc<Service>,
    pub reporter: Reporter,
    pub gauges: ResourceGauges,
    /// Cancelled once the worker is about to stop.
    pub closing: CancellationToken,
    /// These only answer peers' calls. The router holds them weakly.
    _handlers: Vec<Arc<dyn Any + Send + Sync>>,
}

/// The machine's resources, and the pool.
pub(crate) struct Base {
    disk: Disk,
    budget: Arc<MemoryBudget>,
    spill: Arc<SpillSpace>,
    pub executor: Arc<Executor>,
    python: PythonRunner,
    pub tls: watch::Sender<Option<Tls>>,
    pub router: Arc<Router>,
    pub membership: Arc<Membership>,
    replicas: Arc<ReplicaStore>,
    pub log: Arc<CommitLog>,
    pub committer: Arc<Committer>,
    pub tables: TableRegistry,
}

/// What runs any job.
pub(crate) struct Execution {
    engine: Arc<Engine>,
    pub registry: Arc<JobRegistry>,
    subtasks: Arc<SubtaskRunner>,
    dispatcher: Dispatcher,
    writers: SegmentWriters,
    transactions: Arc<Transactions>,
}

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

fn internal(error: impl ToString) -> Failure {
    FailureKind::Internal.because(error)
}

impl Parts {
    /// The parts' background loops are spawned in `tasks`.
    pub fn start(
        config: &Config,
        volume: Arc<Volume>,
        head: Arc<dyn HeadStore>,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self> {
        let (base, closing) = (Base::start(config, volume.clone(), head, tasks)?, CancellationToken::new());
        let execution = Execution::new(config, &base, Arc::new(Engine::new()?), tasks).map_err(internal)?;
        let maintenance =
            Maintenance::start(config, &base, &execution, closing.clone(), tasks).map_err(internal)?;
        let Base {
            disk,
            budget,
            spill,
            executor,
            tls,
            router,
            membership,
            replicas,
            log,
            committer,
            tables,
            python,
        } = &base;
        let Execution { engine, registry, subtasks, transactions, .. } = &execution;
        let (name, Maintenance { inventory, repair, keys, views, .. }) = (&config.name, &maintenance);

        let results =
            ResultReader { membership: membership.clone(), log: log.clone(), replicas: replicas.clone() };
        let bootstrap = Arc::new(bootstrap(config, &base, &execution));
        config.restore.iter().for_each(|from| _ = tasks.spawn(bootstrap.clone().run(from.clone())));
        let jobs = job_runner(config, &base, &execution, results.clone(), &bootstrap).map_err(internal)?;
        let sessions = Sessions::new(
            membership.clone(),
            config.platform.clone(),
            config.max_transaction_idle,
            config.max_snapshot_age,
            router,
        );
        tasks.spawn(sessions.clone().expire());
        let service = Service {
            name: name.clone(),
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
        };
        let handlers: Vec<Arc<dyn Any + Send + Sync>> = vec![
            MapRunner::new(subtasks.clone(), python.clone(), router),
            ReplicaLister {
                membership: membership.clone(),
                tables: tables.clone(),
                budget: budget.clone(),
                disk: disk.clone(),
            }
            .serve(router),
            Heartbeat {
                membership: membership.clone(),
                log: log.clone(),
                subtasks: subtasks.clone(),
                budget: budget.clone(),
                threads: config.threads,
            }
            .serve(router),
        ];
        Ok(Self {
            deletions: JobDeletions::new(membership.clone(), log.clone(), committer.clone(), router),
            reporter: Reporter {
                name: name.clone(),
                volume,
                membership: membership.clone(),
                log: log.clone(),
                inventory: inventory.clone(),
                repair: repair.clone(),
                keys: keys.clone(),
                views: views.clone(),
                gate: bootstrap.gate.clone(),
                certificates: tls.subscribe(),
            },
            gauges: ResourceGauges {
                executor: executor.clone(),
                threads: config.threads,
                budget: budget.clone(),
                limits: config.limits(),
                spill: spill.clone(),
                disk: disk.clone(),
                certificates: tls.subscribe(),
            },
            jobs: Arc::new(jobs),
            service: Arc::new(service),
            _handlers: handlers,
            bootstrap,
            closing,
            base,
            execution,
            maintenance,
        })
    }

    /// Adds the metrics of every part that counts something.
    pub fn add_metrics(&self, scrape: &Scrape) -> prometheus::Result<()> {
        self.base.membership.add_metrics(scrape)?;
        self.base.committer.add_metrics(scrape)?;
        self.execution.transactions.throttle.add_metrics(scrape)?;
        self.execution.registry.add_metrics(scrape)?;
        self.execution.subtasks.add_metrics(scrape)?;
        self.base.python.add_metrics(scrape)?;
        self.execution.dispatcher.add_metrics(scrape)?;
        self.maintenance.repair.add_metrics(scrape)?;
        self.maintenance.inventory.add_metrics(scrape)?;
        self.jobs.streams.add_metrics(scrape)
    }
}

impl Base {
    fn start(
        config: &Config,
        volume: Arc<Volume>,
        head: Arc<dyn HeadStore>,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self> {
        let (disk, limits) = (Disk::new(volume.clone(), config.platform.clone()), config.limits());
        let (router, tls) = (Router::new(volume.id.clone()), watch::Sender::new(config.tls.clone()));
        let files = volume.clone();
        let spill = SpillSpace::new(volume.scratch(), config.max_spill_bytes, move || {
            Ok(files.files.ordinary_room()?)
        });
        let membership = Membership::new(volume, router.clone(), config.network.clone(), tls.subscribe())
            .map_err(internal)?;
        let (replicas, discards) = ReplicaStore::new(disk.clone(), membership.clone(), &router);
        let log = CommitLog::new(config.name.clone(), disk.clone(), membership.clone(), head, &router);
        let (committer, commits) =
            Committer::new(log.clone(), membership.clone(), disk.clone(), config.platform.clone(), &router)
                .map_err(internal)?;
        let python = PythonRunner::new(config.runner.clone(), config.platform.clone()).map_err(internal)?;
        let runner = python.clone();
        let options = ExecutorOptions {
            interpreters: Some(Box::new(move |job, resources| {
                Functions::new(runner.clone(), job, resources)
            })),
            threads: config.threads,
            lend_idle_threads: config.lend_idle_threads,
            share_by_user: config.share_by_user,
            guards_process: config.guards_process,
            quantum: config.quantum,
            limits,
            has_threads: config.platform.has_threads(),
        };
        let (budget, tables) = (
            MemoryBudget::new(limits.budget_bytes()),
            TableRegistry::new(membership.clone(), config.has_one_replica),
        );
        let executor = Executor::start(options, budget.clone(), spill.clone()).map_err(internal)?;

        let known = tables.clone();
        tasks.spawn(send_heartbeats(membership.clone()));
        tasks.spawn(log.clone().follow(move || known.is_listed()));
        tasks.spawn(committer.clone().run(commits));
        tasks.spawn(replicas.clone().discard_staged_files(discards));
        Ok(Self {
            disk,
            budget,
            spill,
            executor,
            tls,
            router,
            membership,
            replicas,
            log,
            committer,
            tables,
            python,
        })
    }
}

impl Execution {
    fn new(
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

fn bootstrap(config: &Config, base: &Base, execution: &Execution) -> Bootstrap {
    let copier = Copier {
        sources: config.sources.clone(),
        destinations: config.destinations.clone(),
        executor: base.executor.clone(),
        replicas: base.replicas.clone(),
        writers: execution.writers.clone(),
    };
    Bootstrap {
        backups: Backups {
            copier: copier.serve(&base.router),
            dispatcher: execution.dispatcher.clone(),
            membership: base.membership.clone(),
            platform: config.platform.clone(),
        },
        gate: RestoreGate::new(config.restore.is_some(), base.log.clone()),
        registry: execution.registry.clone(),
        transactions: execution.transactions.clone(),
        log: base.log.clone(),
    }
}

fn job_runner(
    config: &Config,
    base: &Base,
    execution: &Execution,
    results: ResultReader,
    Bootstrap { backups, gate, .. }: &Bootstrap,
) -> prometheus::Result<JobRunner> {
    let Base { disk, executor, router, membership, log, committer, python, .. } = base;
    let Execution { registry, dispatcher, writers, transactions, .. } = execution;
    let files = FileLoader {
        sources: config.sources.clone(),
        disk: disk.clone(),
        executor: executor.clone(),
        writers: writers.clone(),
    };
    let loader = SourceLoader {
        files: files.serve(router),
        dispatcher: dispatcher.clone(),
        membership: membership.clone(),
    };
    Ok(JobRunner {
        registry: registry.clone(),
        transactions: transactions.clone(),
        membership: membership.clone(),
        log: log.clone(),
        committer: committer.clone(),
        work: Arc::new(WorkRunner {
            loader,
            python: python.clone(),
            exports: ExportRunner {
                destinations: config.destinations.clone(),
                platform: config.platform.clone(),
            },
            backups: backups.clone(),
            max_result_bytes: config.max_result_bytes,
        }),
        streams: StreamRunner {
            transactions: transactions.clone(),
            log: log.clone(),
            membership: membership.clone(),
            platform: config.platform.clone(),
            batch_rows: config.stream_batch_rows,
            merge_policy: config.merge_policy(),
            metrics: StreamMetrics::new()?,
        },
        gate: gate.clone(),
        platform: config.platform.clone(),
        adoption: Adoption {
            membership: membership.clone(),
            log: log.clone(),
            committer: committer.clone(),
            results,
        },
    })
}

impl Maintenance {
    fn start(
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
