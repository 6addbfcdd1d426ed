//! What one sync of a ReplicaSet should do. No I/O, no clock.

use std::cmp::Reverse;
use std::sync::Arc;

use oarsman_core::controller::{BURST, Candidates, Membership, Ownership};
use oarsman_core::object::{Time, counter, length, seconds};
use oarsman_core::pods::{Phase, Pod};

use crate::hold::Hold;
use crate::ranking::rank;
use crate::rejections::{Allowance, Rejections};
use crate::set::{KEEP_FAILED_PODS, ReplicaSet, Status};

pub struct Snapshot {
    pub pods: Candidates<Pod>,
    /// The active pods of the whole Deployment. Empty unless a scale-down has to choose among pods.
    pub related: Vec<Arc<Pod>>,
}

pub struct Plan {
    pub pods: Ownership<Pod>,
    pub scaling: Scaling,
    /// Failed pods beyond those to keep.
    pub prune: Vec<Arc<Pod>>,
    /// Counts the pods as they were before this sync. `ReplicaFailure` is still as stored.
    pub status: Status,
    pub hold: Option<Hold>,
    pub wake_at: Option<Time>,
    pub complaints: Vec<String>,
    /// How many pods the kubelet has rejected since the last sync.
    pub newly_rejected: usize,
}

#[derive(Debug, PartialEq)]
pub enum Scaling {
    Nothing,
    /// Up to this many. `apply` stops early if rejections come in meanwhile.
    Create(usize),
    /// Pods are missing, but the kubelet rejects them and the next probe is not due.
    AwaitProbe,
    Delete {
        pods: Vec<Arc<Pod>>,
        /// For each ready pod that was chosen among others, its age over that of the youngest ready pod.
        age_ratios: Vec<f64>,
    },
}

/// Only active pods are adopted or released.
pub fn membership(set: &ReplicaSet, pod: &Pod) -> Membership {
    if !set.spec.selector.matches(&pod.meta.labels) {
        return if pod.is_active() {
            Membership::Stranger
        } else {
            Membership::Ignored
        };
    }
    if pod.is_active() || pod.meta.controller.is_some() {
        Membership::Member
    } else {
        Membership::Ignored
    }
}

pub fn plan(set: &ReplicaSet, snapshot: &Snapshot, memory: &mut Rejections, now: Time) -> Plan {
    let pods = Ownership::plan(&set.meta, &snapshot.pods, |pod| membership(set, pod));
    let newly_rejected = memory.learn(set, &pods, now);
    let active: Vec<_> = pods.members.iter().filter(|pod| pod.is_active()).cloned().collect();
    let min_ready = seconds(set.spec.min_ready_seconds);
    let maturing: Vec<_> = active
        .iter()
        .filter(|pod| pod.ready && !pod.is_available(min_ready, now))
        .cloned()
        .collect();
    let mut complaints = Vec::new();
    let mut plan = Plan {
        scaling: Scaling::Nothing,
        prune: excess_failed(set, &pods.members, &mut complaints),
        status: status(set, &pods.members, &active, now),
        wake_at: maturing.iter().filter_map(|pod| pod.available_at(min_ready)).min(),
        hold: rejection(set, &active, memory).or((!maturing.is_empty()).then_some(Hold::MinReady(maturing))),
        pods,
        complaints,
        newly_rejected,
    };

    let wanted = length(set.spec.replicas);
    if set.meta.deleted.is_some() {
        plan.hold = Some(Hold::Deleted);
        plan.prune.clear();
    } else if active.len() > wanted {
        plan.scaling = scale_down(active, wanted, &snapshot.related, now);
    } else if active.len() < wanted {
        plan.scaling = match memory.allowance(now) {
            Allowance::Pods(_) => Scaling::Create((wanted - active.len()).min(BURST)),
            Allowance::NoneUntil(next_probe) => {
                plan.wake_at = plan.wake_at.into_iter().chain([next_probe]).min();
                Scaling::AwaitProbe
            }
        };
    }
    plan
}

