//! Upstream's metric of scale-downs, and ours of rejected pods.

use oarsman_core::Registry;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;

use crate::decision::{Decision, Scaling};
use crate::hold::Hold;
use oarsman_core::pods::PodTrouble;

#[derive(Clone)]
pub struct Metrics {
    age_ratios: Histogram,
    rejected: Counter,
    held: Counter,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let age_ratios = Histogram::new([0.25, 0.5, 1.0, 2.0, 4.0, 8.0]);
        let rejected = Counter::default();
        let held = Counter::default();
        let help = "A deleted pod's age over that of the youngest ready pod";
        registry.register(
            "replicaset_controller_sorting_deletion_age_ratio",
            help,
            age_ratios.clone(),
        );
        registry.register(
            "oarsman_replicaset_rejected_pods",
            "Pods that failed before any container started",
            rejected.clone(),
        );
        registry.register(
            "oarsman_replicaset_held_syncs",
            "Syncs that held back the replacements of rejected pods",
            held.clone(),
        );
        Self {
            age_ratios,
            rejected,
            held,
        }
    }

    pub fn synced(&self, decision: &Decision, rejected: usize) {
        self.rejected.inc_by(rejected as u64);
        let is_rejected =
            matches!(&decision.hold, Some(Hold::Damped(damping)) if damping.trouble == PodTrouble::Rejected);
        if decision.held_back > 0 && is_rejected {
            self.held.inc();
        }
        if let Scaling::Delete { age_ratios, .. } = &decision.scaling {
            for ratio in age_ratios {
                self.age_ratios.observe(*ratio);
            }
        }
    }
}
