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
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, IntGauge, Opts, TEXT_FORMAT};
use tokio::net::TcpListener;

use self::jobs::JobCounts;
use crate::context::Context;
use crate::runtime::Key;

pub struct Metrics {
    pub leader: IntGauge,
    pub reconcile_seconds: HistogramVec,
    pub reconcile_errors: IntCounterVec,
    pub jobs: JobCounts,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let seconds =
            HistogramOpts::new("dorsal_reconcile_duration_seconds", "How long a controller's passes took.");
        let errors =
            Opts::new("dorsal_reconcile_errors_total", "A controller's passes that failed and were retried.");
        Ok(Self {
            leader: IntGauge::new("dorsal_operator_leader", "1 if this operator is the leader, else 0.")?,
            reconcile_seconds: HistogramVec::new(seconds, &["controller"])?,
            reconcile_errors: IntCounterVec::new(errors, &["controller"])?,
            jobs: JobCounts::default(),
        })
    }
}

pub async fn serve(listener: TcpListener, context: Arc<Context>) -> Result<()> {
    let scrape = async move || match text(&context) {
        Ok(text) => Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    };
    let routes = Router::new().route("/healthz", get(async || "ok")).route("/metrics", get(scrape));
    Ok(axum::serve(listener, routes).await?)
}

fn text(context: &Context) -> prometheus::Result<String> {
    let (metrics, scrape) = (&context.metrics, Scrape::of_process(HashMap::new())?);
    scrape.add(&metrics.leader)?;
    scrape.add(&metrics.reconcile_seconds)?;
    scrape.add(&metrics.reconcile_errors)?;

    let mut pools = HashMap::<Key, resources::Pool>::new();
    for resource in context.pools.all() {
        let key = Key::of(&*resource);
        pools.entry(key).or_default().resource = Some(resource);
    }
    for table in context.tables.all() {
        pools.entry(Key::of(&*table).sibling(&table.spec.pool)).or_default().tables.push(table);
    }
    for job in context.jobs.all() {
        pools.entry(Key::of(&*job).sibling(&job.spec.pool)).or_default().jobs.push(job);
    }
    for scheduled in context.scheduled_jobs.all() {
        let key = Key::of(&*scheduled).sibling(&scheduled.spec.job_template.spec.pool);
        pools.entry(key).or_default().scheduled_jobs.push(scheduled);
    }
    metrics.jobs.retain(|key| pools.contains_key(key));
    for (key, pool) in &pools {
        pool.add_to(&scrape.about(pool_labels(&key.namespace, &key.name)), Timestamp::now())?;
        metrics.jobs.add_to(&scrape, key)?;
    }
    scrape.text()
}
