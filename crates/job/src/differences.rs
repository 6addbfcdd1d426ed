//! Where a plan departs from upstream's on purpose, and which of its status upstream would write too.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::ResourceType;
use oarsman_core::controller::{Action, Difference, Forecast, Upstream, WriteKey};
use oarsman_core::object::{Time, counter, doubled};
use oarsman_core::pods::{Phase, Pod, PodTrouble};

use crate::decision::Decision;
use crate::hold::Hold;
use crate::job::{BACKOFF_BASE, BACKOFF_MAX, Job, Status};
use crate::older_server::StatusLimits;
use crate::outcome::Outcome;
use crate::status::finish;
use crate::tracking::JobPod;

const POD: &ResourceType = &ResourceType::POD;

const BACK_OFF_ANNOTATIONS: Difference = Difference::new(
    "back-off-annotations",
    "retries are spaced as oarsman/backoff-base and oarsman/backoff-max ask",
);
const REBUILT_BACK_OFF: Difference = Difference::new(
    "rebuilt-back-off",
    "the back-off is worked out from the pods that remain, where upstream forgets it at a restart",
);
pub const PENDING_TIMEOUT: Difference = Difference::new(
    "pending-timeout",
    "a pod that stays Pending is replaced, as oarsman/pending-timeout asks",
);
const TRUE_ACTIVE_COUNT: Difference = Difference::new(
    "true-active-count",
    "status.active stays true during a back-off, where upstream reports 0",
);
const FRESH_DEADLINE: Difference = Difference::new(
    "fresh-deadline",
    "a Job that is resumed gets a fresh deadline, and does not fail at once",
);
const DECIDED_IN_TIME: Difference = Difference::new(
    "decided-in-time",
    "pods that ended before the deadline decide the Job, however late that is seen",
);
const FINALIZER_RETRIES: Difference = Difference::new(
    "finalizer-retries",
    "a pod's finalizer is removed as soon as the server allows, and an event names the pod until then",
);
const REMOVED_PODS_IGNORED: Difference = Difference::new(
    "removed-pods-ignored",
    "a pod that was removed by suspension or a scale-down cannot fail the Job",
);
const FIRST_LISTING_STANDS: Difference = Difference::new(
    "first-listing-stands",
    "a pod that changes its phase while it is being counted is counted once, and does not wedge the Job",
);
const DISRUPTIONS_FREE: Difference = Difference::new(
    "disruptions-free",
    "a disrupted pod that the failure policy ignores is replaced with no back-off",
);
const TERMINATING_TIMEOUT: Difference = Difference::new(
    "terminating-timeout",
    "a pod that stays Terminating is counted as failed and replaced, as oarsman/terminating-timeout asks",
);

/// Upstream's back-off, stated apart from the plan's so that a mistake in that one shows.
const UPSTREAMS_FIRST_DELAY: Duration = Duration::from_secs(10);
const UPSTREAMS_LONGEST_DELAY: Duration = Duration::from_secs(600);
/// A create this close to the end of that is on schedule.
const ON_SCHEDULE: Duration = Duration::from_secs(5);

pub fn compare(job: &Job, decision: &Decision, forecast: &mut Forecast, now: Time) {
    if !decision.is_understood {
        return;
    }
    if has_back_off_annotations(job) && matches!(decision.hold, Some(Hold::BackOff { .. } | Hold::IndexBackOff { .. }))
    {
        forecast.forgo(Action::Create, &BACK_OFF_ANNOTATIONS);
    }
    if let Some(until) = upstreams_back_off(job, decision, now) {
        allow_for_a_forgotten_back_off(forecast, until, now);
    }
    accept_equal_pods(forecast, decision);
    if upstreams_status_is_refused(job, decision, now) {
        forecast.add_status(
            "active",
            job.status.active,
            decision.status.active,
            Upstream::MayNot(&TRUE_ACTIVE_COUNT),
        );
    } else {
        add_counters(forecast, job, decision);
    }
    add_milestones(forecast, job, decision, now);
    if has_listed_pod_that_changed(job, decision) {
        forecast.depart(&FIRST_LISTING_STANDS);
    }
    if decision
        .verdict
        .as_ref()
        .is_some_and(|verdict| verdict.outranks_deadline)
    {
        forecast.depart(&DECIDED_IN_TIME);
    }
    if decision.has_given_up_on_pods {
        forecast.depart(&TERMINATING_TIMEOUT);
    }
    if decision.damping.is_some() {
        forecast.forgo(Action::Create, &PodTrouble::DIFFERENCE);
    }
}

