//! What one sync of a Job should do. `writes` then puts that in order.
//!
//! A Job with a verdict stops its pods, and one without scales them. Either way, pods that have ended are recorded.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use oarsman_core::controller::{Candidates, Event, Membership, Ownership};
use oarsman_core::object::{ConditionStatus, Time, format_duration, seconds};
use oarsman_core::pods::{Damping, Deletions, Overdue, Pod};

use crate::accounting::{Recorded, Tally};
use crate::hold::Hold;
use crate::index_names::IndexFloors;
use crate::job::{Job, Mode, Options, Replacement, SUSPENDED, Status};
use crate::memory::{FailureStreak, Memory};
use crate::older_server::StatusLimits;
use crate::outcome::Outcome;
use crate::scaling::{Scaling, scale, wanted};
use crate::terminating::give_up_on;
use crate::tracking::JobPod;
use crate::verdict::Verdict;

pub struct Snapshot {
    pub pods: Candidates<Pod>,
    /// Only `explain` has any.
    pub recorded_crashes: Vec<String>,
}

pub struct Decision {
    pub pods: Ownership<Pod>,
    pub warnings: Vec<Event>,
    /// False for a completion mode that is newer than this code. The rest of the plan is then not applied.
    pub is_understood: bool,
    pub scaling: Scaling,
    /// Deleted with the finalizer on, so that they count as failed.
    pub timed_out: Vec<Arc<Pod>>,
    pub pending_timeout: Option<Duration>,
    /// To be stored before any pod is stopped or loses its finalizer.
    pub status: Status,
    pub verdict: Option<Verdict>,
    /// The pods that a verdict ends.
    pub stop: Vec<Arc<Pod>>,
    pub recorded: Recorded,
    /// Whether pods keep the finalizer beyond `recorded.untrack`.
    pub leaves_tracked: bool,
    pub index_floors: IndexFloors,
    pub replacing: Replacing,
    /// The failures that the back-off knows of.
    pub streak: Option<FailureStreak>,
    /// Those that upstream's back-off would know of.
    pub upstreams_streak: Option<FailureStreak>,
    /// Whether `oarsman/terminating-timeout` has made a pod count as failed.
    pub has_given_up_on_pods: bool,
    /// Why creation is slowed. Unlike the hold, it lasts while a probe runs.
    pub damping: Option<Damping>,
    pub hold: Option<Hold>,
    pub wake_at: Option<Time>,
}

/// What new pods take the place of, for the metrics.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replacing {
    Nothing,
    Terminating,
    Failed,
}

pub fn membership(job: &Job, pod: &Pod) -> Membership {
    if job.spec.selector.matches(&pod.meta.labels) {
        Membership::Member
    } else {
        Membership::Stranger
    }
}

