//! `oarsman_workload_stuck`. A series lasts as long as its [`StuckSeries`], and no namespace can crowd the others out.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::controller::runtime::trouble::StuckReason;
use crate::object::{ObjectKey, ResourceType};

const MOST_SERIES: usize = 1000;

/// An owner, and its kind.
type Id = (ObjectKey, String);

#[derive(Clone, Debug, Default)]
pub(crate) struct StuckMetric(Arc<Mutex<BTreeMap<Id, StuckReason>>>);

pub(crate) struct StuckSeries {
    metric: StuckMetric,
    id: Id,
}

impl StuckMetric {
    pub fn register(registry: &mut Registry) -> Self {
        let metric = Self::default();
        registry.register_collector(Box::new(metric.clone()));
        metric
    }

    /// Drop the owner's earlier series first.
    pub fn add(&self, resource: &ResourceType, owner: &ObjectKey, reason: StuckReason) -> Box<StuckSeries> {
        let id = (owner.clone(), resource.kind().to_owned());
        self.0.lock().insert(id.clone(), reason);
        Box::new(StuckSeries {
            metric: self.clone(),
            id,
        })
    }
}

impl Drop for StuckSeries {
    fn drop(&mut self) {
        self.metric.0.lock().remove(&self.id);
    }
}

impl Collector for StuckMetric {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let stuck = self.0.lock();
        let all: Vec<_> = stuck.iter().collect();
        let namespaces = all.chunk_by(|(a, _), (b, _)| a.0.namespace() == b.0.namespace());
        let mut in_turns: Vec<_> = namespaces.flat_map(|own| own.iter().enumerate()).collect();
        in_turns.sort_by_key(|(turn, _)| *turn);

        let help = "1 for a workload that will get no further unless someone acts";
        let mut family = encoder.encode_descriptor("oarsman_workload_stuck", help, None, MetricType::Gauge)?;
        for (_, ((key, kind), reason)) in in_turns.iter().take(MOST_SERIES) {
            let reason = reason.to_string();
            let labels = [
                ("kind", &**kind),
                ("namespace", key.namespace()),
                ("name", key.name()),
                ("reason", &*reason),
            ];
            ConstGauge::new(1_i64).encode(family.encode_family(&labels)?)?;
        }
        let help = "Stuck workloads beyond the cap, which have no series";
        let omitted = encoder.encode_descriptor("oarsman_workload_stuck_omitted", help, None, MetricType::Gauge)?;
        ConstGauge::new(all.len().saturating_sub(MOST_SERIES) as u64).encode(omitted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_with_thousands_of_stuck_workloads_hides_no_other() {
        let mut registry = Registry::default();
        let metric = StuckMetric::register(&mut registry);
        let add = |namespace, name: String| {
            metric.add(&ResourceType::POD, &ObjectKey::new(namespace, name), StuckReason::Quota)
        };
        let crowd: Vec<_> = (0..1200).map(|number| add("a", number.to_string())).collect();
        let _last = add("z", "db".into());
        let scrape = || {
            let mut text = String::new();
            prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
            text
        };
        let text = scrape();
        assert_eq!(text.matches("oarsman_workload_stuck{").count(), MOST_SERIES);
        assert!(text.contains(r#"namespace="z",name="db",reason="Quota"} 1"#) && text.contains("_omitted 201\n"));
        drop(crowd);
        assert_eq!(scrape().matches("oarsman_workload_stuck{").count(), 1);
    }
}
