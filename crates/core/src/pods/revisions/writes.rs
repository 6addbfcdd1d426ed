//! The writes to an owner's revisions, and what is learned from how they fare.

use std::time::Duration;

use super::history::{Doubt, History, HistoryMemory, Holder, RevisionOwner, RevisionStep};
use super::lookalike::defaulted_spec;
use crate::api::ApiError;
use crate::controller::{Action, Difference, Event, Failure, OwnershipPatches, Plan, Sent, SyncError, Upstream, Write};
use crate::object::{ResourceType, Time};

const REVISION: &ResourceType = &ResourceType::CONTROLLER_REVISION;
const ASK_AGAIN: Duration = Duration::from_secs(15);

const RESTORED_REVISIONS: Difference = Difference::new(
    "restored-revisions",
    "a restored revision that the server refuses to patch is used as it is, so the set goes on working",
);

impl History {
    /// What a shadow calls a wait for the server's answer.
    pub const DEFAULTS_ASKED: Difference = Difference::new(
        "defaults-asked",
        "before a rollout in which fields were only added or dropped, a dry run asks whether those are just the server's \
         defaults, and if so no pod restarts",
    );
    /// What it calls the choice of another revision than upstream's.
    pub const REVISION_KEPT: Difference = Difference::new(
        "revision-kept",
        "a revision that equals the template is kept or reused, so no pod restarts for it",
    );

    /// Of the orphaned revisions that are the owner's.
    pub fn adoptions(&self) -> Vec<Write> {
        let writes = self
            .ownership
            .writes(REVISION, &OwnershipPatches::default())
            .into_iter();
        // Upstream gets no further if the server refuses, and records no event.
        writes
            .map(|write| write.upstream(Upstream::MayNot(&RESTORED_REVISIONS)))
            .collect()
    }

    /// Makes the template the newest revision, or asks whether one of them holds it. `claims` are the volumes that the
    /// controller adds to each pod.
    pub fn step_writes(&self, owner: &RevisionOwner, claims: &[&str]) -> Vec<Write> {
        match &self.step {
            RevisionStep::Keep | RevisionStep::AwaitAnswer(..) => Vec::new(),
            RevisionStep::Renumber(revision, number) => vec![revision.renumber(*number)],
            RevisionStep::Create(number, hash) => {
                let mut labels = owner.template.labels();
                labels.insert(owner.hash_label.into(), hash.clone());
                vec![
                    self.update
                        .create(owner.meta, *number, labels, owner.annotations.clone()),
                ]
            }
            RevisionStep::Ask(doubts) => {
                let name = &self.update.name;
                let question = format!("ask the server whether the template differs from {name} only by defaults");
                let dry_runs = doubts
                    .iter()
                    .flat_map(|doubt| doubt.lookalike.dry_runs(owner.meta, claims));
                dry_runs.map(|write| write.called(question.clone())).collect()
            }
        }
    }

    /// While the server refuses to answer: what the owner's condition is to say, and when to ask again.
    pub fn unanswered(&self) -> Option<(Failure, Time)> {
        let RevisionStep::AwaitAnswer(refusal, retry_at) = &self.step else {
            return None;
        };
        let message = format!(
            "no pod is updated until a dry run of a PodTemplate shows whether the template has changed: {refusal}"
        );
        Some((Failure::new("FailedSync", message), *retry_at))
    }

    /// Whether upstream may choose another revision: it does unless ours, and no other, has the template's very bytes.
    pub fn is_open_to_choice(&self) -> bool {
        let mut revisions = self.revisions.iter();
        revisions.any(|one| (one.meta.name() == self.update.name) != (one.data == self.update.data))
    }
}

impl HistoryMemory {
    /// For a workload's `fold`. `history` finds that in the plan's decision.
    pub fn fold<S, D>(&mut self, plan: &mut Plan<S, D>, history: fn(&D) -> &History, sent: &mut [Sent], now: Time) {
        let is_patch = |one: &&mut Sent| one.write.kind() == Some(REVISION) && one.write.action() != Action::Delete;
        for one in sent.iter_mut().filter(is_patch) {
            let is_invalid = matches!(one.error, Some(SyncError::Api(ApiError::Invalid(_))));
            if is_invalid && let Some(revision) = one.write.object() {
                self.unpatchable.insert(revision.uid.clone());
                // The server's own message quotes the whole template.
                let message = "The server refuses to patch a revision, as it does one that was restored in other bytes; it is used as it is";
                plan.events.push(Event::warning_once("UnpatchableRevision", message));
                one.error = None;
                plan.wake_no_later_than(now);
            }
        }
        if let RevisionStep::Ask(doubts) = &history(&plan.decision).step
            && sent.iter().all(|one| one.write.action() == Action::DryRun)
            && let Some(holder) = answer(doubts, sent, now)
            && let Some(known) = &mut self.template
        {
            known.holder = holder;
            for one in sent {
                one.error = None;
            }
            plan.wake_no_later_than(now);
        }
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
