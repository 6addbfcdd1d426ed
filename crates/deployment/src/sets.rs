//! A Deployment's sets, told apart into new and old, with the sizes that a plan has given them so far.

use std::sync::Arc;

use oarsman_core::object::Time;

use crate::annotations::ALTERED;
use crate::deployment::Deployment;
use crate::set::{ReplicaSet, is_observed, revision};
use crate::template::{self, HASH_LABEL, Identities};

pub struct Sets {
    /// The set that has the Deployment's template.
    pub new: Option<SizedSet>,
    /// All others, oldest first.
    pub old: Vec<SizedSet>,
    /// Where admission changed the new set's template, if it did.
    pub alteration: Option<String>,
}

pub struct SizedSet {
    pub set: Arc<ReplicaSet>,
    pub size: i64,
    /// How many of its pods are seen to be available, where its status says that some are not. That can lag.
    pub seen_available: i64,
    /// Whether the plan has decided about its size, even if that stays. The set then records the Deployment's bounds.
    pub is_resized: bool,
}

impl Sets {
    pub fn of(deployment: &Deployment, members: &[Arc<ReplicaSet>], identities: &mut Identities) -> Self {
        let mut old: Vec<_> = members.iter().map(SizedSet::new).collect();
        old.sort_by(|a, b| a.age().cmp(&b.age()));

        identities.begin_sync();
        let wanted = &deployment.spec.template;
        let identity = identities.of(wanted);
        let mut position = old
            .iter()
            .position(|one| identities.of(&one.set.spec.template) == identity);
        let mut alteration = None;
        if position.is_none() {
            position = find_altered(deployment, &old);
            alteration = position.map(|position| template::first_difference(wanted, &old[position].set.spec.template));
        }
        Self {
            new: position.map(|position| old.remove(position)),
            old,
            alteration,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &SizedSet> {
        self.new.iter().chain(&self.old)
    }

    pub fn total(&self) -> i64 {
        self.all().map(|one| one.size).sum()
    }

    /// What the new set's revision is, or is to be.
    pub fn new_revision(&self) -> i64 {
        let highest_old = self.old.iter().map(|one| revision(&one.set)).max();
        let next = highest_old.unwrap_or(0).max(0).saturating_add(1);
        self.new.as_ref().map_or(next, |new| revision(&new.set).max(next))
    }
}

/// The set that was created for this template and came out different. Taking it for another would make sets without end.
fn find_altered(deployment: &Deployment, sets: &[SizedSet]) -> Option<usize> {
    let hash = template::hash(&deployment.spec.template, deployment.status.collision_count);
    sets.iter().position(|SizedSet { set, .. }| {
        // One that was changed only after its creation was edited on purpose, and is no longer the new set.
        let is_as_created = set.meta.generation == 1 || set.annotations.get(ALTERED).is_some();
        is_as_created && set.meta.labels.get(HASH_LABEL) == Some(&hash)
    })
}

impl SizedSet {
    fn new(set: &Arc<ReplicaSet>) -> Self {
        Self {
            set: set.clone(),
            size: set.spec.replicas.max(0).into(),
            seen_available: 0,
            is_resized: false,
        }
    }

    pub fn name(&self) -> &str {
        self.set.meta.name()
    }

    /// Sorts the oldest first.
    pub fn age(&self) -> (Time, &str) {
        (self.set.meta.created, self.name())
    }

    pub fn is_active(&self) -> bool {
        self.size > 0
    }

    /// Never more than its size, so that a count which lags behind a scale-down is not spent twice.
    pub fn available(&self) -> i64 {
        i64::from(self.set.status.available_replicas).clamp(0, self.size)
    }

    /// Those on which a rollout may rely. A set that was scaled down and up again can still report pods that have gone.
    pub fn surely_available(&self) -> i64 {
        if is_observed(&self.set) { self.available() } else { 0 }
    }

    /// Those of its pods that neither its status nor the pods themselves show to be available.
    pub fn down(&self) -> i64 {
        (self.size - self.available().max(self.seen_available)).max(0)
    }

    pub fn resize(&mut self, size: i64) {
        self.size = size.max(0);
        self.is_resized = true;
    }
}