/// Whether upstream would take the finalizer off the pods that have been counted.
pub fn of_counting(job: &Job, decision: &Decision, now: Time) -> Upstream {
    if upstreams_status_is_refused(job, decision, now) {
        return Upstream::MayNot(&TRUE_ACTIVE_COUNT);
    }
    // It records no event when it is refused that.
    Upstream::MayNot(&FINALIZER_RETRIES)
}

/// In a back-off upstream reports no active pod, and beside ready ones the server refuses that whole status.
fn upstreams_status_is_refused(job: &Job, decision: &Decision, now: Time) -> bool {
    let is_backing_off =
        upstreams_back_off(job, decision, now).is_some() || matches!(decision.hold, Some(Hold::IndexBackOff { .. }));
    is_backing_off && decision.status.active > 0 && decision.verdict.is_none()
}

/// The conditions that decide a Job's fate, with their reasons.
pub fn milestones(status: &Status) -> Vec<String> {
    let kinds = [Outcome::Success, Outcome::Failure]
        .into_iter()
        .flat_map(|outcome| [outcome.interim(), outcome.terminal()]);
    kinds
        .filter_map(|kind| status.conditions.get_true(kind))
        .map(|condition| format!("{} ({})", condition.kind, condition.reason))
        .collect()
}

pub fn describe_new(pod: &Pod) -> String {
    pod.index().map(for_index).unwrap_or_default()
}

pub fn for_index(index: u32) -> String {
    format!("for index {index}")
}

/// When upstream's back-off of the whole Job ends, if it remembers the same failures and is still in it.
fn upstreams_back_off(job: &Job, decision: &Decision, now: Time) -> Option<Time> {
    if job.spec.backoff_limit_per_index.is_some() {
        return None;
    }
    let streak = decision.upstreams_streak?;
    let until = streak.last_ended
        + doubled(
            UPSTREAMS_FIRST_DELAY,
            streak.failures.saturating_sub(1),
            UPSTREAMS_LONGEST_DELAY,
        );
    (now < until).then_some(until)
}

fn has_back_off_annotations(job: &Job) -> bool {
    [BACKOFF_BASE, BACKOFF_MAX].iter().any(|name| job.has_option(name))
}

/// Whether upstream would create the pods now.
pub fn of_creates(job: &Job, decision: &Decision, now: Time) -> Upstream {
    let upstream_waits_until = upstreams_back_off(job, decision, now);
    let is_annotated = has_back_off_annotations(job);
    let has_missed_failures = job.spec.backoff_limit_per_index.is_none()
        && job.status.succeeded == 0
        && job.status.failed > counter(decision.upstreams_streak.map_or(0, |streak| streak.failures as usize));
    if is_annotated && (upstream_waits_until.is_some() || has_failures(job, decision)) {
        Upstream::MayNot(&BACK_OFF_ANNOTATIONS)
    } else if has_excused_a_pod(job, decision, upstream_waits_until) {
        Upstream::MayNot(&DISRUPTIONS_FREE)
    } else if has_missed_failures {
        Upstream::MayNot(&REBUILT_BACK_OFF)
    } else {
        Upstream::Tries
    }
}

/// Whether upstream may be in a back-off for a pod that earns none from us.
fn has_excused_a_pod(job: &Job, decision: &Decision, upstream_waits_until: Option<Time>) -> bool {
    let awaits_retry = |pod: &Arc<Pod>| pod.is_tracked() && job.spec.counts_as_failed(pod) && job.spec.excuses(pod);
    let has_longer_streak =
        decision.upstreams_streak.map(|streak| streak.failures) > decision.streak.map(|streak| streak.failures);
    upstream_waits_until.is_some() && has_longer_streak || decision.pods.members.iter().any(awaits_retry)
}

/// Only a restart makes upstream create a pod well before its own back-off has ended.
fn allow_for_a_forgotten_back_off(forecast: &mut Forecast, until: Time, now: Time) {
    let nearly_due = until - ON_SCHEDULE;
    let mut next_change = until;
    if now < nearly_due {
        forecast.forgo(Action::Create, &REBUILT_BACK_OFF);
        next_change = nearly_due;
    }
    forecast.wake_at = forecast.wake_at.into_iter().chain([next_change]).min();
}

fn has_listed_pod_that_changed(job: &Job, decision: &Decision) -> bool {
    let Some(listed) = &job.status.uncounted_terminated_pods else {
        return false;
    };
    decision.pods.members.iter().any(|pod| match pod.phase {
        Phase::Failed => listed.succeeded.contains(&pod.meta.uid),
        Phase::Succeeded => listed.failed.contains(&pod.meta.uid),
        _ => false,
    })
}

