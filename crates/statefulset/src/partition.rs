//! The revisions that a partition holds its pods on.
//!
//! `status.currentRevision` normally says. Where the status has been lost or has moved on, the pods below the partition
//! do, and where those have gone too, a label on the revision.

use std::collections::BTreeMap;
use std::sync::Arc;

use oarsman_core::controller::Ownership;
use oarsman_core::pods::Pod;
use oarsman_core::pods::revisions::Revision;

use crate::revision::Revisions;
use crate::set::{StatefulSet, ordinal_of, revision_of};

/// On the revision that a partition holds, for as long as that is not the update revision.
pub const HELD_LABEL: &str = "oarsman/held-by-partition";

/// On the set: the generation that its status observed, and each held ordinal that is not on the current revision, as in
/// `7,2:db-6d9658b546`.
pub const HELD_REVISIONS: &str = "oarsman-held-revisions";
const MOST_STORED: usize = 1000;

/// The revision of the last pod of each ordinal below the partition, even if the set has since been scaled below it.
#[derive(Default)]
pub struct HeldPods(BTreeMap<u32, String>);

impl HeldPods {
    pub fn learn(&mut self, set: &StatefulSet, pods: &Ownership<Pod>) {
        let held = set.spec.held_range();
        for (ordinal, revision) in stored(set) {
            self.0.entry(ordinal).or_insert_with(|| revision.into());
        }
        self.0.retain(|ordinal, _| held.contains(ordinal));
        if held.is_empty() {
            return;
        }
        for pod in pods.news.iter().chain(&pods.members) {
            if let Some(ordinal) = ordinal_of(pod).filter(|ordinal| held.contains(ordinal)) {
                self.0.insert(ordinal, revision_of(pod).into());
            }
        }
    }

    /// By ordinal, those that are still in `history`.
    pub fn revisions<'a>(&self, history: &'a [Arc<Revision>]) -> BTreeMap<u32, &'a Arc<Revision>> {
        let find = |name: &str| history.iter().find(|one| one.meta.name() == name);
        let held = self.0.iter();
        held.filter_map(|(ordinal, name)| Some((*ordinal, find(name)?)))
            .collect()
    }
}

/// Nothing, if another controller has since observed an edit, for which it may have replaced pods.
fn stored(set: &StatefulSet) -> Vec<(u32, &str)> {
    let mut entries = set.annotations.get(HELD_REVISIONS).unwrap_or_default().split(',');
    if entries.next().and_then(|text| text.parse().ok()) != Some(set.status.observed_generation) {
        return Vec::new();
    }
    let pairs = entries.filter_map(|entry| entry.split_once(':'));
    pairs
        .filter_map(|(ordinal, revision)| Some((ordinal.parse().ok()?, revision)))
        .collect()
}

/// What [`HELD_REVISIONS`] should say beside a status that has observed this generation.
pub fn annotation(revisions: &Revisions, generation: i64) -> Option<String> {
    let apart = revisions
        .held
        .iter()
        .filter(|(_, held)| held.name != revisions.current.name);
    let entries: Vec<_> = apart
        .take(MOST_STORED)
        .map(|(ordinal, held)| format!("{ordinal}:{}", held.name))
        .collect();
    (!entries.is_empty()).then(|| format!("{generation},{}", entries.join(",")))
}

/// The current revision, unless that is the `update` revision. `held` are the revisions below the partition.
pub fn current_revision<'a>(
    set: &StatefulSet,
    history: &'a [Arc<Revision>],
    held: &BTreeMap<u32, &'a Arc<Revision>>,
    update: &str,
) -> Option<&'a Arc<Revision>> {
    let stored = history
        .iter()
        .find(|one| one.meta.name() == set.status.current_revision);
    if let Some(stored) = stored.filter(|stored| stored.meta.name() != update) {
        return Some(stored);
    }
    if let Some(lowest) = held.values().next() {
        return (lowest.meta.name() != update).then_some(*lowest);
    }
    // Upstream leaves the label behind when it finishes a rollout, so a stored revision outranks it.
    if stored.is_some() || set.spec.held_range().is_empty() {
        return None;
    }
    history
        .iter()
        .rev()
        .find(|one| is_labelled_held(one) && one.meta.name() != update)
}

pub fn is_labelled_held(revision: &Revision) -> bool {
    revision.meta.labels.get(HELD_LABEL).is_some()
}
