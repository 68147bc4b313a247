//! Builds the parts that run Job resources and restore a new pool.

use std::sync::Arc;

use super::base::Base;
use super::execution::Execution;
use crate::backup::{Backups, Bootstrap, Copier, RestoreGate};
use crate::config::Config;
use crate::jobs::{Adoption, ExportRunner, JobRunner, ResultReader, StreamMetrics, StreamRunner, WorkRunner};
use crate::load::{FileLoader, SourceLoader};

pub(super) fn bootstrap(config: &Config, base: &Base, execution: &Execution) -> Bootstrap {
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

pub(super) fn job_runner(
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
