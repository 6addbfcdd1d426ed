//! Ordered sets keep their order, rollouts their budget and their partition, and claims their retention.
//!
//! A controller acts on what its caches have shown it, so each rule is about what it could have known.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::step::Step;
use crate::prelude::*;
use oarsman_core::object::Time;

/// Longer than delays and retries can keep a cache or a sync behind, once no watch is stalled.
const CAUGHT_UP: Duration = Duration::from_secs(8);

#[derive(Clone, Default)]
pub struct Sets {
    pub pod_stalls: u32,
    lagged_until: Option<Time>,
    /// By UID, and kept after the set has gone.
    sets: HashMap<String, History>,
    ready_since: HashMap<String, Time>,
    ever_ready: HashSet<i64>,
    /// By ordinal, since when no pod of it has been ready.
    down_since: HashMap<i64, Time>,
}

#[derive(Clone, Default)]
struct History {
    fewest_replicas: Option<i64>,
    images: HashSet<String>,
    ever_deletes: HashSet<&'static str>,
    /// Ordinals whose ready pod an update has deleted, and that have had no ready pod since.
    taken_down: BTreeSet<i64>,
    /// By ordinal below the partition, the image of the last pod that the set made after it had stored a revision.
    held: HashMap<i64, String>,
}

pub fn partition(set: &Value) -> i64 {
    set["spec"]["updateStrategy"]["rollingUpdate"]["partition"]
        .as_i64()
        .unwrap_or(0)
}

pub fn ordinal(object: &Value) -> i64 {
    object
        .name()
        .rsplit('-')
        .next()
        .and_then(|digits| digits.parse().ok())
        .unwrap_or(-1)
}

impl Sets {
    pub fn lagged(&mut self, until: Time) {
        self.lagged_until = self.lagged_until.max(Some(until));
    }

    pub fn check(&mut self, step: &Step, notes: &mut Vec<&'static str>) -> Result<()> {
        let before = step.before;
        let after = step.after;
        if after["kind"] == "StatefulSet" {
            let history = self.sets.entry(after.uid().into()).or_default();
            let spec = &after["spec"];
            history.fewest_replicas = history
                .fewest_replicas
                .into_iter()
                .chain(spec["replicas"].as_i64())
                .min();
            history.images.insert(spec["template"].image().into());
            history.ever_deletes.extend(
                ["whenScaled", "whenDeleted"]
                    .into_iter()
                    .filter(|when| spec["persistentVolumeClaimRetentionPolicy"][when] == "Delete"),
            );
        }
        if step.write.resource == *CLAIM && after.is_null() {
            notes.push("checked:claim-deletion");
            return self.check_claim_deletion(step);
        }
        if step.is_ours(&Verb::Delete, POD) && step.store.owner_of(before)["kind"] == "ReplicaSet" && before.has_ended()
        {
            notes.push("checked:failed-pod-deletion");
        }
        if step.write.resource != *POD || step.write.key.namespace() != "s" {
            return Ok(());
        }
        if after.has("Ready") && !before.has("Ready") {
            self.ready_since.insert(after.uid().into(), step.write.time);
            self.ever_ready.insert(ordinal(after));
            for history in self.sets.values_mut() {
                history.taken_down.retain(|down| *down != ordinal(after));
            }
        }
        if step.is_ours(&Verb::Create, POD)
            && step.store.owner_of(after)["spec"]["podManagementPolicy"] == "OrderedReady"
        {
            ensure!(
                (0..ordinal(after)).all(|lower| self.ever_ready.contains(&lower)),
                "created before a lower pod was ready"
            );
        }
        if after.has("Ready") && after.is_active() {
            self.down_since.remove(&ordinal(after));
        } else {
            let pod = if after.is_null() { before } else { after };
            self.down_since.entry(ordinal(pod)).or_insert(step.write.time);
        }
        if step.is_ours(&Verb::Create, POD) {
            self.check_partition(step, notes)?;
        }
        if step.is_ours(&Verb::Delete, POD) && before.is_active() {
            self.check_pod_deletion(step, notes)?;
        }
        Ok(())
    }

    fn check_partition(&mut self, step: &Step, notes: &mut Vec<&'static str>) -> Result<()> {
        let pod = step.after;
        let set = step.store.owner_of(pod);
        let Some(history) = self.sets.get_mut(set.uid()) else {
            return Ok(());
        };
        if ordinal(pod) >= partition(set) || set.text("/status/currentRevision").is_empty() {
            return Ok(());
        }
        if let Some(earlier) = history.held.insert(ordinal(pod), pod.image().into()) {
            notes.push("checked:partition");
            ensure!(earlier == pod.image(), "a pod below the partition had {earlier}");
        }
        Ok(())
    }

    fn check_pod_deletion(&mut self, step: &Step, notes: &mut Vec<&'static str>) -> Result<()> {
        let pod = step.before;
        let set = step.store.owner_of(step.before);
        let Some(history) = self.sets.get_mut(set.uid()) else {
            return Ok(());
        };
        let ordered = set["spec"]["podManagementPolicy"] == "OrderedReady";
        let strategy = &set["spec"]["updateStrategy"];
        let may_be_outdated = history.images.iter().any(|image| image != pod.image()) && strategy["type"] != "OnDelete";
        let may_be_condemned = Some(ordinal(pod)) >= history.fewest_replicas;
        let is_highest = step.store.pods_of(set).all(|other| ordinal(other) <= ordinal(pod));
        ensure!(
            may_be_outdated || may_be_condemned && (is_highest || !ordered),
            "deleted out of order, or for no reason"
        );

        let long_ago = |time: Option<Time>| time.is_none_or(|time| time + CAUGHT_UP < step.write.time);
        let known_ready = pod.has("Ready")
            && long_ago(self.ready_since.get(pod.uid()).copied())
            && long_ago(self.lagged_until)
            && self.pod_stalls == 0;
        let budget = strategy["rollingUpdate"]["maxUnavailable"].as_u64().unwrap_or(1);
        if known_ready && !may_be_condemned && strategy["type"] == "RollingUpdate" {
            let is_known_down = |other: &i64| self.down_since.get(other).is_some_and(|since| long_ago(Some(*since)));
            let down = (0..history.fewest_replicas.unwrap_or(0)).filter(is_known_down).count();
            ensure!((down as u64) < budget, "a healthy pod goes while {down} are down");
            notes.push("checked:rollout-budget");
            history.taken_down.retain(|down| Some(*down) < history.fewest_replicas);
            history.taken_down.insert(ordinal(pod));
            ensure!(
                history.taken_down.len() as u64 <= budget,
                "the rollout has taken down {:?}",
                history.taken_down
            );
        }
        Ok(())
    }

    fn check_claim_deletion(&self, step: &Step) -> Result<()> {
        let owner = &step.before["metadata"]["ownerReferences"][0];
        let scaled_away = |history: &History| {
            history.ever_deletes.contains("whenScaled") && Some(ordinal(step.before)) >= history.fewest_replicas
        };
        let allowed = match owner.text("/kind") {
            "Pod" => self.sets.values().any(scaled_away),
            _ => self
                .sets
                .get(owner.text("/uid"))
                .is_some_and(|history| history.ever_deletes.contains("whenDeleted")),
        };
        ensure!(
            allowed && &*step.write.user == "system",
            "a claim that should be retained is deleted"
        );
        Ok(())
    }
}
