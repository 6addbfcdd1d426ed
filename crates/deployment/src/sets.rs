//! A Deployment's sets, told apart into new and old, with the sizes that a plan has given them so far.
//!
//! A size changes only through [`Sets::resize`], so its limits hold on every path.

use std::collections::HashMap;
use std::sync::Arc;

use oarsman_core::object::{Str, Time, counter, seconds};
use oarsman_core::pods::Pod;

use crate::deployment::{Bounds, Deployment};
use crate::labels;
use crate::set::{ReplicaSet, is_observed, revision};
use crate::template::{self, HASH_LABEL, Identities, Identity};

#[derive(Clone)]
pub struct Sets {
    /// The set for the Deployment's template.
    pub new: Option<SizedSet>,
    /// All others, oldest first.
    pub old: Vec<SizedSet>,
    /// The Deployment's.
    pub template: Identity,
    /// Where admission changed the new set's template, if it did.
    pub alteration: Option<String>,
    pub bounds: Bounds,
    is_recreate: bool,
}

#[derive(Clone)]
pub struct SizedSet {
    pub set: Arc<ReplicaSet>,
    /// The one that it stands for.
    pub template: Identity,
    /// Whether it is to record the Deployment's bounds, even if its size stays.
    pub records_bounds: bool,
    size: i64,
    /// How many of its pods are seen to be available, where its status says that some are not. That can lag.
    seen_available: i64,
    /// Whether a pod is seen that has not ended. Its status leaves out those that are stopping.
    has_seen_pods: bool,
}

/// Which of the sets, in the order of [`Sets::all`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position(usize);

impl Sets {
    pub fn of(
        deployment: &Deployment,
        members: &[Arc<ReplicaSet>],
        pods: &HashMap<Str, Vec<Arc<Pod>>>,
        identities: &mut Identities,
        now: Time,
    ) -> Self {
        identities.begin_sync();
        let mut old = Vec::new();
        for set in members {
            let template = labels::stands_for(set).unwrap_or_else(|| identities.of(&set.spec.template));
            let pods = pods.get(&set.meta.uid).map_or(&[][..], Vec::as_slice);
            old.push(SizedSet::new(set, template, pods, now));
        }
        old.sort_by(|a, b| a.age().cmp(&b.age()));

        let wanted = &deployment.spec.template;
        let template = identities.of(wanted);
        let mut index = old
            .iter()
            .position(|one| identities.of(&one.set.spec.template) == template);
        let mut alteration = None;
        if index.is_none() {
            index = find_altered(deployment, template, &old);
            alteration = index.map(|index| template::first_difference(wanted, &old[index].set.spec.template));
        }
        Self {
            new: index.map(|index| SizedSet {
                template,
                ..old.remove(index)
            }),
            old,
            template,
            alteration,
            bounds: deployment.spec.bounds(),
            is_recreate: deployment.spec.is_recreate(),
        }
    }

