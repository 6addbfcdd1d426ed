//! The `workqueue_*` metrics, read from the queues at scrape time.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

/// client-go's `workqueue_*` metrics. Register once, then hand to each queue's `with_metrics`.
#[derive(Clone, Debug, Default)]
pub struct QueueMetrics(Arc<Mutex<Vec<Named>>>);

type Named = (String, Weak<dyn Measured>);

impl QueueMetrics {
    /// Adds the metrics to `registry`.
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register_collector(Box::new(Scraper(metrics.clone())));
        metrics
    }

    pub(crate) fn watch(&self, name: &str, queue: Weak<dyn Measured>) {
        let mut queues = self.0.lock();
        queues.retain(|(_, queue)| queue.strong_count() > 0);
        queues.push((name.to_owned(), queue));
    }
}

pub(crate) trait Measured: Send + Sync {
    fn reading(&self) -> Reading;
    fn timings(&self) -> &Timings;
}

pub(crate) struct Reading {
    pub depth: usize,
    pub adds: u64,
    pub retries: u64,
    pub unfinished: Duration,
    pub longest: Duration,
}

pub(crate) struct Timings {
    pub queued: Histogram,
    pub worked: Histogram,
}

impl Timings {
    pub fn new() -> Self {
        let buckets = [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0];
        Self {
            queued: Histogram::new(buckets),
            worked: Histogram::new(buckets),
        }
    }
}

#[derive(Debug)]
struct Scraper(QueueMetrics);

impl Collector for Scraper {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let queues = self.0.0.lock();
        let mut family = |name, help, kind, encode: fn(&dyn Measured, MetricEncoder) -> fmt::Result| {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            let mut live = queues
                .iter()
                .filter_map(|(name, queue)| Some((name.as_str(), queue.upgrade()?)));
            live.try_for_each(|(name, queue)| encode(&*queue, family.encode_family(&[("name", name)])?))
        };
        family(
            "workqueue_depth",
            "Keys waiting for a worker.",
            MetricType::Gauge,
            |queue, out| ConstGauge::new(queue.reading().depth as i64).encode(out),
        )?;
        family("workqueue_adds", "Keys added.", MetricType::Counter, |queue, out| {
            ConstCounter::new(queue.reading().adds).encode(out)
        })?;
        family(
            "workqueue_retries",
            "Delayed adds.",
            MetricType::Counter,
            |queue, out| ConstCounter::new(queue.reading().retries).encode(out),
        )?;
        family(
            "workqueue_unfinished_work_seconds",
            "Total age of work in progress.",
            MetricType::Gauge,
            |queue, out| ConstGauge::new(queue.reading().unfinished.as_secs_f64()).encode(out),
        )?;
        family(
            "workqueue_longest_running_processor_seconds",
            "Oldest work's age.",
            MetricType::Gauge,
            |queue, out| ConstGauge::new(queue.reading().longest.as_secs_f64()).encode(out),
        )?;
        family(
            "workqueue_queue_duration_seconds",
            "Time a key waited.",
            MetricType::Histogram,
            |queue, out| queue.timings().queued.encode(out),
        )?;
        family(
            "workqueue_work_duration_seconds",
            "Time a key was worked on.",
            MetricType::Histogram,
            |queue, out| queue.timings().worked.encode(out),
        )
    }
}
