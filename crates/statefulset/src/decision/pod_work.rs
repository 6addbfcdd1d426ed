//! The writes to a set's pods and claims, in phases.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use oarsman_core::controller::BURST;
use oarsman_core::object::{Time, length, parse_duration};
use oarsman_core::pods::{Damper, Overdue, Phase, Pod};

use crate::claims::{Claim, Claims};
use crate::hold::Hold;
use crate::ordinals::PodsByOrdinal;
use crate::resizing::Resizing;
use crate::retention::{ClaimOwner, disown, owner_fix};
use crate::set::{NAME_LABEL, REPLACE_STUCK_PODS, Retention, StatefulSet, Strategy, ordinal_of, pod_name};
use crate::sharing::Namesakes;
use crate::step::{Action, Step};
use crate::update;
use crate::work::PodWork;
use oarsman_core::pods::revisions::RevisionTemplate;

struct Planner<'a> {
    set: &'a StatefulSet,
    pods: &'a PodsByOrdinal<'a>,
    claims: &'a Claims,
    namesakes: &'a Namesakes,
    damper: &'a Damper<u32>,
    stuck_after: Option<Duration>,
    /// Whether the phases got as far as the scale-down.
    reached_scale_down: bool,
    work: PodWork,
}

/// `owned` are the claims whose controller is the set.
pub fn plan(
    pods: &PodsByOrdinal,
    claims: &Claims,
    owned: &[Arc<Claim>],
    namesakes: &Namesakes,
    damper: &Damper<u32>,
    resizing: &Resizing,
) -> PodWork {
    let set = pods.set;
    let mut work = PodWork {
        wake_at: pods.next_available(),
        ..PodWork::default()
    };
    let stuck_after = set.option(REPLACE_STUCK_PODS, parse_duration, &mut work.warnings);
    if set.meta.deleted.is_some() {
        return PodWork {
            hold: Some(Hold::Deleted),
            ..work
        };
    }
    let mut planner = Planner {
        set,
        pods,
        claims,
        namesakes,
        damper,
        stuck_after,
        reached_scale_down: false,
        work,
    };
    let _ = planner.plan_pods();
    planner.note_new_version();
    planner.replace_stuck();
    resizing.plan(&mut planner.work);
    planner.spare_pods_that_would_not_return();
    planner.note_overdue();
    planner.fix_claim_owners();
    planner
        .work
        .freed_claims
        .extend(owned.iter().filter_map(|claim| disown(pods, claim, namesakes)));
    planner.work
}

