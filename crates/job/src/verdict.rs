//! Whether the Job's outcome is certain, and why.

use std::sync::Arc;

use oarsman_core::object::{ConditionStatus, Time, length};
use oarsman_core::pods::{Phase, Pod};

use crate::accounting::Tally;
use crate::job::{Job, Status};
use crate::memory::Memory;
use crate::outcome::Outcome;

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub outcome: Outcome,
    pub reason: String,
    pub message: String,
    /// Whether the deadline has passed since the pods decided it.
    pub outranks_deadline: bool,
}

impl Verdict {
    /// The first that applies wins, so failure comes before success.
    pub fn reach(
        job: &Job,
        pods: &[Arc<Pod>],
        tally: &Tally,
        memory: &Memory,
        deadline: Option<Time>,
        now: Time,
    ) -> Option<Self> {
        let passed = deadline.filter(|deadline| *deadline <= now);
        Self::stored(&job.status)
            .or_else(|| decided_before(passed?, job, pods, memory))
            .or_else(|| by_failures(job, tally, memory))
            .or_else(|| match passed {
                Some(_) => Some(failure(
                    "DeadlineExceeded",
                    "Job was active longer than specified deadline",
                )),
                None => by_completions(job, tally),
            })
    }

    pub fn stored(status: &Status) -> Option<Self> {
        [Outcome::Success, Outcome::Failure].into_iter().find_map(|outcome| {
            let condition = status.conditions.get_true(outcome.interim())?;
            Some(Self {
                outcome,
                reason: condition.reason.clone(),
                message: condition.message.clone(),
                outranks_deadline: false,
            })
        })
    }

    pub fn write(&self, kind: &str, status: &mut Status, now: Time) {
        status.set_condition(kind, ConditionStatus::True, &self.reason, &self.message, now);
    }
}

fn failure(reason: &str, message: impl Into<String>) -> Verdict {
    Verdict {
        outcome: Outcome::Failure,
        reason: reason.into(),
        message: message.into(),
        outranks_deadline: false,
    }
}

fn by_failure_policy(job: &Job, tally: &Tally, memory: &Memory) -> Option<Verdict> {
    let policy = job.spec.pod_failure_policy.as_ref()?;
    let mut failed = tally
        .tracked
        .iter()
        .filter(|entry| entry.end == Some(Outcome::Failure))
        .map(|entry| entry.pod);
    let message = failed.find_map(|pod| policy.fails_job(pod));
    Some(failure(
        "PodFailurePolicy",
        message.or_else(|| memory.untracked_fail_job.clone())?,
    ))
}

fn by_backoff_limit(job: &Job, tally: &Tally) -> Option<Verdict> {
    let limit = length(job.spec.backoff_limit);
    let running = tally
        .active
        .iter()
        .chain(&tally.terminating)
        .filter(|pod| pod.phase != Phase::Unknown);
    let restarts: usize = running.map(|pod| length(pod.total_restarts)).sum();
    let exceeded = tally.failed > limit || restarts >= limit.max(1) && job.spec.restarts_on_failure();
    exceeded.then(|| failure("BackoffLimitExceeded", "Job has reached the specified backoff limit"))
}

/// What the pods had decided by then stands, however late that is seen.
fn decided_before(deadline: Time, job: &Job, pods: &[Arc<Pod>], memory: &Memory) -> Option<Verdict> {
    let as_it_was = |pod: &Arc<Pod>| {
        if pod.is_active() || pod.finished < deadline {
            return pod.clone();
        }
        let mut running = Pod::clone(pod);
        running.phase = Phase::Running;
        running.meta.deleted = None;
        Arc::new(running)
    };
    let pods: Vec<_> = pods.iter().map(as_it_was).collect();
    let tally = Tally::new(job, &pods);
    by_failures(job, &tally, memory).or_else(|| {
        Some(Verdict {
            outranks_deadline: true,
            ..by_completions(job, &tally)?
        })
    })
}

fn by_failures(job: &Job, tally: &Tally, memory: &Memory) -> Option<Verdict> {
    by_failure_policy(job, tally, memory).or_else(|| by_backoff_limit(job, tally))
}

fn by_completions(job: &Job, tally: &Tally) -> Option<Verdict> {
    by_failed_indexes(job, tally).or_else(|| by_success(job, tally))
}

fn by_failed_indexes(job: &Job, tally: &Tally) -> Option<Verdict> {
    let failed = tally.failed_indexes.len();
    if job.spec.max_failed_indexes.is_some_and(|most| failed > most as usize) {
        return Some(failure(
            "MaxFailedIndexesExceeded",
            "Job has exceeded the specified maximal number of failed indexes",
        ));
    }
    let all_ended = failed + tally.completed_indexes.len() >= job.spec.index_limit() as usize;
    (failed > 0 && all_ended).then(|| failure("FailedIndexes", "Job has failed indexes"))
}

fn by_success(job: &Job, tally: &Tally) -> Option<Verdict> {
    let success = |reason: &str, message| Verdict {
        outcome: Outcome::Success,
        reason: reason.into(),
        message,
        outranks_deadline: false,
    };
    let policy = job.spec.success_policy.as_ref();
    if let Some(rule) = policy.and_then(|policy| policy.met_by(&tally.completed_indexes, job.spec.index_limit())) {
        return Some(success("SuccessPolicy", format!("Matched rules at index {rule}")));
    }
    let reached = match job.spec.completions {
        Some(completions) => tally.succeeded >= length(completions),
        None => tally.succeeded > 0 && tally.active.is_empty(),
    };
    reached.then(|| success("CompletionsReached", "Reached expected number of succeeded pods".into()))
}