pub fn decide(job: &Job, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> Decision {
    let mut pods = Ownership::plan(&job.meta, &snapshot.pods, |pod| membership(job, pod));
    let mut warnings = Vec::from_iter(unsupported(job));
    let options = Options::of(job, &mut warnings);
    let mut timers = Vec::new();
    let mut given_up = Vec::new();
    if let Some(limit) = options.terminating_timeout {
        given_up = give_up_on(&mut pods.members, limit, now, &mut timers);
        warnings.extend(timeout_warnings(&given_up, limit));
    }
    warnings.extend(untracked_warning(&pods.created));
    memory.learn(job, &pods, now);
    let tally = Tally::new(job, &pods.members);
    let mut status = running_state(job, memory, now);
    let deadline = deadline(job, &status);
    let verdict = Verdict::reach(job, &pods.members, &tally, memory, deadline, now);

    let mut timed_out = Vec::new();
    let mut stop = Vec::new();
    let scaling = if let Some(verdict) = &verdict {
        status = status_with_verdict(job, status.start_time, verdict, memory.status_limits, now);
        stop.clone_from(&tally.active);
        Scaling {
            hold: wait_for_stop(&tally, verdict.outcome),
            ..Scaling::default()
        }
    } else {
        let scaling = scale(job, &tally, memory, &options, now);
        timers.extend(deadline);
        if let Some(limit) = options.pending_timeout
            && scaling.remove.is_empty()
            && job.meta.deleted.is_none()
        {
            timed_out = pending_too_long(&tally.active, limit, memory, now, &mut timers);
        }
        scaling
    };

    let mut recorded = tally.record(job, verdict.as_ref().map(|verdict| verdict.outcome), &mut status);
    let refused = put_off_refused(&mut recorded.untrack, memory, now);
    timers.extend(scaling.hold.iter().chain(&refused).filter_map(Hold::until));
    if verdict.is_some() || job.spec.replacement() == Replacement::Failed {
        let overdue = Overdue::among(&tally.terminating, now);
        timers.extend(overdue.next);
        warnings.extend(overdue.warnings);
    }
    let duplicates = duplicates(job, &tally.active, &scaling.remove);
    let deletions = Deletions {
        surplus: &scaling.remove,
        unfit: &duplicates,
        flaw: "has the completion index of another pod",
    };
    timers.extend(memory.damper.conclude(&job.spec, deletions, now));
    let is_running = verdict.is_none() && !job.spec.suspend && job.meta.deleted.is_none();
    let mut damping = None;
    if is_running {
        damping = memory.damper.damping(&tally.active, wanted(&job.spec, &tally));
    }
    let lost = pods
        .members
        .iter()
        .chain(&pods.news)
        .filter(|pod| !pod.is_active())
        .chain(&scaling.remove);
    Decision {
        index_floors: IndexFloors::stored(job).raised(job, &tally, lost),
        damping,
        has_given_up_on_pods: !given_up.is_empty(),
        upstreams_streak: memory.upstreams_streak,
        warnings,
        is_understood: job.spec.completion_mode != Mode::Unknown,
        hold: scaling.hold.clone().or(refused),
        leaves_tracked: recorded.untrack.len() < tally.tracked.len(),
        replacing: replacing(&tally),
        streak: memory.streak,
        pending_timeout: options.pending_timeout,
        wake_at: timers.into_iter().min(),
        pods,
        scaling,
        timed_out,
        status,
        verdict,
        stop,
        recorded,
    }
}

fn unsupported(job: &Job) -> Option<Event> {
    if job.spec.completion_mode == Mode::Unknown {
        return Some(Event::warning_once(
            "UnknownCompletionMode",
            "Skipped Job sync because completion mode is unknown",
        ));
    }
    let message = "oarsman does not support gang scheduling; the pods are scheduled one by one";
    job.spec
        .asks_for_gang_scheduling()
        .then(|| Event::warning_once("GangSchedulingUnsupported", message))
}

/// Those of the pods to `remove` whose index another active pod has too.
fn duplicates(job: &Job, active: &[Arc<Pod>], remove: &[Arc<Pod>]) -> Vec<Arc<Pod>> {
    if remove.is_empty() || job.spec.completion_mode != Mode::Indexed {
        return Vec::new();
    }
    let mut pods_by_index = HashMap::<_, usize>::new();
    for pod in active {
        *pods_by_index.entry(pod.index()).or_default() += 1;
    }
    let is_shared = |pod: &&Arc<Pod>| pods_by_index.get(&pod.index()) > Some(&1);
    remove.iter().filter(is_shared).cloned().collect()
}

/// A pod that runs for long is no storm, but without the finalizer its work would be repeated in silence.
fn untracked_warning(created: &[Arc<Pod>]) -> Option<Event> {
    let message = "New pods lack the tracking finalizer, so their end is not counted; a mutating webhook may remove it";
    created
        .iter()
        .any(|pod| !pod.is_tracked())
        .then(|| Event::warning_once("PodsNotCounted", message))
}

/// Once a pod has been counted it needs no more warning, even from the next leader.
fn timeout_warnings(given_up: &[Arc<Pod>], limit: Duration) -> impl Iterator<Item = Event> {
    given_up.iter().filter(|pod| pod.is_tracked()).map(move |pod| {
        let limit = format_duration(limit);
        let message = format!(
            "Pod {} is still terminating {limit} after its deletion time, and is taken to have failed",
            pod.name()
        );
        Event::warning_once("TerminatingTimeout", message)
    })
}

/// A verdict freezes the `Suspended` condition, and with it the start time.
fn status_with_verdict(job: &Job, started: Option<Time>, verdict: &Verdict, limits: StatusLimits, now: Time) -> Status {
    let mut status = Status {
        start_time: job.status.start_time.or(started),
        ..job.status.clone()
    };
    if verdict.outcome == Outcome::Failure || !limits.no_interim_success {
        verdict.write(verdict.outcome.interim(), &mut status, now);
    }
    status
}

fn wait_for_stop(tally: &Tally, outcome: Outcome) -> Option<Hold> {
    let running = [&tally.active[..], &tally.terminating].concat();
    (!running.is_empty()).then_some(Hold::Stopping(outcome, running))
}

/// The pods that have been Pending for `limit`. For the others, the time at which they will have goes into `timers`.
fn pending_too_long(
    pods: &[Arc<Pod>],
    limit: Duration,
    memory: &Memory,
    now: Time,
    timers: &mut Vec<Time>,
) -> Vec<Arc<Pod>> {
    let mut timed_out = Vec::new();
    for pod in pods {
        match memory
            .pending
            .get(&pod.meta.uid)
            .and_then(|clock| clock.times_out_at(pod, limit))
        {
            Some(time) if time <= now => timed_out.push(pod.clone()),
            Some(time) => timers.push(time),
            None => {}
        }
    }
    timed_out
}

fn replacing(tally: &Tally) -> Replacing {
    if tally.failed > 0 {
        return Replacing::Failed;
    }
    if tally.terminating.is_empty() {
        Replacing::Nothing
    } else {
        Replacing::Terminating
    }
}

/// The stored status with `Suspended` and `startTime` following the spec. Suspending clears the start time, so a
/// resumed Job gets a fresh deadline from upstream too.
fn running_state(job: &Job, memory: &Memory, now: Time) -> Status {
    let mut status = job.status.clone();
    let deleted = job.meta.deleted.is_some();
    if job.spec.suspend && !deleted {
        status.set_condition(SUSPENDED, ConditionStatus::True, "JobSuspended", "Job suspended", now);
        status.start_time = None;
    } else if status.is_suspended() && !deleted {
        status.set_condition(SUSPENDED, ConditionStatus::False, "JobResumed", "Job resumed", now);
        if status.start_time.is_none() || !memory.status_limits.fixed_start_time {
            status.start_time = Some(now.whole_seconds());
        }
    } else if !job.spec.suspend {
        status.start_time = status.start_time.or(memory.started).or(Some(now.whole_seconds()));
    }
    status
}

/// It runs from the start or, where the server keeps the first start time, from the last resumption.
fn deadline(job: &Job, status: &Status) -> Option<Time> {
    if job.spec.suspend {
        return None;
    }
    let resumption = status
        .conditions
        .get(SUSPENDED)
        .filter(|condition| condition.status == ConditionStatus::False);
    let resumed = resumption.and_then(|condition| condition.last_transition_time);
    let start = status.start_time?.max(resumed.unwrap_or_default());
    Some(start + seconds(job.spec.active_deadline_seconds?))
}

/// Takes out the pods whose retry is not due, so that other pods' events cannot speed it up.
fn put_off_refused(untrack: &mut Vec<Arc<Pod>>, memory: &Memory, now: Time) -> Option<Hold> {
    let retry = |pod: &Pod| {
        memory
            .refusals
            .get(&pod.meta.uid)
            .map(|refusal| refusal.retry_at)
            .filter(|retry| now < *retry)
    };
    let waiting = untrack
        .extract_if(.., |pod| retry(pod).is_some())
        .filter_map(|pod| Some((retry(&pod)?, pod)));
    waiting
        .min_by_key(|(until, _)| *until)
        .map(|(until, pod)| Hold::FinalizerRefused { pod, until })
}

#[cfg(test)]
mod tests;