impl Planner<'_> {
    /// Any phase can keep the later ones from running.
    fn plan_pods(&mut self) -> ControlFlow<()> {
        self.remove_outdated_for_recreate()?;
        self.fill_range()?;
        self.reached_scale_down = true;
        self.scale_down()?;
        self.roll();
        Continue(())
    }

    /// Under `Recreate` every outdated pod goes before anything is created.
    fn remove_outdated_for_recreate(&mut self) -> ControlFlow<()> {
        let pods = self.pods;
        if self.set.spec.update_strategy.kind != Strategy::Recreate {
            return Continue(());
        }
        let outdated: Vec<_> = pods.all().filter(|pod| pods.is_outdated(pod)).cloned().collect();
        if outdated.is_empty() {
            return Continue(());
        }
        let is_due = |pod: &&Arc<Pod>| pods.is_outdated(pod) && pod.meta.deleted.is_none();
        self.work.condemned = pods
            .condemned
            .values()
            .rev()
            .copied()
            .filter(is_due)
            .take(BURST)
            .cloned()
            .collect();
        self.work.outdated = pods
            .in_range
            .values()
            .rev()
            .copied()
            .filter(is_due)
            .take(BURST)
            .cloned()
            .collect();
        self.hold(Hold::Recreating(outdated));
        Break(())
    }

    /// Under `OrderedReady`, nothing goes beyond the first ordinal whose pod is not available.
    fn fill_range(&mut self) -> ControlFlow<()> {
        let spec = &self.set.spec;
        for ordinal in spec.range() {
            let progress = if let Some(pod) = self.pods.in_range.get(&ordinal) {
                self.tend(ordinal, pod)
            } else {
                self.create(ordinal);
                Break(())
            };
            if spec.is_ordered() {
                progress?;
            }
            if self.work.steps.len() >= BURST {
                break;
            }
        }
        if self.damper.is_probing() {
            let creates = self
                .work
                .steps
                .extract_if(.., |step| matches!(step.action, Action::Create(_)));
            let probe = creates.min_by_key(|step| step.ordinal);
            self.work.steps.extend(probe);
        }
        self.work.steps.sort_by_key(|step| step.round(spec));
        Continue(())
    }

    fn create(&mut self, ordinal: u32) {
        let claims = self.claims_of(ordinal);
        let pod = pod_name(self.set, ordinal);
        // The garbage collector is about to delete a claim that the last pod of this name owned.
        if self.set.spec.retention.when_scaled == Retention::Delete
            && let Some(doomed) = claims.iter().find(|claim| claim.is_owned_by_pod(&pod))
        {
            self.hold(Hold::OldClaim(doomed.meta.name().into()));
        } else if let Some(going) = claims.iter().find(|claim| claim.meta.deleted.is_some()) {
            self.hold(Hold::OldClaim(going.meta.name().into()));
            self.step_with_claims(
                ordinal,
                Action::CannotCreate {
                    claim: going.meta.name().into(),
                },
            );
        } else if self.wait_out_damping(ordinal).is_continue() {
            self.step_with_claims(ordinal, Action::Create(self.revision_for(ordinal)));
        }
    }

    fn revision_for(&self, ordinal: u32) -> RevisionTemplate {
        let revisions = self.pods.revisions;
        if self.stays_on_current_revision(ordinal) {
            revisions.held.get(&ordinal).unwrap_or(&revisions.current).clone()
        } else {
            revisions.update.clone()
        }
    }

    fn stays_on_current_revision(&self, ordinal: u32) -> bool {
        let spec = &self.set.spec;
        if spec.update_strategy.kind != Strategy::RollingUpdate {
            return false;
        }
        if spec.update_strategy.rolling_update.is_some() {
            return !spec.updated_range().contains(&ordinal);
        }
        // A pod that is replaced out of turn would otherwise return on the revision that it was deleted for.
        if self.stuck_after.is_some() || !spec.is_ordered() {
            return false;
        }
        ((ordinal - spec.range().start) as usize) < length(self.set.status.current_replicas)
    }

    /// Looks after a pod in range. Breaks unless it is available.
    fn tend(&mut self, ordinal: u32, pod: &Arc<Pod>) -> ControlFlow<()> {
        let is_deleted = pod.meta.deleted.is_some();
        if pod.is_terminal() && !is_deleted {
            // The wait comes before the delete, so that the failed pod can be inspected.
            self.wait_out_damping(ordinal)?;
            self.step(ordinal, Action::Delete(pod.clone()));
            return Break(());
        }
        let hold = self.pods.hold_for(pod);
        let is_repairable = !is_deleted && (hold.is_none() || !self.set.spec.is_ordered());
        let is_replaced_anyway = self.pods.has_outdated_claims(pod) && self.set.spec.updated_range().contains(&ordinal);
        if is_repairable
            && !is_replaced_anyway
            && let Some(volume) = self.pods.unmounted_volume(pod)
        {
            self.step_with_claims(ordinal, Action::CannotRepair { volume: volume.into() });
            return Break(());
        }
        if is_repairable && pod.meta.labels.get(NAME_LABEL) != Some(pod.name()) {
            self.step(ordinal, Action::Relabel(pod.clone()));
        } else if pod.phase == Phase::Pending && !is_deleted && !self.missing_claims(ordinal).is_empty() {
            self.step_with_claims(ordinal, Action::OnlyClaims);
        }
        let Some(hold) = hold else { return Continue(()) };
        self.hold(hold);
        Break(())
    }

    /// Under `OrderedReady` one pod goes at a time, and the update waits until all have gone.
    fn scale_down(&mut self) -> ControlFlow<()> {
        let pods = self.pods;
        let mut from_top = pods.condemned.values().rev().copied();
        if !self.set.spec.is_ordered() {
            self.work.condemned = from_top
                .filter(|pod| pod.meta.deleted.is_none())
                .take(BURST)
                .cloned()
                .collect();
            return Continue(());
        }
        let Some(highest) = from_top.next() else {
            return Continue(());
        };
        if highest.meta.deleted.is_some() {
            self.hold(Hold::Terminating(highest.clone()));
            return Break(());
        }
        // An unavailable pod may go only if no lower one is unavailable too.
        match pods.condemned.values().find(|pod| !pods.is_available(pod)) {
            Some(lower) if !pods.is_available(highest) && !Arc::ptr_eq(lower, highest) => {
                self.work.hold = pods.hold_for(lower);
            }
            _ => self.work.condemned.push(highest.clone()),
        }
        Break(())
    }

    fn roll(&mut self) {
        let pods = self.pods;
        if self.set.spec.update_strategy.kind != Strategy::RollingUpdate {
            let outdated: Vec<_> = pods
                .in_range
                .values()
                .copied()
                .filter(|pod| pods.is_outdated(pod))
                .cloned()
                .collect();
            if !outdated.is_empty() {
                self.hold(Hold::OnDelete(outdated));
            }
            return;
        }
        // A pod that has ended is the business of its own step, and of that step's delay.
        self.work.outdated = update::rolling(pods)
            .into_iter()
            .filter(|pod| !pod.is_terminal())
            .collect();
        // Of several pods that are not available, the one to name is the one that the rollout waits for.
        if matches!(
            self.work.hold,
            Some(Hold::Stuck(_) | Hold::NotReady(_) | Hold::MinReady(_))
        ) && let Some(awaited) = update::awaited(pods)
        {
            self.work.hold = pods.hold_for(awaited);
        }
    }

    fn note_new_version(&mut self) {
        let revisions = self.pods.revisions;
        let creates = self
            .work
            .steps
            .iter()
            .any(|step| matches!(step.action, Action::Create(_)));
        self.work.starts_new_version = self.set.spec.update_strategy.kind == Strategy::Recreate
            && revisions.current.name != revisions.update.name
            && self.pods.all().next().is_none()
            && creates;
    }

    fn replace_stuck(&mut self) {
        let Some(after) = self.stuck_after else { return };
        if self.set.spec.update_strategy.kind != Strategy::RollingUpdate {
            return;
        }
        let Some(stuck) = update::stuck(self.pods) else { return };
        let due = update::unready_since(stuck) + after;
        if self.pods.now < due {
            return self.wake_at(due);
        }
        self.work.stuck_too_long = Some(stuck.name().into());
        if self.work.outdated.is_empty() {
            self.work.outdated = vec![stuck.clone()];
            self.work.out_of_turn = true;
        }
    }

    /// While replacements have to wait, a rollout would only leave the set without pods.
    fn spare_pods_that_would_not_return(&mut self) {
        let mut outdated = std::mem::take(&mut self.work.outdated);
        outdated.retain(|pod| ordinal_of(pod).is_none_or(|ordinal| self.wait_out_damping(ordinal).is_continue()));
        self.work.outdated = outdated;
    }

    fn note_overdue(&mut self) {
        let pods = self.pods;
        let spec = &self.set.spec;
        let mut awaited: Vec<_> = pods.in_range.values().copied().collect();
        if spec.is_ordered() || spec.update_strategy.kind == Strategy::Recreate {
            awaited.extend(pods.condemned.values());
        }
        awaited.retain(|pod| pod.meta.deleted.is_some());
        let awaited: Vec<_> = awaited.into_iter().cloned().collect();
        let overdue = Overdue::among(&awaited, pods.now);
        self.work.warnings.extend(overdue.warnings);
        if let Some(next) = overdue.next {
            self.wake_at(next);
        }
    }

    /// This does not wait for blocked pods, so that a change to `Retain` protects their claims at once.
    fn fix_claim_owners(&mut self) {
        let pods = self.pods;
        for (ordinal, pod) in pods.in_range.iter().chain(&pods.condemned) {
            for claim in self.claims_of(*ordinal) {
                self.fix_claim_owner(*ordinal, pod, claim);
            }
        }
    }

    fn fix_claim_owner(&mut self, ordinal: u32, pod: &Arc<Pod>, claim: Arc<Claim>) {
        let set = self.set;
        let mut owner = ClaimOwner::of(set, ordinal);
        if owner == ClaimOwner::Pod || claim.is_owned_by_pod(pod.name()) {
            self.work.claim_owners.insert(pod.name().into());
        }
        // Once an ordered scale-down has deleted the pod, scaling up again gives it a new claim.
        let is_forfeit = pod.meta.deleted.is_some()
            && set.spec.is_ordered()
            && set.spec.retention.when_scaled == Retention::Delete
            && claim.is_owned_by_pod(pod.name());
        if claim.meta.deleted.is_some() || is_forfeit {
            return;
        }
        if let Some(rival) = self.namesakes.rival_for(set, &claim) {
            owner = ClaimOwner::Nobody;
            self.work.shared.get_or_insert((claim.meta.name().into(), rival.into()));
        }
        let waits_its_turn = owner == ClaimOwner::Pod
            && !self.reached_scale_down
            && !self.work.condemned.iter().any(|other| Arc::ptr_eq(other, pod));
        if waits_its_turn {
            // A condemned pod gets its claims only when its turn is near, but the set must let go of them at once.
            if set.spec.retention.when_deleted == Retention::Retain && claim.is_owned_by(&set.meta) {
                self.work
                    .freed_claims
                    .extend(owner_fix(set, pod, claim, ClaimOwner::Nobody, &mut self.work.conflicts));
            }
            return;
        }
        let fix = owner_fix(set, pod, claim, owner, &mut self.work.conflicts);
        if set.spec.range().contains(&ordinal) {
            self.work.claims.extend(fix);
        } else {
            self.work.condemned_claims.extend(fix);
        }
    }

    /// Breaks while another pod of this ordinal would be wasted too soon after the last.
    fn wait_out_damping(&mut self, ordinal: u32) -> ControlFlow<()> {
        let Some((damping, until)) = self.damper.delay_of(&ordinal, self.pods.now) else {
            return Continue(());
        };
        self.wake_at(until);
        self.hold(Hold::Damped(damping));
        Break(())
    }

    fn claims_of(&self, ordinal: u32) -> Vec<Arc<Claim>> {
        let templates = self.set.spec.volume_claim_templates.iter();
        templates
            .filter_map(|one| self.claims.get(&one.claim_name(self.set.meta.name(), ordinal)))
            .cloned()
            .collect()
    }

    /// Their positions among the claim templates.
    fn missing_claims(&self, ordinal: u32) -> Vec<usize> {
        let mut missing = Vec::new();
        for (position, template) in self.set.spec.volume_claim_templates.iter().enumerate() {
            if self
                .claims
                .get(&template.claim_name(self.set.meta.name(), ordinal))
                .is_none()
            {
                missing.push(position);
            }
        }
        missing
    }

    fn step(&mut self, ordinal: u32, action: Action) {
        self.work.steps.push(Step {
            ordinal,
            missing_claims: Vec::new(),
            action,
        });
    }

    fn step_with_claims(&mut self, ordinal: u32, action: Action) {
        self.work.steps.push(Step {
            ordinal,
            missing_claims: self.missing_claims(ordinal),
            action,
        });
    }

    /// The first reason given is the one shown, and so the lowest ordinal's.
    fn hold(&mut self, hold: Hold) {
        self.work.hold.get_or_insert(hold);
    }

    fn wake_at(&mut self, at: Time) {
        self.work.wake_at = self.work.wake_at.into_iter().chain([at]).min();
    }
}
