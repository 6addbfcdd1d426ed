//! What one sync of a ReplicaSet should do. No I/O, no clock.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use oarsman_core::internal::{BURST, Phase, Pod, Time, counter, length, name_some, seconds};

use crate::ranking::rank;
use crate::rejections::Rejections;
use crate::set::{KEEP_FAILED_PODS, ReplicaSet, Status};

pub struct Plan {
    pub create: usize,
    pub delete: Vec<Arc<Pod>>,
    /// For each ready pod of a ranked scale-down, its age over that of the youngest ready pod.
    pub age_ratios: Vec<f64>,
    /// Failed pods beyond those to keep.
    pub prune: Vec<Arc<Pod>>,
    /// Counts the pods as they were before this sync. `ReplicaFailure` is still as stored.
    pub status: Status,
    pub hold: Option<Hold>,
    pub wake_at: Option<Time>,
    pub complaints: Vec<String>,
}

/// Why a ReplicaSet is not moving. Logs, events and `oarsman explain` all show this.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Deleted,
    Rejected(String),
    MinReady(Vec<Arc<Pod>>),
}

/// `related` is asked only when pods have to be ranked.
pub fn plan(
    set: &ReplicaSet,
    pods: &[Arc<Pod>],
    related: impl FnOnce() -> Vec<Arc<Pod>>,
    memory: &Rejections,
    now: Time,
) -> Plan {
    let active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).cloned().collect();
    let (min_ready, mut complaints) = (seconds(set.spec.min_ready_seconds), Vec::new());
    let maturing: Vec<_> =
        active.iter().filter(|pod| pod.ready && !pod.is_available(min_ready, now)).cloned().collect();
    let mut plan = Plan {
        create: 0,
        delete: Vec::new(),
        age_ratios: Vec::new(),
        prune: excess_failed(set, pods, &mut complaints),
        status: status(set, pods, &active, now),
        wake_at: maturing.iter().filter_map(|pod| pod.available_at(min_ready)).min(),
        hold: rejection(set, &active, memory).or((!maturing.is_empty()).then_some(Hold::MinReady(maturing))),
        complaints,
    };
    let wanted = length(set.spec.replicas);
    let surplus = active.len().saturating_sub(wanted).min(BURST);
    if set.meta.deleted.is_some() {
        (plan.hold, plan.prune) = (Some(Hold::Deleted), Vec::new());
    } else if surplus == 0 {
        plan.create = (wanted - active.len()).min(BURST);
    } else if surplus == active.len() {
        plan.delete = active;
    } else {
        let age = |pod: &Arc<Pod>| pod.ready.then(|| now.since(pod.meta.created).as_millis());
        let youngest = active.iter().filter_map(age).min().unwrap_or(0).max(1);
        plan.delete = rank(active, &related(), now);
        plan.delete.truncate(surplus);
        plan.age_ratios = plan.delete.iter().filter_map(age).map(|age| (age / youngest) as f64).collect();
    }
    plan
}

/// It holds between probes too, until enough pods are accepted.
pub fn rejection(set: &ReplicaSet, pods: &[Arc<Pod>], memory: &Rejections) -> Option<Hold> {
    let cause = memory.cause()?;
    let accepted = pods.iter().filter(|pod| pod.is_active() && memory.is_accepted(pod)).count();
    (accepted < length(set.spec.replicas)).then(|| Hold::Rejected(cause.to_owned()))
}

fn status(set: &ReplicaSet, pods: &[Arc<Pod>], active: &[Arc<Pod>], now: Time) -> Status {
    let (labels, min_ready) = (set.spec.template.labels(), seconds(set.spec.min_ready_seconds));
    let count = |holds: &dyn Fn(&Pod) -> bool| counter(active.iter().filter(|pod| holds(pod)).count());
    Status {
        replicas: counter(active.len()),
        fully_labeled_replicas: count(&|pod| labels.iter().all(|(key, value)| pod.meta.labels.get(key) == Some(value))),
        ready_replicas: count(&|pod| pod.ready),
        available_replicas: count(&|pod| pod.is_available(min_ready, now)),
        terminating_replicas: Some(counter(pods.iter().filter(|pod| pod.is_terminating()).count())),
        observed_generation: set.meta.generation,
        conditions: set.status.conditions.clone(),
    }
}

fn excess_failed(set: &ReplicaSet, pods: &[Arc<Pod>], complaints: &mut Vec<String>) -> Vec<Arc<Pod>> {
    let parse = |text: &str| text.parse::<usize>().map_err(|_| format!("{text:?} is not a count such as 0 or 3"));
    let Some(keep) = set.option(KEEP_FAILED_PODS, parse, complaints) else { return Vec::new() };
    let mut failed: Vec<_> =
        pods.iter().filter(|pod| pod.phase == Phase::Failed && pod.meta.deleted.is_none()).collect();
    failed.sort_by_key(|pod| Reverse((pod.meta.created, pod.meta.version)));
    failed.into_iter().skip(keep).take(BURST).cloned().collect()
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleted => f.write_str("waiting for the garbage collector, since the ReplicaSet is being deleted"),
            Self::Rejected(cause) => {
                write!(f, "waiting between single probes, since the kubelet rejects the pods: {cause}")
            }
            Self::MinReady(pods) => write!(f, "waiting for {} to stay ready for minReadySeconds", name_some(pods)),
        }
    }
}

#[cfg(test)]
mod tests {
    use oarsman_core::internal::fixture::{self, NOW, pod};
    use serde_json::json;

    use super::*;

    #[test]
    fn only_active_pods_count_and_a_sync_is_capped() {
        let mut leaving = pod("leaving", Phase::Running);
        leaving.meta.deleted = Some(NOW);
        let pods =
            fixture::pods([pod("up", Phase::Running), pod("new", Phase::Pending), pod("dead", Phase::Failed), leaving]);
        for (replicas, create, delete) in [(0, 0, 2), (1, 0, 1), (2, 0, 0), (3, 1, 0), (i32::MAX, 500, 0)] {
            let spec = json!({"replicas": replicas, "minReadySeconds": 7, "selector": {}, "template": {}});
            let plan = plan(
                &fixture::decode(&json!({"metadata": {}, "spec": spec})),
                &pods.members,
                Vec::new,
                &Rejections::default(),
                NOW,
            );
            assert_eq!((plan.create, plan.delete.len(), plan.wake_at), (create, delete, Some(NOW + seconds(7))));
            let Status { replicas, ready_replicas, available_replicas, terminating_replicas, .. } = plan.status;
            assert_eq!((replicas, ready_replicas, available_replicas, terminating_replicas), (2, 1, 0, Some(1)));
        }
    }
}