    /// The new one first.
    pub fn all(&self) -> impl Iterator<Item = &SizedSet> {
        self.new.iter().chain(&self.old)
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut SizedSet> {
        self.new.iter_mut().chain(&mut self.old)
    }

    pub fn with_positions(&self) -> impl Iterator<Item = (Position, &SizedSet)> {
        self.all().enumerate().map(|(index, one)| (Position(index), one))
    }

    pub fn new_position(&self) -> Option<Position> {
        self.new.as_ref().map(|_| Position(0))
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

    /// Changes a set's size by as much of `wish` as the Deployment's bounds allow, and returns by how much.
    pub fn resize(&mut self, position: Position, wish: i64) -> i64 {
        let change = self.allowed_change(position, wish);
        if let Some(one) = self.all_mut().nth(position.0) {
            one.size += change;
            one.records_bounds |= change != 0;
        }
        change
    }

    fn allowed_change(&self, position: Position, wish: i64) -> i64 {
        let Some(one) = self.all().nth(position.0) else {
            return 0;
        };
        let others = self.with_positions().filter(|(other, _)| *other != position);
        let others = others.map(|(_, other)| other);
        match wish {
            ..0 => wish.max(self.smallest_size(one, others) - one.size),
            _ if one.set.spec.replicas == 0 && !self.may_start_beside(others) => 0,
            _ => wish.min(self.room()),
        }
    }

    /// The size with which a new set can be created now, if it can.
    pub fn size_to_create(&self) -> Option<i64> {
        self.may_start_beside(self.all())
            .then(|| self.room().min(self.bounds.wanted))
    }

    /// How many pods the old sets could lose if all of theirs were available.
    pub fn spare_old_pods(&self) -> i64 {
        let old_size = self.old.iter().map(SizedSet::size).sum();
        if self.is_recreate {
            return old_size;
        }
        let new_available = self.new.as_ref().map_or(0, SizedSet::surely_available);
        (old_size + new_available - self.bounds.least_available).max(0)
    }

    /// A set gives up pods that are down freely, and others only while enough stay available.
    fn smallest_size<'a>(&self, one: &SizedSet, others: impl Iterator<Item = &'a SizedSet>) -> i64 {
        if self.is_recreate {
            return 0;
        }
        let available_elsewhere: i64 = others.map(SizedSet::surely_available).sum();
        (self.bounds.least_available - available_elsewhere).clamp(0, one.size - one.down())
    }

    /// What this plan takes from one set is no room for another yet, since that write can fail.
    fn room(&self) -> i64 {
        let taken: i64 = self.all().map(|one| one.size.max(one.stored_size())).sum();
        (self.bounds.most - taken).max(0)
    }

    fn may_start_beside<'a>(&self, mut others: impl Iterator<Item = &'a SizedSet>) -> bool {
        !self.is_recreate || others.all(SizedSet::is_empty)
    }
}

/// The set that is for this template, although its own differs. Taking it for an old one would make sets without end.
fn find_altered(deployment: &Deployment, template: Identity, sets: &[SizedSet]) -> Option<usize> {
    // A set that 0.1.0 has created tells its template only by this.
    let hash = template::hash(&deployment.spec.template, deployment.status.collision_count);
    let has_hash = |set: &ReplicaSet| {
        !labels::is_labelled(set) && labels::is_unedited_since(set, 1) && set.meta.labels.get(HASH_LABEL) == Some(&hash)
    };
    sets.iter()
        .position(|one| one.template == template || has_hash(&one.set))
}

impl SizedSet {
    fn new(set: &Arc<ReplicaSet>, template: Identity, pods: &[Arc<Pod>], now: Time) -> Self {
        let min_ready = seconds(set.spec.min_ready_seconds);
        let available = pods
            .iter()
            .filter(|pod| pod.is_active() && pod.is_available(min_ready, now));
        Self {
            set: set.clone(),
            template,
            records_bounds: false,
            size: set.spec.replicas.max(0).into(),
            seen_available: counter(available.count()).into(),
            has_seen_pods: !pods.is_empty(),
        }
    }

    pub fn name(&self) -> &str {
        self.set.meta.name()
    }

    /// Sorts the oldest first.
    pub fn age(&self) -> (Time, &str) {
        (self.set.meta.created, self.name())
    }

    pub fn size(&self) -> i64 {
        self.size
    }

    pub fn stored_size(&self) -> i64 {
        self.set.spec.replicas.max(0).into()
    }

    /// For a set whose write was not made.
    pub fn keep_stored_size(&mut self) {
        self.size = self.stored_size();
    }

    pub fn is_active(&self) -> bool {
        self.size > 0
    }

    /// Whether it has no pod, and is not about to get one.
    pub fn is_empty(&self) -> bool {
        let wants_none = self.size == 0 && self.stored_size() == 0;
        wants_none && self.set.status.replicas == 0 && is_observed(&self.set) && !self.has_seen_pods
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
}
