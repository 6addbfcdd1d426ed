//! What follows for the status from a plan's writes, and what is said of it once it is stored.

use std::collections::HashSet;

use oarsman_core::ErrorClass;
use oarsman_core::controller::{Action, Event, Failure, Plan, Sent};
use oarsman_core::object::{Str, Time, counter};

use crate::accounting::count_released;
use crate::decision::Decision;
use crate::job::{Job, Status, Uncounted};
use crate::memory::Memory;
use crate::older_server::StatusLimits;
use crate::outcome::Outcome;
use crate::verdict::Verdict;

pub fn fold(job: &Job, plan: &mut Plan<Status, Decision>, sent: &[Sent], memory: &mut Memory, now: Time) {
    let Plan { status, decision, .. } = plan;
    let created = sent.iter().filter(|one| one.did(Action::Create)).count();
    status.active = status.active.saturating_add(counter(created));
    memory.doubts_status &= created == 0;

    let deleted = pods_that(sent, Action::Delete);
    if !deleted.is_empty() {
        let were_ready = decision
            .pods
            .members
            .iter()
            .filter(|pod| pod.ready && deleted.contains(&pod.meta.uid))
            .count();
        status.active -= counter(deleted.len());
        status.ready = status.ready.map(|before| before - counter(were_ready));
        status.terminating = status
            .terminating
            .map(|before| before.saturating_add(counter(deleted.len())));
    }

    let recorded: HashSet<_> = decision.recorded.untrack.iter().map(|pod| &pod.meta.uid).collect();
    let mut released = HashSet::new();
    for one in sent.iter().filter(|one| one.write.action() == Action::RemoveFinalizer) {
        memory.untracking.extend(one.write.object().map(|pod| pod.uid.clone()));
        let Some(pod) = one.write.object().filter(|pod| recorded.contains(&pod.uid)) else {
            continue;
        };
        match &one.error {
            None => {
                memory.refusals.remove(&pod.uid);
                released.insert(&pod.uid);
            }
            Some(error) if matches!(error.class(), ErrorClass::Outage | ErrorClass::Stopping) => {}
            Some(error) => memory.finalizer_refused(pod, error, now),
        }
    }
    if !released.is_empty() {
        count_released(status, |uid| released.contains(uid));
        finish_if_counted(job, decision, released.len(), memory, status, now);
    }
    let has_more_to_record = decision.recorded.capped && !released.is_empty();
    plan.failure = memory.finalizer_failure().or(decision.damping.clone().map(Into::into));
    if has_more_to_record {
        plan.wake_no_later_than(now);
    }
}

fn pods_that(sent: &[Sent], action: Action) -> HashSet<&Str> {
    let pods = sent
        .iter()
        .filter(|one| one.did(action))
        .filter_map(|one| one.write.object());
    pods.map(|pod| &pod.uid).collect()
}

/// Finishes a Job that has a verdict, once the last of its pods have been `released`.
pub fn finish_if_counted(
    job: &Job,
    decision: &Decision,
    released: usize,
    memory: &Memory,
    status: &mut Status,
    now: Time,
) {
    let all_are_counted = released == decision.recorded.untrack.len() && !decision.leaves_tracked;
    if let Some(verdict) = &decision.verdict
        && all_are_counted
    {
        finish(job, verdict, memory.status_limits, status, now);
    }
}

/// Adds `Complete` or `Failed` unless a pod still runs or is uncounted: quota managers free a Job's resources on it.
pub fn finish(job: &Job, verdict: &Verdict, limits: StatusLimits, status: &mut Status, now: Time) {
    let counted = status
        .uncounted_terminated_pods
        .as_ref()
        .is_none_or(|lists| *lists == Uncounted::default());
    if !counted || status.active > 0 || status.terminating > Some(0) {
        return;
    }
    let never_ran = job.spec.suspend && job.spec.completions == Some(0);
    if !never_ran || limits.fixed_start_time {
        status.start_time.get_or_insert(now.whole_seconds());
    }
    Failure::remove_from(&mut status.conditions);
    verdict.write(verdict.outcome.terminal(), status, now);
    if verdict.outcome == Outcome::Success {
        // Our clock may be behind the previous leader's.
        status.completion_time = status.start_time.max(Some(now.whole_seconds()));
    }
}

pub fn announce(job: &Job, before: &Status, after: &Status) -> Vec<Event> {
    let mut events = Vec::new();
    match (before.is_suspended(), after.is_suspended()) {
        (false, true) => events.push(Event::normal("Suspended", "Job suspended")),
        (true, false) => events.push(Event::normal("Resumed", "Job resumed")),
        _ => {}
    }
    match after.final_condition() {
        Some(last) if last.kind == Outcome::Failure.terminal() => {
            events.push(Event::warning(&last.reason, &last.message));
        }
        Some(_) => {
            if job
                .spec
                .completions
                .is_some_and(|completions| after.succeeded > completions)
            {
                let message = "Too many succeeded pods running after completion count reached";
                events.push(Event::warning("TooManySucceededPods", message));
            }
            events.push(Event::normal("Completed", "Job completed"));
        }
        None => {}
    }
    events.into_iter().map(Event::logged).collect()
}

/// That is more pods started, readiness, and listed pods moving into the counters.
pub fn is_mere_progress(job: &Job, old: &Status, new: &Status) -> bool {
    let has_same_indexes = old.completed_indexes == new.completed_indexes && old.failed_indexes == new.failed_indexes;
    let has_lost_no_pod = new.active >= old.active && new.terminating.unwrap_or(0) == old.terminating.unwrap_or(0);
    let starts_no_deadline =
        new.start_time == old.start_time || new.start_time.is_some() && job.spec.active_deadline_seconds.is_none();
    old.conditions == new.conditions
        && has_same_indexes
        && has_lost_no_pod
        && starts_no_deadline
        && listed(new).is_subset(&listed(old))
}

fn listed(status: &Status) -> HashSet<&Str> {
    let lists = status.uncounted_terminated_pods.iter();
    lists
        .flat_map(|lists| lists.succeeded.iter().chain(&lists.failed))
        .collect()
}
