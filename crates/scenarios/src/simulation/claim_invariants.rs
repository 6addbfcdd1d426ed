//! A claim is deleted only if its set's stored spec and deletion called for that.
//!
//! The garbage collector deletes a claim once its owner has gone. So the writes that are judged are the two that lead
//! there: giving a claim an owner, and deleting a pod that is one.

use std::collections::HashMap;
use std::time::Duration;

use super::set_invariants::ordinal;
use super::step::Step;
use crate::prelude::*;
use oarsman_core::object::Time;

/// The longest that a write is on its way. No controller can allow for an edit that is stored meanwhile.
const IN_FLIGHT: Duration = Duration::from_millis(510);

#[derive(Clone, Default)]
pub struct Claims {
    /// By a set's UID, its earlier states, each with when it was replaced.
    replaced: HashMap<String, Vec<(Time, Value)>>,
}

impl Claims {
    pub fn check(&mut self, step: &Step, notes: &mut Vec<&'static str>) -> Result<()> {
        let Step { before, after, .. } = *step;
        if before["kind"] == "StatefulSet" {
            let states = self.replaced.entry(before.uid().into()).or_default();
            states.retain(|(replaced, _)| *replaced + IN_FLIGHT >= step.write.time);
            states.push((step.write.time, before.clone()));
        }
        if &*step.write.user != "oarsman" {
            return Ok(());
        }
        if step.write.resource == *CLAIM {
            ensure!(
                !after.is_null() && !after.is_deleted() || before.is_deleted(),
                "a claim is deleted directly"
            );
            if let Some(owner) = after.controller().filter(|owner| Some(*owner) != before.controller()) {
                notes.push("checked:claim-owner");
                ensure!(
                    self.may_own(step, owner),
                    "the claim is handed to {owner}, against the stored set"
                );
            }
        }
        if step.is_ours(&Verb::Delete, POD) && owns_a_claim(step, before) {
            notes.push("checked:claim-owners-deletion");
            ensure!(
                self.is_scaled_away(step, before),
                "a pod takes its claim along, against the stored set"
            );
        }
        Ok(())
    }

    fn may_own(&self, step: &Step, owner: &Value) -> bool {
        if owner["kind"] == "StatefulSet" {
            return self.calls_for(step, owner.text("/uid"), |set| deletes(set, "whenDeleted"));
        }
        // The pod may have gone, so the claim's own ordinal and any set have to do.
        let mut sets = step.store.0.keys().chain(self.replaced.keys());
        sets.any(|uid| self.calls_for(step, uid, |set| scales_away(set, step.after)))
    }

    fn is_scaled_away(&self, step: &Step, pod: &Value) -> bool {
        let mut sets = step.store.0.keys().chain(self.replaced.keys());
        sets.any(|uid| self.calls_for(step, uid, |set| scales_away(set, pod)))
    }

    /// Whether the set with this UID is not being deleted and `asks`, or did so when the write may have been sent.
    fn calls_for(&self, step: &Step, uid: &str, asks: impl Fn(&Value) -> bool) -> bool {
        let earlier = self.replaced.get(uid).into_iter().flatten();
        let recent = earlier.filter(|(replaced, _)| *replaced + IN_FLIGHT >= step.write.time);
        let mut states = recent.map(|(_, set)| set).chain(step.store.0.get(uid));
        states.any(|set| !set.is_deleted() && asks(set))
    }
}

fn deletes(set: &Value, when: &str) -> bool {
    set["spec"]["persistentVolumeClaimRetentionPolicy"][when] == "Delete"
}

fn scales_away(set: &Value, pod_or_claim: &Value) -> bool {
    deletes(set, "whenScaled") && Some(ordinal(pod_or_claim)) >= set["spec"]["replicas"].as_i64()
}

fn owns_a_claim(step: &Step, pod: &Value) -> bool {
    let mut objects = step.store.0.values();
    objects.any(|object| object.controller().is_some_and(|owner| owner["uid"] == pod.uid()))
}
