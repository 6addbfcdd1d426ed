//! No resize exceeds the surge or the unavailability, `Recreate` never mixes versions, a template has one set, and a verdict
//! is about the template that its status has observed. Each template has an image of its own.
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
    /// By a pod's UID, when it last got ready.
    ready_since: HashMap<String, Time>,
    /// By a set's name.
    images: HashMap<String, String>,
}

fn size(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(0)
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
        if after["kind"] == "Deployment" && step.write.subresource.is_some() {
            return self.check_verdict(step, notes);
        }
        let owner = store.owner_of(after);
        if before.is_null() && store.owner_of(owner)["spec"]["strategy"]["type"] == "Recreate" {
            notes.push("checked:recreate");
            let is_old = |pod: &&Value| {
                let is_beside = pod["kind"] == "Pod" && pod["metadata"]["namespace"] == after["metadata"]["namespace"];
                is_beside && pod.image() != after.image()
            };
            let mut old_pods = store.0.values().filter(is_old);
            ensure!(old_pods.all(Object::has_ended), "an old pod still runs");
        }
        if owner["kind"] != "Deployment" {
            return Ok(());
        }
        if before.is_null() {
            let image = after["spec"]["template"].image();
            self.images.insert(after.name().into(), image.into());
            let is_first = other_sets(step, after).all(|set| set["spec"]["template"].image() != image);
            ensure!(is_first, "a second set for one template");
        }
        if size(after) > size(before) {
            notes.push("checked:surge");
            let total = size(after) + other_sets(step, after).map(size).sum::<i64>();
            ensure!(
                self.specs().any(|spec| total <= bounds(spec).0),
                "the surge is exceeded: {total} pods"
            );
        }
        self.check_availability(step, notes)
    }

    fn specs(&self) -> impl Iterator<Item = &Value> {
        self.specs.iter().map(|(_, spec)| spec)
    }

    /// A pod that has been ready once counts as staying, since no controller can know when it will fail.
    fn check_availability(&self, step: &Step, notes: &mut Vec<&'static str>) -> Result<()> {
        let Step {
            before,
            after,
            store,
            write,
        } = step;
        let min_ready = Duration::from_secs(after["spec"]["minReadySeconds"].as_u64().unwrap_or(0));
        let is_available = |pod: &&Value| {
            let since = self.ready_since.get(pod.uid());
            let is_long_ready = since.is_some_and(|time| *time + min_ready + PLAN_TO_WRITE <= write.time);
            pod.is_active() && pod.has("Ready") && is_long_ready
        };
        let takes_an_available_pod =
            size(after) < size(before).min(store.pods_of(after).filter(is_available).count() as i64);
        let sees_pods = Some(write.time) > self.pods_lag_until;
        if !sees_pods || !takes_an_available_pod {
            return Ok(());
        }
        notes.push("checked:unavailability");
        let staying = |set: &Value| {
            let pods = store
                .pods_of(set)
                .filter(|pod| pod.is_active() && self.ready_since.contains_key(pod.uid()));
            size(set).min(pods.count() as i64)
        };
        let left = staying(after) + other_sets(step, after).map(staying).sum::<i64>();
        ensure!(
            self.specs().any(|spec| left >= bounds(spec).1),
            "only {left} pods stay available"
        );
        Ok(())
    }

    fn check_verdict(&self, step: &Step, notes: &mut Vec<&'static str>) -> Result<()> {
        let deployment = step.after;
        let condition = progressing(deployment);
        let is_verdict = ["NewReplicaSetAvailable", "ProgressDeadlineExceeded"].contains(&condition.text("/reason"));
        let set = condition.text("/message").split('"').nth(1).unwrap_or_default();
        let observed = self
            .specs
            .iter()
            .find(|(generation, _)| *generation == deployment.count("observedGeneration"));
        if is_verdict && let Some((image, (_, spec))) = self.images.get(set).zip(observed) {
            notes.push("checked:rollout-verdict");
            ensure!(
                spec["template"].image() == image,
                "the verdict is about {image}: {condition}"
            );
        }
        Ok(())
    }
}

/// `null` if there is none.
pub fn progressing(deployment: &Value) -> &Value {
    let mut conditions = deployment.items("/status/conditions").iter();
    conditions
        .find(|condition| condition["type"] == "Progressing")
        .unwrap_or(&Value::Null)
}

fn other_sets<'a>(step: &'a Step, set: &'a Value) -> impl Iterator<Item = &'a Value> {
    let objects = step.store.0.values();
    objects.filter(move |other| other["kind"] == "ReplicaSet" && other.uid() != set.uid())
}
