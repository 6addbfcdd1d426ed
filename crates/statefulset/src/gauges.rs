//! Upstream's gauges, for sets that have `maxUnavailable`.

use oarsman_core::Registry;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use crate::set::StatefulSet;

type Labels = [(&'static str, String); 3];

#[derive(Clone, Default)]
pub struct Gauges {
    max_unavailable: Family<Labels, Gauge>,
    unavailable: Family<Labels, Gauge>,
}

/// One set's series. They are kept in its memory, and so go when the set does, even in the middle of a sync.
pub struct Series {
    gauges: Gauges,
    labels: Labels,
}

impl Gauges {
    pub fn register(registry: &mut Registry) -> Self {
        let gauges = Self::default();
        let registry = registry.sub_registry_with_prefix("statefulset_controller_statefulset");
        registry.register(
            "max_unavailable",
            "Pods that an update may take down",
            gauges.max_unavailable.clone(),
        );
        registry.register(
            "unavailable_replicas",
            "Pods that are unavailable",
            gauges.unavailable.clone(),
        );
        gauges
    }

    pub fn update(&self, series: &mut Option<Series>, set: &StatefulSet, unavailable: usize) {
        let Some(most) = set.spec.max_unavailable() else {
            *series = None;
            return;
        };
        let series = series.get_or_insert_with(|| Series {
            gauges: self.clone(),
            labels: [
                ("pod_management_policy", format!("{:?}", set.spec.pod_management_policy)),
                ("statefulset_name", set.meta.name().into()),
                ("statefulset_namespace", set.meta.key.namespace().into()),
            ],
        });
        let value = |pods: usize| i64::try_from(pods).unwrap_or(i64::MAX);
        self.max_unavailable.get_or_create(&series.labels).set(value(most));
        self.unavailable.get_or_create(&series.labels).set(value(unavailable));
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        self.gauges.max_unavailable.remove(&self.labels);
        self.gauges.unavailable.remove(&self.labels);
    }
}
