//! One owner's explanation: what its workload says of it, with what core can tell from the plan and from events.

use std::sync::Arc;
use std::time::Duration;

use super::event::Delivery;
use super::owner::Owner;
use super::owner_state::OwnerState;
use super::words;
use super::workload::{OwnerOf, Workload};
use super::workload_syncer::{forecast, observe_and_plan};
use crate::cache::{Cache, Watched};
use crate::controller::runtime::explanation::Explanation;
use crate::controller::runtime::standing::Standing;
use crate::controller::sync::stalls::Obstacle;
use crate::events::StoredEvent;
use crate::object::Time;

/// A failing sync is retried within 1,000 s, so an older event than this is of a failure that has ended.
const LONGEST_RETRY: Duration = Duration::from_secs(1200);

pub(crate) fn explain<W: Workload>(
    workload: &W,
    owner: &OwnerOf<W>,
    caches: &[Arc<dyn Watched>],
    events: &Cache<StoredEvent>,
    now: Time,
) -> Explanation {
    let mut memory = W::Memory::default();
    let (snapshot, plan) = observe_and_plan(
        workload,
        &W::resource(),
        owner,
        &OwnerState::default(),
        &mut memory,
        now,
    );
    let mut explanation = W::explain(owner, &snapshot, &plan, now);
    explanation.options = owner.options_among(W::OPTIONS);
    explanation.status_writer.clone_from(&owner.status_writer);
    explanation.created = owner.meta.created;
    explanation.standing = workload.standing(owner);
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
    if explanation.standing == Standing::Active {
        explanation.forecast = forecast::<W>(owner, &snapshot, &plan, caches, now);
        add_reported_failure(&mut explanation, owner, events, now);
    }
    explanation
}

/// A plan cannot know that its writes keep failing. If the owner has work and its events tell of a failure since its
/// status was last written, the explanation says that too.
fn add_reported_failure<Spec, Status>(
    explanation: &mut Explanation,
    owner: &Owner<Spec, Status>,
    events: &Cache<StoredEvent>,
    now: Time,
) {
    let has_work = !explanation.next.is_empty() || !explanation.forecast.wanted.is_empty();
    if !has_work || explanation.stuck {
        return;
    }
    let last_status = owner.status_writer.as_ref().map(|writer| writer.time);
    let since = last_status.max(Some(now - LONGEST_RETRY));
    let reasons = [Obstacle::Failures, Obstacle::StaleCache].map(|obstacle| obstacle.event().1);
    let failures = events
        .owned_by(&owner.meta.uid)
        .into_iter()
        .filter(|event| reasons.contains(&event.reason.as_str()) && event.time >= since);
    if let Some(failure) = failures.max_by_key(|event| event.time) {
        explanation.waiting = Some(format!("waiting to try again: {}", failure.message));
        explanation.caveat = Some("That is from an event, and may have ended since".into());
        explanation.stuck = true;
    }
}
