//! The writes to a set's revisions, and what is learned from how they fare.

use std::time::Duration;

use oarsman_core::controller::{Action, Event, OwnershipPatches, Plan, Sent, SyncError, Upstream, Write};
use oarsman_core::object::Time;
use oarsman_core::pods::revisions::defaulted_spec;
use oarsman_core::{ApiError, Request, ResourceType};
use serde_json::json;

use crate::decision::Decision;
use crate::differences::{PARTITION_HOLDS, RESTORED_REVISIONS};
use crate::history::{Doubt, HistoryMemory, HistoryPlan, Holder, RevisionStep};
use crate::partition::{HELD_LABEL, is_labelled_held};
use crate::set::{StatefulSet, Status};

const REVISION: &ResourceType = &ResourceType::CONTROLLER_REVISION;
const HASH_LABEL: &str = "controller.kubernetes.io/hash";
const ASK_AGAIN: Duration = Duration::from_secs(15);

pub fn adoptions(history: &HistoryPlan) -> Vec<Write> {
    let writes = history.ownership.writes(REVISION, &OwnershipPatches::default());
    // Upstream gets no further if the server refuses, and records no event.
    writes
        .into_iter()
        .map(|write| write.upstream(Upstream::MayNot(&RESTORED_REVISIONS)))
        .collect()
}

/// Makes the set's template its newest revision, or asks whether one of them holds it.
pub fn of_template(set: &StatefulSet, history: &HistoryPlan) -> Vec<Write> {
    let update = &history.revisions.update;
    match &history.step {
        RevisionStep::Keep | RevisionStep::AwaitAnswer { .. } => Vec::new(),
        RevisionStep::Renumber(revision, number) => vec![revision.renumber(*number)],
        RevisionStep::Create { number, hash } => {
            let mut labels = set.spec.template.labels();
            labels.insert(HASH_LABEL.into(), hash.clone());
            vec![update.create(&set.meta, *number, labels, set.annotations.clone())]
        }
        RevisionStep::Ask(doubts) => {
            let claims: Vec<_> = set
                .spec
                .volume_claim_templates
                .iter()
                .map(|template| template.volume())
                .collect();
            let question = format!(
                "ask the server whether the template differs from {} only by defaults",
                update.name
            );
            let dry_runs = doubts
                .iter()
                .flat_map(|doubt| doubt.lookalike.dry_runs(&set.meta, &claims));
            dry_runs.map(|write| write.called(question.clone())).collect()
        }
    }
}

/// The writes that no pod waits for.
pub fn tidying(history: &HistoryPlan) -> Vec<Write> {
    let mut writes = Vec::new();
    for revision in &history.relabel {
        let value = (!is_labelled_held(revision)).then_some("true");
        let patch = json!({"metadata": {"uid": revision.meta.uid, "labels": {HELD_LABEL: value}}});
        let write = Write::change(
            &revision.meta,
            Request::merge_patch(REVISION, &revision.meta.key, &patch),
        );
        writes.push(write.unmentioned().upstream(Upstream::MayNot(&PARTITION_HOLDS)));
    }
    for revision in &history.expired {
        writes.push(Write::delete(REVISION, &revision.meta).confirmed().unmentioned());
    }
    writes
}

pub fn fold(plan: &mut Plan<Status, Decision>, sent: &mut [Sent], memory: &mut HistoryMemory, now: Time) {
    for one in sent
        .iter_mut()
        .filter(|one| one.write.kind() == Some(REVISION) && one.write.action() != Action::Delete)
    {
        let is_invalid = matches!(one.error, Some(SyncError::Api(ApiError::Invalid(_))));
        if is_invalid && let Some(revision) = one.write.object() {
            memory.unpatchable.insert(revision.uid.clone());
            // The server's own message quotes the whole template.
            let message = "The server refuses to patch a revision, as it does one that was restored in other bytes; it is used as it is";
            plan.events.push(Event::warning_once("UnpatchableRevision", message));
            one.error = None;
            plan.wake_no_later_than(now);
        }
    }
    if let RevisionStep::Ask(doubts) = &plan.decision.history.step
        && sent.iter().all(|one| one.write.action() == Action::DryRun)
        && let Some(holder) = answer(doubts, sent, now)
        && let Some(known) = &mut memory.template
    {
        known.holder = holder;
        for one in sent {
            one.error = None;
        }
        plan.wake_no_later_than(now);
    }
}

/// `sent` has two dry runs for each doubt. `None` if the server was in no state to answer.
fn answer(doubts: &[Doubt], sent: &[Sent], now: Time) -> Option<Holder> {
    let mut errors = sent.iter().filter_map(|one| one.error.as_ref());
    let is_unanswered = errors.any(|error| error.class().is_transient());
    if is_unanswered || sent.len() < 2 * doubts.len() {
        return None;
    }
    for (doubt, pair @ [stored, wanted]) in doubts.iter().zip(sent.as_chunks().0) {
        // The server would judge the same template the same, so one refusal alone shows a difference. A fault shows nothing.
        let errors: Vec<_> = pair.iter().filter_map(|one| one.error.as_ref()).collect();
        let fault = errors.iter().find(|error| {
            matches!(
                error,
                SyncError::Api(ApiError::OutcomeUnknown(_) | ApiError::Undecodable(_))
            )
        });
        if let Some(error) = fault.or(errors.get(1)) {
            return Some(Holder::Unanswered {
                refusal: error.to_string(),
                retry_at: now + ASK_AGAIN,
            });
        }
        if defaulted_spec(stored) == defaulted_spec(wanted) {
            return Some(Holder::Revision(doubt.revision.name.clone()));
        }
    }
    Some(Holder::NoLookalike)
}