fn scale_down(active: Vec<Arc<Pod>>, wanted: usize, related: &[Arc<Pod>], now: Time) -> Scaling {
    let surplus = (active.len() - wanted).min(BURST);
    if surplus == active.len() {
        return Scaling::Delete {
            pods: active,
            age_ratios: Vec::new(),
        };
    }
    let age_if_ready = |pod: &Arc<Pod>| pod.ready.then(|| now.since(pod.meta.created).as_millis());
    let youngest = active.iter().filter_map(age_if_ready).min().unwrap_or(0).max(1);
    let mut pods = rank(active, related, now);
    pods.truncate(surplus);
    let age_ratios = pods
        .iter()
        .filter_map(age_if_ready)
        .map(|age| (age / youngest) as f64)
        .collect();
    Scaling::Delete { pods, age_ratios }
}

/// The hold for rejected pods. It lasts between probes too, until enough pods are accepted.
pub fn rejection(set: &ReplicaSet, pods: &[Arc<Pod>], memory: &Rejections) -> Option<Hold> {
    let cause = memory.cause()?;
    let accepted = pods
        .iter()
        .filter(|pod| pod.is_active() && memory.is_accepted(pod))
        .count();
    (accepted < length(set.spec.replicas)).then(|| Hold::Rejected(cause.to_owned()))
}

fn status(set: &ReplicaSet, pods: &[Arc<Pod>], active: &[Arc<Pod>], now: Time) -> Status {
    let labels = set.spec.template.labels();
    let min_ready = seconds(set.spec.min_ready_seconds);
    let count = |holds: &dyn Fn(&Pod) -> bool| counter(active.iter().filter(|pod| holds(pod)).count());
    Status {
        replicas: counter(active.len()),
        fully_labeled_replicas: count(&|pod| {
            labels
                .iter()
                .all(|(key, value)| pod.meta.labels.get(key) == Some(value))
        }),
        ready_replicas: count(&|pod| pod.ready),
        available_replicas: count(&|pod| pod.is_available(min_ready, now)),
        terminating_replicas: Some(counter(pods.iter().filter(|pod| pod.is_terminating()).count())),
        observed_generation: set.meta.generation,
        conditions: set.status.conditions.clone(),
    }
}

fn excess_failed(set: &ReplicaSet, pods: &[Arc<Pod>], complaints: &mut Vec<String>) -> Vec<Arc<Pod>> {
    let parse = |text: &str| {
        text.parse::<usize>()
            .map_err(|_| format!("{text:?} is not a count such as 0 or 3"))
    };
    let Some(keep) = set.option(KEEP_FAILED_PODS, parse, complaints) else {
        return Vec::new();
    };
    let mut failed: Vec<_> = pods
        .iter()
        .filter(|pod| pod.phase == Phase::Failed && pod.meta.deleted.is_none())
        .collect();
    failed.sort_by_key(|pod| Reverse((pod.meta.created, pod.meta.version)));
    failed.into_iter().skip(keep).take(BURST).cloned().collect()
}

#[cfg(test)]
mod tests {
    use oarsman_core::fixture::{self, NOW, pod};
    use serde_json::json;

    use super::*;

    #[test]
    fn only_active_pods_count_and_a_sync_is_capped() {
        let mut leaving = pod("leaving", Phase::Running);
        leaving.meta.deleted = Some(NOW);
        let pods = fixture::owned([
            pod("up", Phase::Running),
            pod("new", Phase::Pending),
            pod("dead", Phase::Failed),
            leaving,
        ]);
        let snapshot = Snapshot {
            pods,
            related: Vec::new(),
        };
        for (replicas, create, delete) in [(0, 0, 2), (1, 0, 1), (2, 0, 0), (3, 1, 0), (i32::MAX, 500, 0)] {
            let spec = json!({"replicas": replicas, "minReadySeconds": 7, "selector": {}, "template": {}});
            let set = fixture::decode(&json!({"metadata": {}, "spec": spec}));
            let plan = plan(&set, &snapshot, &mut Rejections::default(), NOW);
            let writes = match &plan.scaling {
                Scaling::Create(count) => (*count, 0),
                Scaling::Delete { pods, .. } => (0, pods.len()),
                Scaling::Nothing | Scaling::AwaitProbe => (0, 0),
            };
            assert_eq!(writes, (create, delete));
            assert_eq!(plan.wake_at, Some(NOW + seconds(7)));
            let Status {
                replicas,
                ready_replicas,
                available_replicas,
                terminating_replicas,
                ..
            } = plan.status;
            assert_eq!(
                (replicas, ready_replicas, available_replicas, terminating_replicas),
                (2, 1, 0, Some(1))
            );
        }
    }
}