/// Among pods that have got equally far, upstream's choice of the surplus is a matter of chance.
fn accept_equal_pods(forecast: &mut Forecast, decision: &Decision) {
    let surplus = &decision.scaling.remove;
    let progress = |pod: &Pod| (pod.node.is_some(), pod.phase, pod.ready);
    if let Some(furthest) = surplus.iter().map(|pod| progress(pod)).max() {
        let members = decision.pods.members.iter();
        for pod in members.filter(|pod| pod.is_active() && progress(pod) == furthest) {
            forecast
                .accepted
                .push(WriteKey::to_child(Action::RemoveFinalizer, POD, pod.name()));
            forecast
                .accepted
                .push(WriteKey::to_child(Action::Delete, POD, pod.name()));
        }
    }
}

fn add_counters(forecast: &mut Forecast, job: &Job, decision: &Decision) {
    let stored = &job.status;
    let planned = &decision.status;
    let active = if stored.active == 0 && has_failures(job, decision) {
        // Upstream may be in a back-off for failures that we have not seen.
        Upstream::MayNot(&TRUE_ACTIVE_COUNT)
    } else if decision.scaling.remove.is_empty() && decision.stop.is_empty() {
        Upstream::Always
    } else {
        // Upstream takes off the pods that it has tried to delete.
        Upstream::Tries
    };
    forecast.add_status("active", stored.active, planned.active, active);
    forecast.add_status(
        "ready",
        stored.ready.unwrap_or(0),
        planned.ready.unwrap_or(0),
        Upstream::Tries,
    );
    if let Some(terminating) = stored.terminating {
        forecast.add_status(
            "terminating",
            terminating,
            planned.terminating.unwrap_or(0),
            Upstream::Tries,
        );
    }
    let (stored_succeeded, stored_failed) = ended(stored);
    let (succeeded, failed) = ended(planned);
    forecast.add_status("succeeded", stored_succeeded, succeeded, Upstream::Always);
    forecast.add_status("failed", stored_failed, failed, Upstream::Always);
    forecast.add_status(
        "completedIndexes",
        &stored.completed_indexes,
        &planned.completed_indexes,
        Upstream::Tries,
    );
    let failed_indexes = |status: &Status| status.failed_indexes.clone().unwrap_or_default();
    forecast.add_status(
        "failedIndexes",
        failed_indexes(stored),
        failed_indexes(planned),
        Upstream::Tries,
    );
    forecast.add_status(
        "conditions[Suspended]",
        stored.is_suspended(),
        planned.is_suspended(),
        Upstream::Always,
    );
    match (stored.start_time, planned.start_time) {
        (None, Some(_)) => forecast.add_status("startTime", "", "now", Upstream::Always),
        (Some(_), None) if job.spec.active_deadline_seconds.is_some() => {
            forecast.add_status("startTime", Some(()), None, Upstream::MayNot(&FRESH_DEADLINE));
        }
        _ => {}
    }
}

fn add_milestones(forecast: &mut Forecast, job: &Job, decision: &Decision, now: Time) {
    let mut planned = decision.status.clone();
    if let Some(verdict) = &decision.verdict {
        finish(job, verdict, StatusLimits::default(), &mut planned, now);
    }
    forecast.add_milestones(&milestones(&job.status), &milestones(&planned), Upstream::Tries);

    let is_resuming = job.status.is_suspended() && !job.spec.suspend;
    if is_resuming && job.status.start_time.is_some() && job.spec.active_deadline_seconds.is_some() {
        forecast.forgo(Action::Mark, &FRESH_DEADLINE);
    }
    let was_removed = |pod: &Arc<Pod>| pod.phase == Phase::Failed && pod.meta.deleted.is_some() && !pod.is_tracked();
    if let Some(policy) = &job.spec.pod_failure_policy
        && decision
            .pods
            .news
            .iter()
            .any(|pod| was_removed(pod) && policy.fails_job(pod).is_some())
    {
        forecast.forgo(Action::Mark, &REMOVED_PODS_IGNORED);
        forecast.forgo(Action::Delete, &REMOVED_PODS_IGNORED);
    }
}

/// The pods that have succeeded and that have failed, whether counted yet or only listed.
fn ended(status: &Status) -> (i32, i32) {
    let listed = status.uncounted_terminated_pods.clone().unwrap_or_default();
    (
        status.succeeded.saturating_add(counter(listed.succeeded.len())),
        status.failed.saturating_add(counter(listed.failed.len())),
    )
}

fn has_failures(job: &Job, decision: &Decision) -> bool {
    decision.upstreams_streak.is_some() || job.status.failed > 0
}
