//! The metrics of streams.

use dorsal_storage::{Catalog, StreamBatch};
use dorsal_telemetry::Scrape;
use jiff::Timestamp;
use prometheus::IntCounter;

pub(crate) struct StreamMetrics {
    batches: IntCounter,
    written_rows: IntCounter,
    late_rows: IntCounter,
}

impl StreamMetrics {
    pub fn new() -> prometheus::Result<Self> {
        Ok(Self {
            batches: IntCounter::new(
                "dorsal_stream_batches_total",
                "Streams' batches that this coordinator committed.",
            )?,
            written_rows: IntCounter::new("dorsal_stream_written_rows_total", "The rows that those wrote.")?,
            late_rows: IntCounter::new(
                "dorsal_stream_late_rows_total",
                "The rows that those left out as late.",
            )?,
        })
    }

    pub(super) fn count(&self, committed: &StreamBatch) {
        self.batches.inc();
        self.written_rows.inc_by(committed.written_rows);
        self.late_rows.inc_by(committed.late_rows);
    }

    /// The gauges come from the log, so that a stream which has no coordinator still shows.
    pub(super) fn add_to(
        &self,
        scrape: &Scrape,
        catalog: &Catalog,
        now: Timestamp,
    ) -> prometheus::Result<()> {
        [&self.batches, &self.written_rows, &self.late_rows]
            .into_iter()
            .try_for_each(|counter| scrape.add(counter))?;
        let all: Vec<_> = catalog.streams().map(|(_, stream)| stream.progress(now)).collect();
        let seconds = all.iter().map(|stream| stream.lag_seconds).max().unwrap_or_default();
        let rows: u64 = all.iter().map(|stream| stream.lag_rows).sum();
        scrape.gauge("dorsal_streams", "The pool's streams that have not ended.", all.len() as f64)?;
        scrape.gauge(
            "dorsal_stream_lag_seconds",
            "The lag of the one that is furthest behind.",
            seconds as f64,
        )?;
        scrape.gauge(
            "dorsal_stream_lag_rows",
            "The added and removed rows that they have yet to read.",
            rows as f64,
        )
    }
}
