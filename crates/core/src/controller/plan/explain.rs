//! One owner's explanation: what its workload says of it, with what core can tell from the plan and from events.

use std::sync::Arc;

use parking_lot::Mutex;

use super::assisting::settle_options;
use super::event::Delivery;
use super::evidence::{Evidence, LONGEST_RETRY};
use super::inheritance::Ancestors;
use super::inquiries::rank;
use super::owner_state::OwnerState;
use super::troubles::troubles_of;
use super::words;
use super::workload::{OwnerOf, Workload};
use super::workload_syncer::{forecast, observe_and_plan};
use crate::cache::{Cache, Change, Watched};
use crate::controller::runtime::environment::{Environment, Role};
use crate::controller::runtime::explainer::{Choice, Explains, Explanations};
use crate::controller::runtime::explanation::Explanation;
use crate::controller::runtime::guard::is_probe;
use crate::controller::runtime::standing::Standing;
use crate::controller::runtime::trouble::{Lead, StuckReason, Trouble};
use crate::controller::sync::stalls::Obstacle;
use crate::object::{Meta, Time};

pub(crate) struct WorkloadExplainer<W: Workload> {
    workload: W,
    owners: Cache<OwnerOf<W>>,
    /// In their last state. A finished owner may be deleted before anyone has looked.
    departed: Arc<Mutex<Vec<Arc<OwnerOf<W>>>>>,
    ancestors: Ancestors,
    caches: Vec<Arc<dyn Watched>>,
    evidence: Evidence,
}

impl<W: Workload> Explains for WorkloadExplainer<W> {
    fn explain(&self, chosen: Choice, now: Time) -> Explanations {
        let mut departed = self.departed.lock();
        departed.retain(|owner| self.workload.standing(owner) != Standing::Active);
        let explained = |owner: &Arc<OwnerOf<W>>| {
            let is_chosen = !is_probe(&owner.meta) && chosen(&owner.meta, &owner.annotations);
            is_chosen.then(|| (owner.meta.key.clone(), self.explain_one(owner, now)))
        };
        let has_ended = |explanation: &Explanation| explanation.done || explanation.stuck;
        let mut all: Explanations = departed
            .iter()
            .filter_map(explained)
            .filter(|(_, one)| has_ended(one))
            .collect();
        all.extend(self.owners.all().iter().filter_map(explained));
        all
    }
}

impl<W: Workload> WorkloadExplainer<W> {
    pub fn new(workload: W, owners: Cache<OwnerOf<W>>, ancestors: Ancestors, env: &mut Environment) -> Self {
        let departed: Arc<Mutex<Vec<_>>> = Arc::default();
        let for_removals = departed.clone();
        owners.subscribe(move |change| {
            if let Change::Removed(owner) = change {
                for_removals.lock().push(Arc::clone(owner));
            }
        });
        Self {
            workload,
            owners,
            departed,
            ancestors,
            caches: env.caches.required.clone(),
            evidence: Evidence::listed(env),
        }
    }

    fn explain_one(&self, owner: &OwnerOf<W>, now: Time) -> Explanation {
        settle_options::<W>(owner, &self.ancestors, Role::InCharge);
        let mut memory = W::Memory::default();
        let state = OwnerState::default();
        let (snapshot, mut plan) = observe_and_plan(&self.workload, &W::resource(), owner, &state, &mut memory, now);
        let mut explanation = W::explain(owner, &snapshot, &plan, now);
        explanation.options = owner.settings_among(W::OPTIONS);
        for option in &mut explanation.options {
            option.is_assisted = W::assists_with(owner, &option.name).is_ok();
        }
        explanation.status_writer.clone_from(&owner.status_writer);
        explanation.created = owner.meta.created;
        explanation.controlled_by.clone_from(&owner.meta.controller);
        explanation.standing = self.workload.standing(owner);
        if explanation.standing == Standing::Finished {
            return explanation;
        }

        explanation.next.splice(0..0, words::to_do(plan.writes()));
        explanation.waiting = explanation.waiting.or(plan.hold.clone());
        explanation.until = plan.wake_at;
        let lasting = plan.events.iter().filter(|event| event.delivery == Delivery::Once);
        let mut warnings: Vec<_> = lasting.map(|event| event.message.clone()).collect();
        if let Some(template) = W::template(&owner.spec) {
            warnings.extend(owner.misplaced_options(W::OPTIONS, template));
        }
        explanation.warnings.splice(0..0, warnings);
        let troubles = troubles_of::<W>(owner, &snapshot, &mut plan, now);
        self.add_causes(&mut explanation, &troubles, &owner.meta, now);
        if explanation.standing == Standing::Active {
            explanation.forecast = forecast::<W>(owner, &snapshot, &plan, &self.caches, now);
            self.add_reported_failure(&mut explanation, &owner.meta, now);
        }
        explanation
    }

    fn add_causes(&self, explanation: &mut Explanation, troubles: &[Trouble], owner: &Meta, now: Time) {
        let mut causes: Vec<_> = troubles
            .iter()
            .map(|one| self.evidence.refine(one, owner, now))
            .collect();
        rank(&mut causes, now);
        for cause in causes {
            if matches!(cause.lead, Some(Lead::Creates(_))) {
                explanation.waiting = Some(format!(
                    "waiting for the API server to stop refusing: {}",
                    cause.message
                ));
                explanation.caveat = Some("Only a running controller knows when it tries again".into());
            }
            if cause.is_stuck(now) {
                explanation.add_stuck(cause);
            } else {
                explanation.causes.push(cause);
            }
        }
    }

    /// A plan cannot know that its writes keep failing. If the owner has work and its events tell of a failure since its
    /// status was last written, the explanation says that too.
    fn add_reported_failure(&self, explanation: &mut Explanation, owner: &Meta, now: Time) {
        let has_work = !explanation.next.is_empty() || !explanation.forecast.wanted.is_empty();
        if !has_work || explanation.stuck {
            return;
        }
        let last_status = explanation.status_writer.as_ref().map(|writer| writer.time);
        let since = last_status.max(Some(now - LONGEST_RETRY));
        let reasons = [Obstacle::Failures, Obstacle::StaleCache].map(|obstacle| obstacle.event().1);
        let events = self.evidence.events.owned_by(&owner.uid).into_iter();
        let failures = events.filter(|event| reasons.contains(&event.reason.as_str()) && event.time >= since);
        if let Some(failure) = failures.max_by_key(|event| event.time) {
            explanation.waiting = Some(format!("waiting to try again: {}", failure.message));
            explanation.caveat = Some("That is from an event, and may have ended since".into());
            explanation.add_stuck(Trouble::new(StuckReason::Refused, &failure.message));
        }
    }
}
