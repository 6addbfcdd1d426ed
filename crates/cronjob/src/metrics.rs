//! The CronJob controller's metrics.

use oarsman_core::Registry;
use oarsman_core::controller::Sent;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::decision::Decision;
use crate::due::Cause;

#[derive(Clone)]
pub struct Metrics {
    skew: Histogram,
    missed: Counter,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            skew: Histogram::new(exponential_buckets(1.0, 2.0, 10)),
            missed: Counter::default(),
        };
        registry.register(
            "cronjob_controller_job_creation_skew_duration_seconds",
            "Time from a slot to the creation of its Job",
            metrics.skew.clone(),
        );
        registry.register(
            "oarsman_cronjob_missed_runs",
            "Slots that will never get a Job",
            metrics.missed.clone(),
        );
        metrics
    }

    pub fn synced(&self, decision: &Decision, sent: &[Sent]) {
        let created = sent.iter().find_map(|one| one.created.as_ref());
        if let (Some(job), Some(start)) = (created, &decision.start) {
            self.skew.observe(job.created.since(start.slot).as_secs_f64());
        }
        if let Some(miss) = decision.miss.as_ref().filter(|miss| miss.cause != Cause::BeforeEdit) {
            self.missed.inc_by(miss.earlier as u64 + 1);
        }
    }
}
