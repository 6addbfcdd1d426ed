//! What one sync of a Deployment should do. `writes` then puts that in order.

use std::collections::HashMap;
use std::sync::Arc;

use oarsman_core::controller::{Candidates, Ownership, REPLICA_FAILURE};
use oarsman_core::object::{Str, Time, counter, seconds};
use oarsman_core::pods::Pod;

use crate::annotations::{REVISION, number};
use crate::conditions::{PROGRESSING, Progress};
use crate::deployment::{Deployment, Status};
use crate::history::{self, Rollback};
use crate::hold::Hold;
use crate::set::{self, ReplicaSet};
use crate::set_changes::{self, NewSet, SetUpdate};
use crate::sets::{Sets, SizedSet};
use crate::template::{self, Identities};
use crate::{scaling, status, strategy};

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
    pub path: Path,
    pub create: Option<NewSet>,
    pub updates: Vec<SetUpdate>,
    pub expired: Vec<Arc<ReplicaSet>>,
    pub status: Status,
    /// For the Deployment's annotation, if that has to change.
    pub revision: Option<i64>,
    pub hold: Option<Hold>,
    pub wake_at: Option<Time>,
}

/// Which way a sync takes. The first that applies decides.
pub enum Path {
    /// Only the status is kept up to date.
    Deleted,
    /// `Progressing` is to say so before anything else happens.
    Resuming,
    Rollback(Rollback),
    /// The Deployment is paused, or its `replicas` has changed.
    Scaling,
    Rollout,
    /// The name for the new set is taken, so the count that goes into the hash rises.
    Collision(String),
}

