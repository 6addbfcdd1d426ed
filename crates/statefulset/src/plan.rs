//! What one sync of a StatefulSet should do. No I/O, no clock.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::internal::{BURST, Phase, Pod, Time, length, parse_duration};

use crate::claims::{Claim, Claims, Keeper, OwnerFix, disown, owner_fix};
use crate::failures::Failures;
use crate::hold::Hold;
use crate::revision::Blueprint;
use crate::roster::Roster;
use crate::set::{NAME_LABEL, Retention, Status, Strategy, pod_name};
use crate::step::{Action, Step};
use crate::{status, update};

/// The phases are applied in this order, and the first failure ends the pod work. Condemned pods come first, since
/// their share of a quota may be what the missing ones need.
#[derive(Default)]
pub struct Plan {
    /// Claims that the set lets go of. No delete depends on these, so their failure ends nothing.
    pub freed_claims: Vec<OwnerFix>,
    pub condemned_claims: Vec<OwnerFix>,
    pub condemned: Vec<Arc<Pod>>,
    pub claims: Vec<OwnerFix>,
    pub steps: Vec<Step>,
    /// Deleted so that they return on the update revision.
    pub outdated: Vec<Arc<Pod>>,
    /// Whether `outdated` is a stuck pod, taken out of turn.
    pub out_of_turn: bool,
    pub status: Status,
    pub hold: Option<Hold>,
    pub wake_at: Option<Time>,
    /// Claims whose retention cannot be managed.
    pub conflicts: Vec<String>,
    pub complaints: Vec<String>,
}

struct Planner<'a> {
    roster: &'a Roster<'a>,
    claims: Claims<'a>,
    failures: &'a Failures,
    stuck_after: Option<Duration>,
    plan: Plan,
}

/// `owned` are the claims whose controller is the set.
pub fn plan(roster: &Roster, claims: Claims, owned: &[Arc<Claim>], failures: &Failures) -> Plan {
    let (set, status) = (roster.set, status::status(roster));
    let mut plan = Plan { status, wake_at: roster.next_available(), ..Plan::default() };
    let stuck_after = set.option("oarsman/replace-stuck-pods-after", parse_duration, &mut plan.complaints);
    let mut planner = Planner { roster, claims, failures, stuck_after, plan };
    if set.meta.deleted.is_some() {
        return Plan { hold: Some(Hold::Deleted), ..planner.plan };
    }
    let may_go_on = planner.recreate() && planner.fill_range();
    if may_go_on && planner.scale_down() {
        planner.update();
    }
    planner.replace_stuck();
    planner.fix_claim_owners(may_go_on);
    planner.plan.freed_claims.extend(owned.iter().filter_map(|claim| disown(roster, claim)));
    planner.plan
}

