//! The revisions that a set's pods should be on, and those that can go. No I/O.

use std::sync::Arc;

use oarsman_core::ResourceType;
use oarsman_core::object::Time;
use oarsman_core::pods::Pod;
use oarsman_core::pods::revisions::{
    History, HistoryMemory, InUse, Revision, RevisionOwner, RevisionSnapshot, RevisionTemplate, fits_a_label,
};

use crate::partition::{self, HeldPods};
use crate::revision::Revisions;
use crate::set::{RESIZE, StatefulSet, revision_of};

const DEFAULT_HISTORY_LIMIT: i32 = 10;

pub struct HistoryPlan {
    pub stored: History,
    /// As they are once the step of `stored` is done.
    pub revisions: Revisions,
    /// The oldest revisions that nothing uses, beyond `revisionHistoryLimit`.
    pub expired: Vec<Arc<Revision>>,
    /// Those that should gain the [label](partition::HELD_LABEL) if they lack it, and lose it if they have it.
    pub relabel: Vec<Arc<Revision>>,
}

pub fn owner(set: &StatefulSet) -> RevisionOwner<'_> {
    let status = &set.status;
    RevisionOwner {
        kind: ResourceType::STATEFUL_SET,
        meta: &set.meta,
        annotations: &set.annotations,
        selector: &set.spec.selector,
        template: &set.spec.template,
        collisions: status.collision_count.unwrap_or(0),
        hash_label: "controller.kubernetes.io/hash",
        in_use: if status.observed_generation == set.meta.generation {
            InUse::Observed(&status.update_revision)
        } else {
            InUse::Earlier(&status.update_revision)
        },
        is_usable: |revision| fits_a_label(revision.meta.name()),
    }
}

pub fn plan(
    set: &StatefulSet,
    snapshot: &RevisionSnapshot,
    pods: &[Arc<Pod>],
    held: &HeldPods,
    memory: &mut HistoryMemory,
    now: Time,
) -> HistoryPlan {
    let has_pods = |revision: &Revision| pods.iter().any(|pod| revision_of(pod) == revision.meta.name());
    let stored = History::plan(&owner(set), snapshot, has_pods, memory, now);
    let revisions = revisions(set, &stored.usable, stored.update.clone(), stored.collisions, held);
    let expired = expired(set, &stored.revisions, &revisions, pods);
    let mut relabel = mislabelled(set, &stored.revisions, &revisions);
    relabel
        .retain(|revision| memory.is_patchable(revision) && !expired.iter().any(|other| Arc::ptr_eq(other, revision)));
    HistoryPlan {
        stored,
        revisions,
        expired,
        relabel,
    }
}

fn revisions(
    set: &StatefulSet,
    history: &[Arc<Revision>],
    update: RevisionTemplate,
    collisions: i32,
    held: &HeldPods,
) -> Revisions {
    let held = held.revisions(history);
    let current = partition::current_revision(set, history, &held, &update.name);
    let names = history.iter().map(|revision| revision.meta.name().to_owned());
    Revisions {
        current: current.map_or_else(|| update.clone(), |revision| revision.template()),
        held: held
            .iter()
            .map(|(ordinal, revision)| (*ordinal, revision.template()))
            .collect(),
        names: names.chain([update.name.clone()]).collect(),
        update,
        collisions,
    }
}

fn mislabelled(set: &StatefulSet, history: &[Arc<Revision>], revisions: &Revisions) -> Vec<Arc<Revision>> {
    if set.meta.deleted.is_some() {
        return Vec::new();
    }
    let is_holding = !set.spec.held_range().is_empty() && revisions.current.name != revisions.update.name;
    let is_held = |revision: &Revision| is_holding && revision.meta.name() == revisions.current.name;
    let wrong = history
        .iter()
        .filter(|one| partition::is_labelled_held(one) != is_held(one));
    wrong.cloned().collect()
}

fn expired(
    set: &StatefulSet,
    history: &[Arc<Revision>],
    revisions: &Revisions,
    pods: &[Arc<Pod>],
) -> Vec<Arc<Revision>> {
    // A negative limit keeps all.
    let limit = usize::try_from(set.spec.revision_history_limit.unwrap_or(DEFAULT_HISTORY_LIMIT)).unwrap_or(usize::MAX);
    // What becomes of the revisions of a set that is being deleted is for the deletion to say.
    if history.len() <= limit || set.meta.deleted.is_some() {
        return Vec::new();
    }
    let is_used = |name: &str| {
        name == revisions.current.name
            || name == revisions.update.name
            || revisions.held.values().any(|held| held.name == name)
            || pods
                .iter()
                .any(|pod| revision_of(pod) == name || RESIZE.marked_revision(pod) == Some(name))
    };
    let mut unused: Vec<_> = history
        .iter()
        .filter(|one| one.meta.controller.is_some() && !is_used(one.meta.name()))
        .cloned()
        .collect();
    unused.truncate(unused.len().saturating_sub(limit));
    unused
}
