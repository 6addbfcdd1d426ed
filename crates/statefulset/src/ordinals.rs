//! The set's pods by ordinal, and the questions that every phase of a plan asks about them.

use std::collections::BTreeMap;
use std::sync::Arc;

use oarsman_core::object::Time;
use oarsman_core::pods::{Phase, Pod};

use crate::hold::Hold;
use crate::revision::Revisions;
use crate::set::{RESIZE, StatefulSet, ordinal_of, revision_of};

pub struct PodsByOrdinal<'a> {
    pub set: &'a StatefulSet,
    pub revisions: &'a Revisions,
    pub now: Time,
    pub in_range: BTreeMap<u32, &'a Arc<Pod>>,
    /// Outside the range, above or below.
    pub condemned: BTreeMap<u32, &'a Arc<Pod>>,
}

impl<'a> PodsByOrdinal<'a> {
    pub fn new(set: &'a StatefulSet, revisions: &'a Revisions, pods: &'a [Arc<Pod>], now: Time) -> Self {
        let mut pods: Vec<_> = pods.iter().filter_map(|pod| Some((ordinal_of(pod)?, pod))).collect();
        // Of `web-01` and `web-1`, the name that we would have given it comes last, and stays.
        pods.sort_by_key(|(ordinal, pod)| (*ordinal, std::cmp::Reverse(pod.name().len())));
        let (in_range, condemned): (Vec<_>, Vec<_>) = pods
            .into_iter()
            .partition(|(ordinal, _)| set.spec.range().contains(ordinal));
        Self {
            set,
            revisions,
            now,
            in_range: in_range.into_iter().collect(),
            condemned: condemned.into_iter().collect(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.in_range.values().chain(self.condemned.values()).copied()
    }

    pub fn is_ready(pod: &Pod) -> bool {
        pod.phase == Phase::Running && pod.ready
    }

    pub fn is_available(&self, pod: &Pod) -> bool {
        pod.meta.deleted.is_none() && Self::is_ready(pod) && pod.is_available(self.set.spec.min_ready(), self.now)
    }

    pub fn is_outdated(&self, pod: &Pod) -> bool {
        revision_of(pod) != self.revisions.update.name || RESIZE.is_marked(pod) || self.has_outdated_claims(pod)
    }

    /// Claim templates are in no revision, and change only when a set is made again over its pods.
    pub fn has_outdated_claims(&self, pod: &Pod) -> bool {
        let is_inherited = pod.meta.created <= self.set.meta.created;
        // The volumes of a pod in this phase may not have been readable.
        is_inherited && pod.phase != Phase::Unknown && self.unmounted_volume(pod).is_some()
    }

    /// The first claim template whose claim the pod does not have.
    pub fn unmounted_volume(&self, pod: &Pod) -> Option<&'a str> {
        let ordinal = ordinal_of(pod)?;
        let name = self.set.meta.name();
        let mut templates = self.set.spec.volume_claim_templates.iter();
        let unmounted = templates.find(|one| pod.claims.get(one.volume()) != Some(&one.claim_name(name, ordinal)))?;
        Some(unmounted.volume())
    }

    /// Ordinals in range whose pod is missing or not available.
    pub fn unavailable(&self) -> usize {
        self.set.spec.range().len() - self.in_range.values().filter(|pod| self.is_available(pod)).count()
    }

    /// What an unavailable pod makes others wait for.
    pub fn hold_for(&self, pod: &Arc<Pod>) -> Option<Hold> {
        if self.is_available(pod) {
            return None;
        }
        let is_reached_by_update =
            ordinal_of(pod).is_some_and(|ordinal| self.set.spec.updated_range().contains(&ordinal));
        let pod = pod.clone();
        Some(if pod.meta.deleted.is_some() {
            Hold::Terminating(pod)
        } else if pod.is_terminal() {
            Hold::Ended(pod)
        } else if Self::is_ready(&pod) {
            Hold::MinReady(pod)
        } else if self.is_outdated(&pod) && is_reached_by_update {
            Hold::Stuck(pod)
        } else {
            Hold::NotReady(pod)
        })
    }

    /// When the next ready pod becomes available.
    pub fn next_available(&self) -> Option<Time> {
        self.all()
            .filter_map(|pod| pod.available_at(self.set.spec.min_ready()))
            .filter(|at| *at > self.now)
            .min()
    }
}