impl Planner<'_> {
    /// Under `Recreate` every outdated pod goes before anything is created. Returns whether none is left.
    fn recreate(&mut self) -> bool {
        let roster = self.roster;
        if roster.set.spec.update_strategy.kind != Strategy::Recreate
            || !roster.all().any(|pod| roster.is_outdated(pod))
        {
            return true;
        }
        let due = |pod: &&Arc<Pod>| roster.is_outdated(pod) && pod.meta.deleted.is_none();
        self.plan.condemned = roster.condemned.values().rev().copied().filter(due).take(BURST).cloned().collect();
        self.plan.outdated = roster.in_range.values().rev().copied().filter(due).take(BURST).cloned().collect();
        self.plan.hold = Some(Hold::Recreating(roster.all().filter(|pod| roster.is_outdated(pod)).cloned().collect()));
        false
    }

    /// Returns whether later phases may run, which under `OrderedReady` needs every pod in range to be available.
    fn fill_range(&mut self) -> bool {
        let spec = &self.roster.set.spec;
        for ordinal in spec.range() {
            let passed = match self.roster.in_range.get(&ordinal) {
                Some(pod) => self.tend(ordinal, pod),
                None => self.create(ordinal),
            };
            if spec.is_ordered() && !passed {
                return false;
            }
            if self.plan.steps.len() >= BURST {
                break;
            }
        }
        self.plan.steps.sort_by_key(|step| step.round(spec));
        true
    }

    fn create(&mut self, ordinal: u32) -> bool {
        let set = self.roster.set;
        let claims: Vec<_> = set
            .spec
            .volume_claim_templates
            .iter()
            .filter_map(|one| (self.claims)(&one.claim_name(set, ordinal)))
            .collect();
        let doomed = claims.iter().find(|claim| claim.is_owned_by_pod(&pod_name(set, ordinal)));
        if let Some(claim) = doomed.filter(|_| set.spec.retention.when_scaled == Retention::Delete) {
            self.hold(Hold::OldClaim(claim.meta.name().into()));
        } else if let Some(claim) = claims.iter().find(|claim| claim.meta.deleted.is_some()) {
            self.hold(Hold::OldClaim(claim.meta.name().into()));
            self.step(ordinal, Action::CannotCreate { claim: claim.meta.name().into() });
        } else if !self.is_delayed(ordinal) {
            self.step(ordinal, Action::Create(self.revision_for(ordinal)));
        }
        false
    }

    fn revision_for(&self, ordinal: u32) -> Blueprint {
        let (set, revisions) = (self.roster.set, self.roster.revisions);
        let stays_current = match &set.spec.update_strategy.rolling_update {
            _ if set.spec.update_strategy.kind != Strategy::RollingUpdate => false,
            Some(_) => !set.spec.updated_range().contains(&ordinal),
            // A stuck pod would otherwise return on the revision that it was stuck on.
            None if self.stuck_after.is_some() => false,
            None => ((ordinal - set.spec.range().start) as usize) < length(set.status.current_replicas),
        };
        if stays_current { revisions.current.clone() } else { revisions.update.clone() }
    }

    /// Returns whether the pod is available.
    fn tend(&mut self, ordinal: u32, pod: &Arc<Pod>) -> bool {
        let (set, hold) = (self.roster.set, self.roster.hold_for(pod));
        if pod.is_terminal() && pod.meta.deleted.is_none() {
            // The wait comes before the delete, so that the failed pod can be inspected.
            if !self.is_delayed(ordinal) {
                self.plan.steps.push(Step { ordinal, missing_claims: Vec::new(), action: Action::Delete(pod.clone()) });
            }
            return false;
        }
        let repairable = pod.meta.deleted.is_none() && (hold.is_none() || !set.spec.is_ordered());
        let mut templates = set.spec.volume_claim_templates.iter().filter(|_| repairable);
        if let Some(unmounted) =
            templates.find(|one| pod.claims.get(one.volume()) != Some(&one.claim_name(set, ordinal)))
        {
            self.step(ordinal, Action::CannotRepair { volume: unmounted.volume().into() });
            return false;
        } else if repairable && pod.meta.labels.get(NAME_LABEL) != Some(pod.name()) {
            self.plan.steps.push(Step { ordinal, missing_claims: Vec::new(), action: Action::Relabel(pod.clone()) });
        } else if pod.phase == Phase::Pending && pod.meta.deleted.is_none() && !self.missing_claims(ordinal).is_empty()
        {
            self.step(ordinal, Action::OnlyClaims);
        }
        hold.map(|hold| self.hold(hold)).is_none()
    }

    /// Returns whether the update may run.
    fn scale_down(&mut self) -> bool {
        let roster = self.roster;
        let mut from_top = roster.condemned.values().rev().copied();
        if !roster.set.spec.is_ordered() {
            self.plan.condemned = from_top.filter(|pod| pod.meta.deleted.is_none()).take(BURST).cloned().collect();
            return true;
        }
        let Some(highest) = from_top.next() else { return true };
        // An unavailable pod may go only if no lower one is unavailable too.
        let lowest_unavailable = roster.condemned.values().find(|pod| !roster.is_available(pod));
        match lowest_unavailable.filter(|_| !roster.is_available(highest)) {
            _ if highest.meta.deleted.is_some() => self.hold(Hold::Terminating(highest.clone())),
            Some(lower) if !Arc::ptr_eq(lower, highest) => self.plan.hold = roster.hold_for(lower),
            _ => self.plan.condemned.push(highest.clone()),
        }
        false
    }

    fn update(&mut self) {
        let roster = self.roster;
        if roster.set.spec.update_strategy.kind == Strategy::RollingUpdate {
            // A pod that has ended is the business of its own step, and of that step's delay.
            self.plan.outdated = update::rolling(roster).into_iter().filter(|pod| !pod.is_terminal()).collect();
            let is_lesser = matches!(self.plan.hold, Some(Hold::Stuck(_) | Hold::NotReady(_) | Hold::MinReady(_)));
            if let Some(pod) = update::awaited(roster).filter(|_| is_lesser) {
                self.plan.hold = roster.hold_for(pod);
            }
            return;
        }
        let outdated: Vec<_> =
            roster.in_range.values().copied().filter(|pod| roster.is_outdated(pod)).cloned().collect();
        if !outdated.is_empty() {
            self.hold(Hold::OnDelete(outdated));
        }
    }

    fn replace_stuck(&mut self) {
        let set = self.roster.set;
        let after = self
            .stuck_after
            .filter(|_| set.spec.update_strategy.kind == Strategy::RollingUpdate && self.plan.outdated.is_empty());
        match after.and_then(|after| update::stuck(self.roster, after)) {
            Some((pod, due)) if due <= self.roster.now => {
                (self.plan.outdated, self.plan.out_of_turn) = (vec![pod], true)
            }
            Some((_, due)) => self.wake_at(due),
            None => {}
        }
    }

    /// This does not wait for blocked pods, so that a change to `Retain` protects their claims at once.
    fn fix_claim_owners(&mut self, scaling_down: bool) {
        let (roster, set) = (self.roster, self.roster.set);
        for (ordinal, pod) in roster.in_range.iter().chain(&roster.condemned) {
            let keeper = Keeper::of(set, *ordinal);
            let is_blocked = keeper == Keeper::Pod
                && !scaling_down
                && !self.plan.condemned.iter().any(|other| Arc::ptr_eq(other, pod));
            for claim in
                set.spec.volume_claim_templates.iter().filter_map(|one| (self.claims)(&one.claim_name(set, *ordinal)))
            {
                // Once an ordered scale-down has deleted the pod, scaling up again gives it a new claim.
                let forfeit = pod.meta.deleted.is_some()
                    && set.spec.is_ordered()
                    && set.spec.retention.when_scaled == Retention::Delete;
                if claim.meta.deleted.is_some() || forfeit && claim.is_owned_by_pod(pod.name()) {
                    continue;
                }
                // A condemned pod gets its claims only when its turn is near, but the set must let go of them at once.
                let keeper = match set.spec.retention.when_deleted {
                    _ if !is_blocked => keeper,
                    Retention::Retain if claim.is_owned_by(set) => Keeper::Nobody,
                    _ => continue,
                };
                let fixes = if is_blocked {
                    &mut self.plan.freed_claims
                } else if set.spec.range().contains(ordinal) {
                    &mut self.plan.claims
                } else {
                    &mut self.plan.condemned_claims
                };
                fixes.extend(owner_fix(set, pod, claim, keeper, &mut self.plan.conflicts));
            }
        }
    }

    fn is_delayed(&mut self, ordinal: u32) -> bool {
        let Some(failure) = self.failures.delaying(ordinal, self.roster.now) else { return false };
        self.wake_at(failure.until);
        self.hold(Hold::Failing(failure.clone()));
        true
    }

    fn missing_claims(&self, ordinal: u32) -> Vec<usize> {
        let set = self.roster.set;
        let templates = set.spec.volume_claim_templates.iter().enumerate();
        templates
            .filter(|(_, one)| (self.claims)(&one.claim_name(set, ordinal)).is_none())
            .map(|(position, _)| position)
            .collect()
    }

    fn step(&mut self, ordinal: u32, action: Action) {
        self.plan.steps.push(Step { ordinal, missing_claims: self.missing_claims(ordinal), action });
    }

    /// The lowest ordinal's reason is the one shown.
    fn hold(&mut self, hold: Hold) {
        self.plan.hold.get_or_insert(hold);
    }

    fn wake_at(&mut self, at: Time) {
        self.plan.wake_at = self.plan.wake_at.into_iter().chain([at]).min();
    }
}

#[cfg(test)]
mod tests;
