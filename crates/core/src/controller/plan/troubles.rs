//! The troubles that one plan shows.

use super::failure::REPLICA_FAILURE;
use super::workload::{OwnerOf, PlanOf, Workload};
use crate::controller::runtime::forecast::Action;
use crate::controller::runtime::trouble::{Lead, Room, StuckReason, Trouble};
use crate::object::{Meta, Time};

/// The workload's own, and those that any plan shows.
pub(crate) fn troubles_of<W: Workload>(
    owner: &OwnerOf<W>,
    snapshot: &W::Snapshot,
    plan: &mut PlanOf<W>,
    now: Time,
) -> Vec<Trouble> {
    if owner.meta.deleted.is_some() {
        return Vec::new();
    }
    let mut troubles = W::troubles(owner, snapshot, plan, now);
    let room = if W::will_make_room(plan) {
        Room::Coming
    } else {
        Room::NotComing
    };
    let stored = W::conditions(&mut plan.status).and_then(|conditions| conditions.get_true(REPLICA_FAILURE));
    let stored = stored.map(|condition| (&*condition.reason, &condition.message));
    let planned = plan.failure.as_ref().map(|failure| (failure.reason, &failure.message));
    if let Some((reason, message)) = stored.or(planned) {
        troubles.push(Trouble::of_failure(reason, message, &owner.meta).given(room));
    } else if plan.writes().any(|write| write.action == Action::Create) {
        let mut lacking = Trouble::new(StuckReason::Refused, "");
        lacking.stuck_from = None;
        lacking.is_reported = false;
        lacking.lead = Some(Lead::Creates(room));
        troubles.push(lacking);
    }
    troubles
}

impl Trouble {
    /// For the condition `ReplicaFailure` of this `owner`.
    pub fn of_failure(reason: &str, message: &str, owner: &Meta) -> Self {
        if reason.starts_with("Pods") {
            return Self::new(StuckReason::PodsFailing, message);
        }
        Self::refusal(message, owner.key.namespace())
    }
}
