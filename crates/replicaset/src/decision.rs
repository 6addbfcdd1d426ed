//! What one sync of a ReplicaSet should do. `writes` then puts that in order.

use std::cmp::Reverse;
use std::sync::Arc;

use oarsman_core::controller::{BURST, Candidates, Event, Membership, Ownership};
use oarsman_core::object::{Time, counter, length, seconds};
use oarsman_core::pods::{Damper, Deletions, Pod};

use crate::hold::Hold;
use crate::ranking::{Surroundings, choose};
use crate::set::{ReplicaSet, Status};

pub const KEEP_FAILED_PODS: &str = "oarsman/keep-failed-pods";
/// Every opt-in annotation.
pub const OPTIONS: &[&str] = &[KEEP_FAILED_PODS];

pub struct Snapshot {
    pub pods: Candidates<Pod>,
    /// Empty unless a scale-down has to choose among pods.
    pub around: Surroundings,
    /// Whether the server is known to serve `status.terminatingReplicas`.
    pub serves_terminating: bool,
}

pub struct Decision {
    pub pods: Ownership<Pod>,
    pub scaling: Scaling,
    /// Ended pods beyond those to keep.
    pub prune: Vec<Arc<Pod>>,
    /// Counts the pods as they were before this sync. `ReplicaFailure` is still as stored.
    pub status: Status,
    pub hold: Option<Hold>,
    pub wake_at: Option<Time>,
    pub warnings: Vec<Event>,
    /// Missing pods that have to wait, since creating them would not help.
    pub held_back: usize,
}

#[derive(Debug, PartialEq)]
pub enum Scaling {
    Nothing,
    /// Up to this many. The rest wait for the next plan if the first turn out to be wasted.
    Create(usize),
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

pub fn decide(set: &ReplicaSet, snapshot: &Snapshot, damper: &mut Damper, now: Time) -> Decision {
    let pods = Ownership::plan(&set.meta, &snapshot.pods, |pod| membership(set, pod));
    damper.learn(&set.spec, &pods, &set.status.conditions, now);
    let active: Vec<_> = pods.members.iter().filter(|pod| pod.is_active()).cloned().collect();
    let min_ready = seconds(set.spec.min_ready_seconds);
    let maturing: Vec<_> = active
        .iter()
        .filter(|pod| pod.ready && !pod.is_available(min_ready, now))
        .cloned()
        .collect();
    let wanted = length(set.spec.replicas);
    let missing = wanted.saturating_sub(active.len());
    let allowance = damper.allow(missing, now);
    let maturities = maturing.iter().filter_map(|pod| pod.available_at(min_ready));
    let damped = damper.damping(&active, wanted).map(Hold::Damped);
    let mut warnings = Vec::new();
    let mut decision = Decision {
        scaling: Scaling::Nothing,
        prune: excess_ended(set, &pods.members, &mut warnings),
        status: status(set, &pods.members, &active, now),
        wake_at: maturities.min(),
        hold: damped.or((!maturing.is_empty()).then_some(Hold::MinReady(maturing))),
        held_back: 0,
        pods,
        warnings,
    };

    if set.meta.deleted.is_some() {
        decision.hold = Some(Hold::Deleted);
        decision.prune.clear();
    } else if active.len() > wanted {
        decision.scaling = scale_down(active, wanted, &snapshot.around, now);
    } else if missing > 0 {
        decision.held_back = missing - allowance.pods;
        decision.wake_at = decision.wake_at.into_iter().chain(allowance.more_at).min();
        if allowance.pods > 0 {
            decision.scaling = Scaling::Create(allowance.pods.min(BURST));
        }
    }
    let mut deletions = Deletions::default();
    if let Scaling::Delete { pods, .. } = &decision.scaling {
        deletions.surplus = pods;
    }
    let recovery = damper.conclude(&set.spec, deletions, now);
    decision.wake_at = decision.wake_at.into_iter().chain(recovery).min();
    decision
}

fn scale_down(active: Vec<Arc<Pod>>, wanted: usize, around: &Surroundings, now: Time) -> Scaling {
    let surplus = (active.len() - wanted).min(BURST);
    if surplus == active.len() {
        return Scaling::Delete {
            pods: active,
            age_ratios: Vec::new(),
        };
    }
    let age_if_ready = |pod: &Arc<Pod>| pod.ready.then(|| now.since(pod.meta.created).as_millis());
    let youngest = active.iter().filter_map(age_if_ready).min().unwrap_or(0).max(1);
    let pods = choose(active, surplus, around, now);
    let age_ratios = pods
        .iter()
        .filter_map(age_if_ready)
        .map(|age| (age / youngest) as f64)
        .collect();
    Scaling::Delete { pods, age_ratios }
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

/// A pod that a node's shutdown ends can be Succeeded, and is of no more use than a failed one.
fn excess_ended(set: &ReplicaSet, pods: &[Arc<Pod>], warnings: &mut Vec<Event>) -> Vec<Arc<Pod>> {
    let parse = |text: &str| {
        text.parse::<usize>()
            .map_err(|_| format!("{text:?} is not a count such as 0 or 3"))
    };
    let Some(keep) = set.option(KEEP_FAILED_PODS, parse, warnings) else {
        return Vec::new();
    };
    let mut ended: Vec<_> = pods
        .iter()
        .filter(|pod| pod.is_terminal() && pod.meta.deleted.is_none())
        .collect();
    ended.sort_by_key(|pod| Reverse((pod.meta.created, pod.meta.version)));
    ended.into_iter().skip(keep).take(BURST).cloned().collect()
}

#[cfg(test)]
mod tests {
    use oarsman_core::fixture::{self, NOW, pod};
    use oarsman_core::pods::Phase;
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
            around: Surroundings::default(),
            serves_terminating: true,
        };
        for (replicas, create, delete) in [(0, 0, 2), (1, 0, 1), (2, 0, 0), (3, 1, 0), (i32::MAX, 500, 0)] {
            let spec = json!({"replicas": replicas, "minReadySeconds": 7, "selector": {}, "template": {}});
            let set = fixture::decode(&json!({"metadata": {}, "spec": spec}));
            let decision = decide(&set, &snapshot, &mut Damper::default(), NOW);
            let writes = match &decision.scaling {
                Scaling::Create(count) => (*count, 0),
                Scaling::Delete { pods, .. } => (0, pods.len()),
                Scaling::Nothing => (0, 0),
            };
            assert_eq!(writes, (create, delete));
            assert_eq!(decision.wake_at, Some(NOW + seconds(7)));
            let Status {
                replicas,
                ready_replicas,
                available_replicas,
                terminating_replicas,
                ..
            } = decision.status;
            assert_eq!(
                (replicas, ready_replicas, available_replicas, terminating_replicas),
                (2, 1, 0, Some(1))
            );
        }
    }
}
