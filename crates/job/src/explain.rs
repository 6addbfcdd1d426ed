//! Where a Job stands, in plain words.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use oarsman_core::controller::{Explanation, StuckReason, Trouble};
use oarsman_core::object::{Time, plural};
use oarsman_core::pods::{self, Phase, Pod, explain_failure, first_reason, name_some};

use crate::decision::{Decision, Snapshot};
use crate::hold::Hold;
use crate::job::{BUILT_IN, Job};
use crate::older_server::StatusLimits;
use crate::outcome::Outcome;
use crate::status::finish;

/// Causes of failure that are named before the rest are counted.
const CAUSES_SHOWN: usize = 5;

pub fn explain(job: &Job, snapshot: &Snapshot, decision: &Decision, now: Time) -> Explanation {
    let status = &job.status;
    if let Some(last) = status.final_condition() {
        let mut explanation = Explanation::new(format!("{}: {}", last.kind, last.message));
        if last.kind == Outcome::Failure.terminal() {
            explanation.add_stuck(Trouble::new(StuckReason::Failed, &last.message));
            explanation.failures = failures(job, snapshot, decision);
        }
        explanation.done = !explanation.stuck;
        return explanation;
    }
    let goal = job
        .spec
        .completions
        .map(|completions| format!(" of {completions}"))
        .unwrap_or_default();
    let mut explanation = Explanation::new(format!(
        "{}{goal} succeeded, {} failed, {} active",
        status.succeeded, status.failed, decision.status.active
    ));
    explanation.next = conditions_to_come(job, decision, now);

    explanation.failures = failures(job, snapshot, decision);
    let hold = decision.hold.as_ref().map(Hold::to_string);
    explanation.waiting = hold.or_else(|| running_pods(&decision.pods.members));
    explanation.caveat = caveat(job, decision).map(str::to_owned);
    explain_failure(&status.conditions, &mut explanation);
    if job.spec.manager() != BUILT_IN {
        explanation
            .warnings
            .push(format!("Only a controller for {} acts on this Job", job.spec.manager()));
    }
    explanation
}

/// A Job's pod need not be ready, and may take long to initialise. It only has to start, and not to crash.
pub fn troubles(decision: &Decision) -> Vec<Trouble> {
    if let Some(Hold::Replacing(stopping) | Hold::Stopping(_, stopping)) = &decision.hold {
        return pods::troubles(stopping.iter().filter(|pod| pod.is_terminating()));
    }
    let is_awaited = |pod: &&Arc<Pod>| {
        let is_starting = pod.pending.as_ref().is_some_and(|pending| !pending.initializing);
        pod.is_active() && (is_starting || pod.is_stuck() || pod.last_crash.is_some())
    };
    pods::troubles(decision.pods.members.iter().filter(is_awaited))
}

fn conditions_to_come(job: &Job, decision: &Decision, now: Time) -> Vec<String> {
    let mut next = Vec::new();
    if let Some(verdict) = &decision.verdict {
        let mut status = decision.status.clone();
        finish(job, verdict, StatusLimits::default(), &mut status, now);
        for kind in [verdict.outcome.interim(), verdict.outcome.terminal()] {
            if status.conditions.get_true(kind).is_some() && job.status.conditions.get_true(kind).is_none() {
                next.push(format!("mark the Job {kind}: {}", verdict.message));
            }
        }
    }
    next
}

fn failures(job: &Job, snapshot: &Snapshot, decision: &Decision) -> Vec<String> {
    let crashing = decision
        .pods
        .members
        .iter()
        .filter(|pod| pod.is_active() && pod.last_crash.is_some());
    let mut lines: Vec<_> = pods::troubles(crashing).iter().map(Trouble::to_string).collect();
    if lines.is_empty() {
        lines.clone_from(&snapshot.recorded_crashes);
    }
    lines.extend(failed_pods(decision));
    if lines.is_empty() && job.status.failed > 0 {
        lines.push("the failed pods have been deleted, and their exit codes with them".into());
    }
    lines
}

/// The failed pods that remain, grouped by their cause, the commonest first.
fn failed_pods(decision: &Decision) -> Vec<String> {
    let mut by_cause: BTreeMap<String, Vec<Arc<Pod>>> = BTreeMap::new();
    for pod in decision.pods.news.iter().filter(|pod| pod.phase == Phase::Failed) {
        by_cause.entry(cause_of_failure(pod)).or_default().push(pod.clone());
    }
    let mut groups: Vec<_> = by_cause.into_iter().collect();
    groups.sort_by_key(|(_, pods)| Reverse(pods.len()));
    let shown = groups.iter().take(CAUSES_SHOWN);
    let mut lines: Vec<_> = shown
        .map(|(cause, pods)| format!("{} failed: {cause}", name_some(pods)))
        .collect();
    let others: usize = groups.iter().skip(CAUSES_SHOWN).map(|(_, pods)| pods.len()).sum();
    if others > 0 {
        lines.push(format!("{} failed in other ways", plural(others, "more pod")));
    }
    lines
}

fn cause_of_failure(pod: &Pod) -> String {
    let told = pod.last_crash.as_ref().map(|crash| &crash.container);
    let others = pod.exits.iter().filter(|(name, _)| Some(name) != told);
    let mut causes = Vec::from_iter(
        pod.last_crash
            .as_ref()
            .map(|crash| crash.to_string().replacen(" last ", " ", 1)),
    );
    causes.extend(others.map(|(name, code)| format!("container {name} exited with {code}")));
    causes.extend(pod.explanation.as_deref().map(str::to_owned));
    if causes.is_empty() {
        return "no reason was reported".into();
    }
    causes.join(", ")
}

fn running_pods(pods: &[Arc<Pod>]) -> Option<String> {
    let active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).cloned().collect();
    (!active.is_empty()).then(|| format!("waiting for {} to finish{}", name_some(&active), first_reason(&active)))
}

fn caveat(job: &Job, decision: &Decision) -> Option<&'static str> {
    let is_retrying = job.status.failed > 0 && !decision.scaling.create.is_empty();
    if is_retrying || matches!(decision.hold, Some(Hold::BackOff { .. })) {
        return Some(
            "The back-off is worked out from the pods that remain; a running controller may have seen more failures",
        );
    }
    let is_on_the_clock = |pod: &Arc<Pod>| pod.pending.as_ref().is_some_and(|pending| !pending.gated);
    if decision.pending_timeout.is_some() && decision.pods.members.iter().any(is_on_the_clock) {
        return Some(
            "Only a running controller knows how much of a pod's time in Pending went to scheduling gates or init containers",
        );
    }
    None
}
