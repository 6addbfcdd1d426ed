//! What one sync of a Job should do. No I/O, no clock.

use std::sync::Arc;

use oarsman_core::internal::{ConditionStatus, Pod, Time, seconds};

use crate::accounting::{Recorded, Tally};
use crate::hold::Hold;
use crate::job::{Job, Options, SUSPENDED, Status};
use crate::memory::Memory;
use crate::older_server::StatusLimits;
use crate::pending::times_out_at;
use crate::scaling::{Scaling, scale};
use crate::verdict::{Outcome, Verdict};

pub struct Plan {
    pub scaling: Scaling,
    /// Deleted with the finalizer on, so that they count as failed.
    pub timed_out: Vec<Arc<Pod>>,
    /// To be stored before any pod is stopped or loses its finalizer.
    pub status: Status,
    pub verdict: Option<Verdict>,
    /// The pods that a verdict ends.
    pub stop: Vec<Arc<Pod>>,
    pub recorded: Recorded,
    /// Whether pods keep the finalizer beyond `recorded.untrack`.
    pub leaves_tracked: bool,
    /// Whether any pod has failed or is being deleted.
    pub is_replacing: Replacing,
    pub hold: Option<Hold>,
    pub wake_at: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replacing {
    Nothing,
    Terminating,
    Failed,
}

pub fn plan(job: &Job, pods: &[Arc<Pod>], memory: &Memory, options: &Options, now: Time) -> Plan {
    let tally = Tally::new(job, pods);
    let mut status = running_state(job, memory, now);
    let deadline = deadline(job, &status);
    let verdict = Verdict::reach(job, &tally, memory, deadline, now);

    let (mut scaling, mut timed_out, mut stop, mut timers) = (Scaling::default(), Vec::new(), Vec::new(), Vec::new());
    match &verdict {
        None => {
            scaling = scale(job, &tally, memory, options, now);
            timers.extend(deadline);
            let limit = options.pending_timeout.filter(|_| scaling.remove.is_empty() && job.meta.deleted.is_none());
            for (pod, at) in tally.active.iter().filter_map(|pod| Some((pod, times_out_at(pod, limit?, memory)?))) {
                if at <= now { timed_out.push(pod.clone()) } else { timers.push(at) }
            }
        }
        Some(verdict) => {
            // A verdict freezes the Suspended condition, and with it the start time.
            status = Status { start_time: job.status.start_time.or(status.start_time), ..job.status.clone() };
            if verdict.outcome == Outcome::Failure || !memory.status_limits.no_interim_success {
                verdict.write(verdict.outcome.interim(), &mut status, now);
            }
            stop.clone_from(&tally.active);
            let running = [&tally.active[..], &tally.terminating].concat();
            scaling.hold = (!running.is_empty()).then_some(Hold::Stopping(verdict.outcome, running));
        }
    }

    let mut recorded = tally.record(job, verdict.as_ref().map(|verdict| verdict.outcome), &mut status);
    let refused = put_off_refused(&mut recorded.untrack, memory, now);
    timers.extend([&scaling.hold, &refused].into_iter().filter_map(|hold| hold.as_ref()?.until()));
    let is_replacing = match (tally.failed, tally.terminating.len()) {
        (0, 0) => Replacing::Nothing,
        (0, _) => Replacing::Terminating,
        _ => Replacing::Failed,
    };
    let (hold, leaves_tracked) = (scaling.hold.clone().or(refused), recorded.untrack.len() < tally.tracked.len());
    Plan {
        scaling,
        timed_out,
        status,
        verdict,
        stop,
        recorded,
        leaves_tracked,
        is_replacing,
        hold,
        wake_at: timers.into_iter().min(),
    }
}

/// The stored status with `Suspended` and `startTime` following the spec. Suspending clears the start time, so a
/// resumed Job gets a fresh deadline from upstream too.
fn running_state(job: &Job, memory: &Memory, now: Time) -> Status {
    let (mut status, deleted) = (job.status.clone(), job.meta.deleted.is_some());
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
    let resumption = status.conditions.get(SUSPENDED).filter(|condition| condition.status == ConditionStatus::False);
    let resumed = resumption.and_then(|condition| condition.last_transition_time);
    let start = status.start_time?.max(resumed.unwrap_or_default());
    Some(start + seconds(job.spec.active_deadline_seconds?))
}

/// Takes out the pods whose retry is not due, so that other pods' events cannot speed it up.
fn put_off_refused(untrack: &mut Vec<Arc<Pod>>, memory: &Memory, now: Time) -> Option<Hold> {
    let retry = |pod: &Pod| memory.refusals.get(&pod.meta.uid).map(|refusal| refusal.1).filter(|retry| now < *retry);
    let waiting = untrack.extract_if(.., |pod| retry(pod).is_some()).filter_map(|pod| Some((retry(&pod)?, pod)));
    waiting.min_by_key(|(until, _)| *until).map(|(until, pod)| Hold::FinalizerRefused { pod, until })
}

/// Adds `Complete` or `Failed` unless a pod still runs or is uncounted: quota managers free a Job's resources on it.
pub fn finish(job: &Job, verdict: &Verdict, limits: StatusLimits, status: &mut Status, now: Time) {
    let counted = status.uncounted_terminated_pods.as_ref().is_none_or(|lists| *lists == Default::default());
    if !counted || status.active > 0 || status.terminating > Some(0) {
        return;
    }
    let never_ran = job.spec.suspend && job.spec.completions == Some(0);
    if !never_ran || limits.fixed_start_time {
        status.start_time.get_or_insert(now.whole_seconds());
    }
    verdict.write(verdict.outcome.terminal(), status, now);
    if verdict.outcome == Outcome::Success {
        // Our clock may be behind the previous leader's.
        status.completion_time = status.start_time.max(Some(now.whole_seconds()));
    }
}

#[cfg(test)]
mod tests;