pub fn decide(deployment: &Deployment, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> Decision {
    let ownership = Ownership::plan(&deployment.meta, &snapshot.sets, |set| set::membership(deployment, set));
    let sets = Sets::of(deployment, &ownership.members, &mut memory.identities);
    if sets.new.is_some() {
        memory.taken_name = None;
        memory.unconfirmed_set = None;
    }
    let mut decision = Decision {
        path: choose_path(deployment, &sets),
        ownership,
        sets,
        create: None,
        updates: Vec::new(),
        expired: Vec::new(),
        status: deployment.status.clone(),
        revision: None,
        hold: None,
        wake_at: None,
    };
    match decision.path {
        Path::Scaling => scaling::scale(deployment, &mut decision.sets),
        Path::Rollout => decision.roll_out(deployment, snapshot, memory, now),
        _ => {}
    }
    match decision.path {
        Path::Resuming => Progress::Resumed.set(&mut decision.status.conditions, "Deployment is resumed".into(), now),
        Path::Collision(_) => {
            let collisions = decision.status.collision_count.unwrap_or(0);
            decision.status.collision_count = Some(collisions.saturating_add(1));
        }
        Path::Rollback(_) => {}
        Path::Deleted | Path::Scaling | Path::Rollout => decision.conclude(deployment, snapshot, now),
    }
    decision
}

fn choose_path(deployment: &Deployment, sets: &Sets) -> Path {
    let spec = &deployment.spec;
    if deployment.meta.deleted.is_some() {
        return Path::Deleted;
    }
    if spec.paused {
        return Path::Scaling;
    }
    if spec.progress_deadline().is_some() && Progress::Paused.is_in(&deployment.status.conditions) {
        return Path::Resuming;
    }
    if let Some(rollback) = history::rollback(deployment, sets) {
        return Path::Rollback(rollback);
    }
    // `Recreate` is about to stop every old pod, so it must start no more of them.
    let stops_old_pods = spec.is_recreate() && sets.old.iter().any(SizedSet::is_active);
    if scaling::is_due(deployment, sets) && !stops_old_pods {
        return Path::Scaling;
    }
    Path::Rollout
}

impl Decision {
    pub fn new_set_name(&self) -> Option<&str> {
        let created = self.create.as_ref().map(|new| new.name.as_str());
        created.or(self.sets.new.as_ref().map(SizedSet::name))
    }

    /// Whether, under `Recreate`, it gives the new set its first pods, since the old sets have none left.
    pub fn starts_new_version(&self, deployment: &Deployment) -> bool {
        let starts_new_set = match &self.sets.new {
            Some(new) => new.is_active() && new.set.spec.replicas == 0,
            None => self.create.is_some(),
        };
        let is_recreating = deployment.spec.is_recreate() && matches!(self.path, Path::Rollout);
        is_recreating && starts_new_set && !self.sets.old.is_empty()
    }

    fn roll_out(&mut self, deployment: &Deployment, snapshot: &Snapshot, memory: &Memory, now: Time) {
        let bounds = deployment.spec.bounds();
        let size_to_create = if deployment.spec.is_recreate() {
            let old_pods = snapshot.pods_of(&self.sets.old);
            strategy::recreate(bounds, &mut self.sets, &old_pods)
        } else {
            for old in &mut self.sets.old {
                old.seen_available = snapshot.available_in(old, now);
            }
            strategy::roll(bounds, &mut self.sets)
        };
        let Some(size) = size_to_create else { return };
        let hash = template::hash(&deployment.spec.template, deployment.status.collision_count);
        let name = template::set_name(deployment.meta.name(), &hash);
        if memory.taken_name.as_ref() == Some(&name) || self.sets.all().any(|one| one.name() == name) {
            self.path = Path::Collision(name);
            return;
        }
        self.create = Some(NewSet {
            name,
            hash,
            size,
            revision: self.sets.new_revision(),
        });
    }

    /// Turns the planned sizes into writes, and works out the status that follows.
    fn conclude(&mut self, deployment: &Deployment, snapshot: &Snapshot, now: Time) {
        self.updates = set_changes::updates(deployment, &self.sets);
        let is_rollout = matches!(self.path, Path::Rollout);
        let is_paused = deployment.spec.paused && matches!(self.path, Path::Scaling);
        let is_at_rest = is_rollout && self.create.is_none() && deployment.status.is_complete(deployment);
        if is_paused || is_at_rest {
            self.expired = history::expired(deployment, &self.sets);
        }

        self.note_new_set(deployment, now);
        let conditions = &mut self.status.conditions;
        if is_paused && deployment.spec.progress_deadline().is_some() && !Progress::TimedOut.is_in(conditions) {
            Progress::Paused.set(conditions, "Deployment is paused".into(), now);
        }
        let total = self.sets.total() + self.create.as_ref().map_or(0, |new| new.size);
        status::count(deployment, &self.sets, total, &mut self.status, now);
        if is_rollout {
            let new_set = self.new_set_name().map(String::from);
            self.wake_at = status::judge_progress(deployment, new_set.as_deref(), &mut self.status, now);
            status::copy_failure(&self.sets, &mut self.status);
        }
        self.hold = self.find_hold(deployment, snapshot);
    }

    /// Records the new set's revision. A rollout to it starts the progress deadline anew, also if the set is an old one.
    fn note_new_set(&mut self, deployment: &Deployment, now: Time) {
        let Some(name) = self.new_set_name().map(String::from) else {
            return;
        };
        let revision = self.sets.new_revision();
        let recorded = number(&deployment.annotations, REVISION);
        self.revision = (recorded != Some(revision)).then_some(revision);
        if deployment.spec.progress_deadline().is_none() {
            return;
        }
        let conditions = &mut self.status.conditions;
        let Some(new) = &self.sets.new else {
            return Progress::Created.renew(conditions, format!("Created new replica set {name:?}"), now);
        };
        // The set's revision is raised first, so after a crash only the Deployment's is behind.
        let is_return = set::revision(&new.set) < revision || recorded.is_some_and(|recorded| recorded < revision);
        if is_return || conditions.get(PROGRESSING).is_none() {
            Progress::Found.renew(conditions, format!("Found new replica set {name:?}"), now);
        }
    }

    fn find_hold(&self, deployment: &Deployment, snapshot: &Snapshot) -> Option<Hold> {
        if matches!(self.path, Path::Deleted) {
            return Some(Hold::Deleted);
        }
        if self.create.is_some() || self.updates.iter().any(|update| update.size.is_some()) {
            return None;
        }
        let Sets { new, old, .. } = &self.sets;
        if deployment.spec.paused && (new.is_none() || old.iter().any(SizedSet::is_active)) {
            return Some(Hold::Paused);
        }
        if deployment.spec.is_recreate() && !deployment.spec.paused {
            let old_pods = snapshot.pods_of(old);
            if !old_pods.is_empty() {
                return Some(Hold::OldPods(old_pods));
            }
        }
        self.sets.all().find_map(|one| snapshot.obstacle_in(one))
    }
}

impl Snapshot {
    fn pods_of(&self, sets: &[SizedSet]) -> Vec<Arc<Pod>> {
        let of_each = sets.iter().filter_map(|one| self.pods.get(&one.set.meta.uid));
        of_each.flatten().cloned().collect()
    }

    fn available_in(&self, one: &SizedSet, now: Time) -> i64 {
        let min_ready = seconds(one.set.spec.min_ready_seconds);
        let pods = self.pods.get(&one.set.meta.uid).into_iter().flatten();
        counter(
            pods.filter(|pod| pod.is_active() && pod.is_available(min_ready, now))
                .count(),
        )
        .into()
    }

    /// Why a set does not have exactly its size in available pods.
    fn obstacle_in(&self, one: &SizedSet) -> Option<Hold> {
        let status = &one.set.status;
        let has_its_pods = set::is_observed(&one.set) && i64::from(status.replicas) == one.size;
        if has_its_pods && one.available() == one.size {
            return None;
        }
        let set = one.name().to_owned();
        if let Some(failure) = status.conditions.get_true(REPLICA_FAILURE) {
            let cause = failure.message.clone();
            return Some(Hold::SetFails { set, cause });
        }
        let mut pods = self.pods_of(std::slice::from_ref(one));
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
