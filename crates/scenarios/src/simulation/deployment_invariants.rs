//! A rollout never exceeds its surge or its unavailability, and `Recreate` never mixes versions.
//!
//! The controller may act on any spec from the one that its status has observed on, so each bound is the widest of those.

use std::collections::HashMap;
use std::time::Duration;

use super::step::Step;
use crate::prelude::*;
use oarsman_core::object::Time;

/// A sync can create the new set and then shrink an old one, and each write takes at least a millisecond. No controller
/// can allow for a pod that gets ready meanwhile.
const PLAN_TO_WRITE: Duration = Duration::from_millis(2);

#[derive(Clone, Default)]
pub struct Rollouts {
    /// The Deployment's, each with its generation.
    specs: Vec<(i64, Value)>,
    /// Until then the controller may take a pod that has just got ready for one that is down.
    pub pods_lag_until: Option<Time>,
    /// By a pod's UID.
    ready_since: HashMap<String, Time>,
}

fn size(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(0)
}

fn desired(set: &Value) -> &str {
    set.text("/metadata/annotations/deployment.kubernetes.io~1desired-replicas")
}

/// The most pods, and the fewest available ones. The only percentage drawn is the default.
fn bounds(spec: &Value) -> (i64, i64) {
    let replicas = spec["replicas"].as_i64().unwrap_or(0);
    let limits = &spec["strategy"]["rollingUpdate"];
    if limits.is_null() {
        return (replicas, 0);
    }
    let surge = limits["maxSurge"].as_i64().unwrap_or((replicas + 3) / 4);
    let unavailable = limits["maxUnavailable"].as_i64().unwrap_or(replicas / 4);
    (replicas + surge, replicas - unavailable)
}

impl Rollouts {
    pub fn check(&mut self, step: &Step, notes: &mut Vec<&'static str>) -> Result<()> {
        let Step {
            before, after, store, ..
        } = step;
        if after["kind"] == "Deployment" {
            let generation = after["metadata"]["generation"].as_i64().unwrap_or(0);
            self.specs.push((generation, after["spec"].clone()));
            self.specs
                .retain(|(other, _)| *other >= after.count("observedGeneration"));
        }
        if after["kind"] == "Pod" && after.has("Ready") && !before.has("Ready") {
            self.ready_since.insert(after.uid().to_owned(), step.write.time);
        }
        let deployment = store.owner_of(after);
        if deployment["kind"] != "Deployment" || size(before) == size(after) {
            return Ok(());
        }
        let sets = store
            .0
            .values()
            .filter(|set| set["kind"] == "ReplicaSet" && set.uid() != after.uid());
        let others: Vec<_> = sets.collect();
        let specs = || self.specs.iter().map(|(_, spec)| spec);
        let was_paused = specs().any(|spec| spec["paused"] == true);

        if size(after) > size(before) {
            notes.push("checked:surge");
            let total = size(after) + others.iter().map(|set| size(set)).sum::<i64>();
            ensure!(
                specs().any(|spec| total <= bounds(spec).0),
                "the surge is exceeded: {total} pods"
            );
            if deployment["spec"]["strategy"]["type"] == "Recreate" && !was_paused && size(before) == 0 {
                notes.push("checked:recreate");
                let mut old_pods = others.iter().flat_map(|set| store.pods_of(set));
                ensure!(old_pods.all(Object::has_ended), "an old pod still runs");
            }
            return Ok(());
        }
        let mut active = others.iter().copied().chain([*before]).filter(|set| size(set) > 0);
        let is_scaling = was_paused || active.any(|set| desired(set) != desired(after));
        let ready = |set: &Value| {
            let pods = store.pods_of(set).filter(|pod| pod.is_active() && pod.has("Ready"));
            size(set).min(pods.count() as i64)
        };
        let sees_pods = Some(step.write.time) > self.pods_lag_until;
        let is_long_ready = |pod: &&Value| {
            let since = self.ready_since.get(pod.uid());
            pod.is_active() && pod.has("Ready") && since.is_some_and(|time| *time + PLAN_TO_WRITE <= step.write.time)
        };
        let takes_a_ready_pod =
            size(after) < size(before).min(store.pods_of(after).filter(is_long_ready).count() as i64);
        if sees_pods && !is_scaling && takes_a_ready_pod {
            notes.push("checked:unavailability");
            let left = ready(after) + others.iter().map(|set| ready(set)).sum::<i64>();
            ensure!(
                specs().any(|spec| left >= bounds(spec).1),
                "only {left} pods stay available"
            );
        }
        Ok(())
    }
}
