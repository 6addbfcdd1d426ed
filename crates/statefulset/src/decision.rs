//! What one sync of a StatefulSet should do. No I/O, no clock.
//!
//! It decides which pods are the set's, then which revision they should be on (`history`), then what to do about
//! each ordinal and its claims (`pod_work`).

mod pod_work;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use oarsman_core::controller::{Candidates, Event, Failure, Membership, Ownership};
use oarsman_core::object::Time;
use oarsman_core::pods::revisions::{HistoryMemory, RevisionSnapshot};
use oarsman_core::pods::{Contribution, Damper, Deletions, Goal, Pod, resize};

use crate::claims::{Claim, Claims};
use crate::gauges::Series;
use crate::goal::SetGoal;
use crate::growth::{self, Growth};
use crate::history::{self, HistoryPlan};
use crate::ordinals::PodsByOrdinal;
use crate::partition::HeldPods;
use crate::resizing::Resizing;
use crate::set::{REPLACE_STUCK_PODS, RESIZE, StatefulSet, Status, ordinal_of, split_ordinal};
use crate::sharing::Namesakes;
use crate::status;
use crate::work::PodWork;

/// Every opt-in annotation.
pub const OPTIONS: &[&str] = &[REPLACE_STUCK_PODS, RESIZE.option, growth::CLAIM_SIZE];

pub struct Snapshot {
    pub pods: Candidates<Pod>,
    pub revisions: RevisionSnapshot,
    /// The claims that are named as the set's templates name them, whoever owns them.
    pub claims: Claims,
    /// The claims whose controller is the set.
    pub owned_claims: Vec<Arc<Claim>>,
    pub namesakes: Namesakes,
}

#[derive(Default)]
pub struct Memory {
    pub history: HistoryMemory,
    pub refused_sizes: resize::Refusals,
    pub refused_claims: growth::Refusals,
    held: HeldPods,
    damper: Damper<u32>,
    pub series: Option<Series>,
}

pub struct Decision {
    pub pods: Ownership<Pod>,
    pub history: HistoryPlan,
    pub work: PodWork,
    pub growth: Growth,
    /// Counts the pods as they are before this sync's writes. `ReplicaFailure` is still as stored.
    pub status: Status,
    /// What `ReplicaFailure` should say, unless a write fails.
    pub failure: Option<Failure>,
    /// Ordinals in range whose pod is missing or not available.
    pub unavailable: usize,
}

/// A pod whose number is too large to be an ordinal is left alone.
pub fn membership(set: &StatefulSet, pod: &Pod) -> Membership {
    let is_named_after_set = split_ordinal(pod.name()).is_some_and(|(stem, _)| stem == set.meta.name());
    if !is_named_after_set || !set.spec.selector.matches(&pod.meta.labels) {
        return Membership::Stranger;
    }
    if ordinal_of(pod).is_some() {
        Membership::Member
    } else {
        Membership::Ignored
    }
}

pub fn decide(set: &StatefulSet, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> Decision {
    let pods = Ownership::plan(&set.meta, &snapshot.pods, |pod| membership(set, pod));
    memory.held.learn(set, &pods);
    let history = history::plan(
        set,
        &snapshot.revisions,
        &pods.members,
        &memory.held,
        &mut memory.history,
        now,
    );
    let goal = SetGoal {
        set,
        revisions: &history.revisions,
    };
    let damper = &mut memory.damper;
    damper.learn(&goal, &pods, &set.status.conditions, now);
    let by_ordinal = PodsByOrdinal::new(set, &history.revisions, &pods.members, now);
    let counts = |pod: &&&Arc<Pod>| goal.contribution(pod) == Contribution::Counts;
    if damper.is_probing() && by_ordinal.in_range.values().filter(counts).count() == set.spec.range().len() {
        damper.all_places_are_filled();
    }
    let mut warnings = Vec::new();
    let permitted = RESIZE.permitted_by(set, &mut warnings);
    let mut work = pod_work::plan(
        &by_ordinal,
        &snapshot.claims,
        &snapshot.owned_claims,
        &snapshot.namesakes,
        damper,
        &Resizing::new(&by_ordinal, &history.stored.usable, &memory.refused_sizes, permitted),
    );
    work.warnings.extend(warnings);
    let growth = Growth::plan(
        set,
        &snapshot.claims,
        &snapshot.namesakes,
        &mut memory.refused_claims,
        now,
    );
    let mut status = status::status(&by_ordinal);
    growth.set_condition(&mut status.conditions, now);
    let mut unanswered = None;
    if let Some((failure, retry_at)) = history.stored.unanswered() {
        // To whoever runs next, an observed generation means that the newest revision holds its template.
        status.observed_generation = set.status.observed_generation;
        work.outdated.clear();
        work.resizes.clear();
        work.wake_at = work.wake_at.into_iter().chain([retry_at]).min();
        unanswered = Some(failure);
    }
    let deletions = Deletions {
        surplus: &work.condemned,
        unfit: &work.outdated,
        flaw: "is not on the revision that it was made for",
    };
    let recovery = damper.conclude(&goal, deletions, now);
    work.wake_at = work.wake_at.into_iter().chain(recovery).min();
    let damping = damper.damping(&pods.members, set.spec.range().len());
    let overflow = set
        .spec
        .ordinal_overflow()
        .map(|message| Failure::new("FailedCreate", message));
    Decision {
        work,
        growth,
        status,
        failure: damping.map(Failure::from).or(overflow).or(unanswered),
        unavailable: by_ordinal.unavailable(),
        pods,
        history,
    }
}

impl Decision {
    /// Those that the set should have had once.
    pub fn warnings(&self, set: &StatefulSet) -> Vec<Event> {
        let mut warnings = self.work.warnings.clone();
        warnings.extend(self.growth.warnings.iter().cloned().chain(self.growth.failures()));
        warnings.extend(
            set.spec
                .ordinal_overflow()
                .map(|message| Event::warning_once("FailedCreate", message)),
        );
        warnings.extend(
            self.work
                .shared_claim()
                .map(|message| Event::warning_once("SharedClaim", message)),
        );
        for claim in &self.work.conflicts {
            // Word for word, misspelling included, since alerts may match on upstream's text.
            let message = format!(
                "PersistentVolumeClaim {claim} has a conflicting OwnerReference that acts as a manging controller, \
                 the retention policy is ignored for this claim"
            );
            warnings.push(Event::warning_once("ConflictingController", message));
        }
        warnings
    }
}
