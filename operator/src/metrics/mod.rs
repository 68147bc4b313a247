//! The operator's metrics, and the HTTP server for them and for its health.
//!
//! Only the leader watches resources, so only it has series about pools, Jobs and tables.

mod jobs;
mod resources;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use dorsal_telemetry::{Scrape, pool_labels};
use jiff::Timestamp;
use prometheus::{IntGauge, TEXT_FORMAT};
use tokio::net::TcpListener;

use self::jobs::JobCounts;
use crate::cache::Cache;
use crate::runtime::Key;
use crate::runtime::queue::PassMetrics;

pub struct Metrics {
    pub leader: IntGauge,
    pub passes: PassMetrics,
    pub jobs: JobCounts,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        Ok(Self {
            leader: IntGauge::new("dorsal_operator_leader", "1 if this operator is the leader, else 0.")?,
            passes: PassMetrics::new()?,
            jobs: JobCounts::default(),
        })
    }
}

pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>, cache: Arc<Cache>) -> Result<()> {
    let scrape = async move || match text(&metrics, &cache) {
        Ok(text) => Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    };
    let routes = Router::new().route("/healthz", get(async || "ok")).route("/metrics", get(scrape));
    Ok(axum::serve(listener, routes).await?)
}

fn text(metrics: &Metrics, cache: &Cache) -> prometheus::Result<String> {
    let scrape = Scrape::of_process(HashMap::new())?;
    scrape.add(&metrics.leader)?;
    scrape.add(&metrics.passes.seconds)?;
    scrape.add(&metrics.passes.errors)?;

    let mut pools = HashMap::<Key, resources::Pool>::new();
    for resource in cache.pools.all() {
        let key = Key::of(&*resource);
        pools.entry(key).or_default().resource = Some(resource);
    }
    for table in cache.tables.all() {
        pools.entry(Key::of(&*table).sibling(&table.spec.pool)).or_default().tables.push(table);
    }
    for job in cache.jobs.all() {
        pools.entry(Key::of(&*job).sibling(&job.spec.pool)).or_default().jobs.push(job);
    }
    for scheduled in cache.scheduled_jobs.all() {
        let key = Key::of(&*scheduled).sibling(&scheduled.spec.job_template.spec.pool);
        pools.entry(key).or_default().scheduled_jobs.push(scheduled);
    }
    for backup in cache.backups.all() {
        pools.entry(Key::of(&*backup).sibling(&backup.spec.pool)).or_default().backups.push(backup);
    }
    metrics.jobs.retain(|key| pools.contains_key(key));
    for (key, pool) in &pools {
        pool.add_to(&scrape.about(pool_labels(&key.namespace, &key.name)), Timestamp::now())?;
        metrics.jobs.add_to(&scrape, key)?;
    }
    scrape.text()
}
