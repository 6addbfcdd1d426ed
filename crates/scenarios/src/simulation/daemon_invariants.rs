//! A node has one pod of a DaemonSet, or under surge one of each version. No new pod is restarted, and no ready one is
//! taken beyond the budget. The last two are judged on the nodes `fixed-…`, whose state the controller cannot mistake.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use oarsman_core::object::Time;

use super::step::{Step, Store};
use crate::prelude::*;

/// A request can be delayed for less than this, and no controller can allow for a pod that gets ready meanwhile.
const PLAN_TO_WRITE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Daemons {
    /// By a pod's UID.
    ready_since: HashMap<String, Time>,
    /// The nodes that have lost a ready pod to us, and have no other yet.
    taken: BTreeSet<String>,
}

impl Daemons {
    /// Until `pods_lag_until` the controller may take a pod that has got ready for one that is not.
    pub fn check(&mut self, step: &Step, pods_lag_until: Option<Time>, notes: &mut Vec<&'static str>) -> Result<()> {
        let Step {
            before,
            after,
            store,
            write,
        } = step;
        let pod = if after.is_null() { before } else { after };
        let set = store.owner_of(pod);
        if set["kind"] != "DaemonSet" || pod["kind"] != "Pod" {
            return Ok(());
        }
        let node = node_of(pod);
        let limits = &set["spec"]["updateStrategy"]["rollingUpdate"];
        let surges = limits["maxSurge"] != 0;
        let mut others = store
            .pods_of(set)
            .filter(|other| node_of(other) == node && other.uid() != pod.uid());
        if after.has("Ready") && !before.has("Ready") {
            self.ready_since.insert(pod.uid().into(), write.time);
            self.taken.remove(node);
        }
        if step.is_ours(&Verb::Create, POD) {
            notes.push("checked:one-daemon");
            let clashes = |other: &Value| {
                if surges {
                    other.is_active() && other.image() == pod.image()
                } else {
                    !other.has_ended()
                }
            };
            ensure!(!others.any(clashes), "a second pod for node {node}");
            return Ok(());
        }
        if !step.is_ours(&Verb::Delete, POD) || !before.is_active() || !node.starts_with("fixed") {
            return Ok(());
        }
        let generation = &set["metadata"]["annotations"]["deprecated.daemonset.template.generation"];
        ensure!(
            pod["metadata"]["labels"]["pod-template-generation"] != *generation,
            "a new pod is restarted"
        );
        let was_seen_ready = self
            .ready_since
            .get(pod.uid())
            .is_some_and(|since| *since + PLAN_TO_WRITE <= write.time);
        if !was_seen_ready || Some(write.time) <= pods_lag_until {
            return Ok(());
        }
        notes.push("checked:daemon-budget");
        if surges {
            ensure!(
                others.any(|other| other.is_active() && other.has("Ready")),
                "node {node} loses its only ready pod"
            );
        } else {
            self.taken.insert(node.into());
            ensure!(
                Some(self.taken.len() as u64) <= limits["maxUnavailable"].as_u64(),
                "{:?} are down",
                self.taken
            );
        }
        Ok(())
    }
}

pub fn check_converged(set: &Value, store: &Store) -> Result<()> {
    let mut wanted = 0;
    for node in store.0.values().filter(|node| node["kind"] == "Node") {
        let pods: Vec<_> = store.pods_of(set).filter(|pod| node_of(pod) == node.name()).collect();
        let is_up = |pod: &&Value| pod.has("Ready") && pod.image() == set["spec"]["template"].image();
        let allowed = match node.text("/spec/taints/0/effect") {
            "NoExecute" => 0..=0,
            "NoSchedule" => 0..=1,
            _ => 1..=1,
        };
        wanted += *allowed.start() as i64;
        ensure!(
            allowed.contains(&pods.len()) && pods.iter().all(is_up),
            "node {} is not rolled out",
            node.name()
        );
    }
    let counts = ["desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"].map(|field| set.count(field));
    ensure!(
        counts == [wanted; 3] && !set.has("ReplicaFailure"),
        "the status is wrong: {}",
        set["status"]
    );
    Ok(())
}
