//! What one sync of a Deployment should do. `writes` then puts that in order.

use std::collections::HashMap;
use std::sync::Arc;

use oarsman_core::controller::{Candidates, Ownership, REPLICA_FAILURE};
use oarsman_core::object::{Str, Time};
use oarsman_core::pods::Pod;

use crate::deployment::Deployment;
use crate::history::{self, Rollback};
use crate::hold::Hold;
use crate::progress::{Goal, SetState};
use crate::set::{self, ReplicaSet};
use crate::set_changes::{self, NewSet, SetUpdate};
use crate::sets::{Sets, SizedSet};
use crate::template::{self, Identities};
use crate::{scaling, strategy};

pub struct Snapshot {
    pub sets: Candidates<ReplicaSet>,
    /// By their set's UID, the pods that have not ended. Only for a set that is short of available pods or, under
    /// `Recreate`, has size 0.
    pub pods: HashMap<Str, Vec<Arc<Pod>>>,
}

#[derive(Default)]
pub struct Memory {
    identities: Identities,
    /// A name that the server has found taken.
    pub taken_name: Option<String>,
    /// A set that we created, until a plan has found it to be the new set.
    pub unconfirmed_set: Option<String>,
}

pub struct Decision {
    pub ownership: Ownership<ReplicaSet>,
    pub sets: Sets,
    pub goal: Goal,
    pub path: Path,
    pub create: Option<NewSet>,
    pub updates: Vec<SetUpdate>,
    pub expired: Vec<Arc<ReplicaSet>>,
    pub hold: Option<Hold>,
}

/// What a sync does to the sets' sizes. The first that applies decides.
pub enum Path {
    Deleted,
    Rollback(Rollback),
    /// `replicas` has changed.
    Scaling,
    Paused,
    Rollout,
    /// The name for the new set is taken, so the count that goes into the hash rises.
    Collision,
}

pub fn decide(deployment: &Deployment, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> Decision {
    let ownership = Ownership::plan(&deployment.meta, &snapshot.sets, |set| set::membership(deployment, set));
    let sets = Sets::of(
        deployment,
        &ownership.members,
        &snapshot.pods,
        &mut memory.identities,
        now,
    );
    if sets.new.is_some() {
        memory.taken_name = None;
        memory.unconfirmed_set = None;
    }
    let mut decision = Decision {
        goal: goal(deployment, &sets),
        path: choose_path(deployment, &sets),
        ownership,
        sets,
        create: None,
        updates: Vec::new(),
        expired: Vec::new(),
        hold: None,
    };
    match decision.path {
        Path::Scaling => scaling::scale(deployment, &mut decision.sets),
        Path::Rollout => decision.roll_out(deployment, memory),
        _ => {}
    }
    if !matches!(decision.path, Path::Rollback(_) | Path::Collision) {
        decision.updates = set_changes::updates(deployment, &decision.sets);
        decision.hold = decision.find_hold(deployment, snapshot);
    }
    if matches!(decision.path, Path::Paused | Path::Rollout) {
        decision.expired = history::expired(deployment, &decision.sets);
    }
    decision
}

fn goal(deployment: &Deployment, sets: &Sets) -> Goal {
    match &sets.new {
        Some(new) => Goal {
            name: new.name().into(),
            state: SetState::Exists,
        },
        None => Goal {
            name: template::set_name(deployment.meta.name(), &new_hash(deployment)),
            state: SetState::Missing,
        },
    }
}

fn new_hash(deployment: &Deployment) -> String {
    template::hash(&deployment.spec.template, deployment.status.collision_count)
}

fn choose_path(deployment: &Deployment, sets: &Sets) -> Path {
    let spec = &deployment.spec;
    if deployment.meta.deleted.is_some() {
        return Path::Deleted;
    }
    let is_scaled = scaling::is_due(deployment, sets);
    if spec.paused {
        return if is_scaled { Path::Scaling } else { Path::Paused };
    }
    if let Some(rollback) = history::rollback(deployment, sets) {
        return Path::Rollback(rollback);
    }
    // `Recreate` is about to stop every old pod, so it must start no more of them.
    let stops_old_pods = spec.is_recreate() && sets.old.iter().any(SizedSet::is_active);
    if is_scaled && !stops_old_pods {
        return Path::Scaling;
    }
    Path::Rollout
}

impl Decision {
    /// What the Deployment's annotation is to say, once the new set has it.
    pub fn revision(&self, deployment: &Deployment) -> Option<i64> {
        if matches!(self.path, Path::Rollback(_)) {
            return None;
        }
        match &self.sets.new {
            Some(new) => set_changes::is_rolled_to(deployment, new).then(|| self.sets.new_revision()),
            None => self.create.as_ref().map(|new| new.revision),
        }
    }

    fn roll_out(&mut self, deployment: &Deployment, memory: &Memory) {
        let mut stepped = self.sets.clone();
        if let Some(size) = strategy::step(&mut stepped) {
            let name = &self.goal.name;
            if memory.taken_name.as_ref() == Some(name) || self.sets.all().any(|one| one.name() == name) {
                self.path = Path::Collision;
                return;
            }
            self.create = Some(NewSet {
                name: name.clone(),
                hash: new_hash(deployment),
                template: self.sets.template,
                size,
                revision: self.sets.new_revision(),
            });
            self.goal.state = SetState::Created;
        }
        self.sets = stepped;
    }

    fn find_hold(&self, deployment: &Deployment, snapshot: &Snapshot) -> Option<Hold> {
        if matches!(self.path, Path::Deleted) {
            return Some(Hold::Deleted);
        }
        if self.create.is_some() || self.updates.iter().any(|update| update.size.is_some()) {
            return None;
        }
        let Sets { new, old, .. } = &self.sets;
        let is_rolled_out = new.as_ref().is_some_and(|new| new.size() == self.sets.bounds.wanted)
            && !old.iter().any(SizedSet::is_active);
        if deployment.spec.paused && !is_rolled_out {
            return Some(Hold::Paused);
        }
        if deployment.spec.is_recreate() && !deployment.spec.paused {
            let old_pods: Vec<_> = old.iter().flat_map(|old| snapshot.pods_of(&old.set)).cloned().collect();
            if !old_pods.is_empty() {
                return Some(Hold::OldPods(old_pods));
            }
        }
        self.sets.all().find_map(|one| snapshot.obstacle_in(one))
    }
}

impl Snapshot {
    pub fn pods_of(&self, set: &ReplicaSet) -> &[Arc<Pod>] {
        self.pods.get(&set.meta.uid).map_or(&[], Vec::as_slice)
    }

    /// Why a set does not have exactly its size in available pods.
    fn obstacle_in(&self, one: &SizedSet) -> Option<Hold> {
        let status = &one.set.status;
        let has_its_pods = set::is_observed(&one.set) && i64::from(status.replicas) == one.size();
        if has_its_pods && one.available() == one.size() {
            return None;
        }
        let set = one.name().to_owned();
        if let Some(failure) = status.conditions.get_true(REPLICA_FAILURE) {
            let cause = failure.message.clone();
            return Some(Hold::SetFails { set, cause });
        }
        let mut pods = self.pods_of(&one.set).to_vec();
        pods.retain(|pod| pod.is_active() && !pod.ready);
        pods.sort_by(|a, b| a.name().cmp(b.name()));
        if !pods.is_empty() && one.is_active() {
            return Some(Hold::Unready { set, pods });
        }
        if has_its_pods && status.ready_replicas == status.replicas {
            return Some(Hold::MinReady(set));
        }
        Some(Hold::SetIsBehind(set))
    }
}

#[cfg(test)]
mod tests;
