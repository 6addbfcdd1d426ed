//! What the controller remembers about one Job between syncs. `decide` feeds it pods, and `fold` the server's refusals.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use oarsman_core::controller::{Failure, Ownership, SyncError};
use oarsman_core::object::{Meta, Str, Time, doubled};
use oarsman_core::pods::{Damper, Phase, Pod};

use crate::job::{Job, Spec};
use crate::older_server::StatusLimits;
use crate::pending::PendingClock;
use crate::tracking::JobPod;

const FIRST_FINALIZER_RETRY: Duration = Duration::from_secs(1);
const LONGEST_FINALIZER_RETRY: Duration = Duration::from_secs(60);
/// A conflict or a 429 says nothing about a pod, until more than this many have come in a row.
const ROUTINE_REFUSALS: u32 = 4;

#[derive(Default)]
pub struct Memory {
    pub streak: Option<FailureStreak>,
    /// The streak as upstream would have it, with the disruptions that the failure policy ignores.
    pub upstreams_streak: Option<FailureStreak>,
    pub damper: Damper,

    /// The message for a pod that matched a `FailJob` rule although it had lost the finalizer.
    pub untracked_fail_job: Option<String>,
    /// A start time whose write was put off.
    pub started: Option<Time>,
    /// By UID, for each Pending pod that is free of scheduling gates.
    pub pending: HashMap<Str, PendingClock>,
    /// By UID, for the pods whose finalizer the server would not remove.
    pub refusals: BTreeMap<Str, FinalizerRefusal>,
    pub status_limits: StatusLimits,
    /// Pods whose finalizer we have asked to remove, until the cache shows them without it.
    pub untracking: HashSet<Str>,
    /// Another process has taken a pod's finalizer, so the status that counts that pod may have yet to show.
    pub doubts_status: bool,
    /// The tracked pods that had ended at the last sync; `None` before the first.
    ended: Option<HashSet<Str>>,
}

/// The failures since the last success.
#[derive(Clone, Copy, Default)]
pub struct FailureStreak {
    pub failures: u32,
    pub last_ended: Time,
}

#[derive(Default)]
pub struct FinalizerRefusal {
    times: u32,
    pub retry_at: Time,
    /// In the server's words, once the refusals are more than routine.
    pub cause: Option<String>,
}

impl Memory {
    pub fn learn(&mut self, job: &Job, pods: &Ownership<Pod>, now: Time) {
        self.note_lost_finalizers(pods);
        // An untracked pod that is being deleted was removed on purpose, or has been judged already.
        let untracked: Vec<&Pod> = pods
            .news
            .iter()
            .map(|pod| &**pod)
            .filter(|pod| pod.is_terminal() && !pod.is_tracked() && pod.meta.deleted.is_none())
            .collect();
        let mut newly_ended = self.newly_ended(&job.spec, &pods.members, &untracked);
        extend_streak(&mut self.upstreams_streak, &newly_ended);
        newly_ended.retain(|pod| !job.spec.excuses(pod));
        extend_streak(&mut self.streak, &newly_ended);
        self.damper.learn(&job.spec, pods, &job.status.conditions, now);

        if let Some(policy) = &job.spec.pod_failure_policy
            && self.untracked_fail_job.is_none()
        {
            let mut failed = untracked.iter().filter(|pod| pod.phase == Phase::Failed);
            self.untracked_fail_job = failed.find_map(|pod| policy.fails_job(pod));
        }
        self.advance_pending_clocks(&pods.members, now);
        self.refusals
            .retain(|uid, _| pods.members.iter().any(|pod| pod.meta.uid == *uid && pod.is_tracked()));
    }

    pub fn finalizer_refused(&mut self, pod: &Meta, error: &SyncError, now: Time) {
        let refusal = self.refusals.entry(pod.uid.clone()).or_default();
        refusal.retry_at = now + doubled(FIRST_FINALIZER_RETRY, refusal.times, LONGEST_FINALIZER_RETRY);
        refusal.times = refusal.times.saturating_add(1);
        if !error.class().is_transient() || refusal.times > ROUTINE_REFUSALS {
            refusal.cause = Some(format!("cannot remove the finalizer of pod {}: {error}", pod.name()));
        }
    }

    /// It lasts from one retry to the next.
    pub fn finalizer_failure(&self) -> Option<Failure> {
        let cause = self.refusals.values().find_map(|refusal| refusal.cause.as_ref())?;
        Some(Failure::new("FailedUpdate", cause))
    }

    /// A pod that goes with the removal of its finalizer is last seen with that.
    fn note_lost_finalizers(&mut self, pods: &Ownership<Pod>) {
        let terminating = pods.members.iter().filter(|pod| pod.meta.deleted.is_some());
        let terminating: HashSet<_> = terminating.map(|pod| &pod.meta.uid).collect();
        let has_gone = |pod: &Pod| pod.meta.deleted.is_some() && !terminating.contains(&pod.meta.uid);
        for pod in pods.news.iter().filter(|pod| !pod.is_tracked() || has_gone(pod)) {
            self.doubts_status |= !self.untracking.remove(&pod.meta.uid);
        }
    }

    /// After a restart that is every ended pod that remains, so that the streak is rebuilt from them.
    fn newly_ended<'a>(&mut self, spec: &Spec, members: &'a [Arc<Pod>], untracked: &[&'a Pod]) -> Vec<&'a Pod> {
        let has_ended =
            |pod: &&Pod| spec.recognises(pod) && (pod.phase == Phase::Succeeded || spec.counts_as_failed(pod));
        let mut ended: Vec<&Pod> = members
            .iter()
            .map(|pod| &**pod)
            .filter(|pod| !pod.is_active() && pod.is_tracked())
            .filter(has_ended)
            .collect();
        match self
            .ended
            .replace(ended.iter().map(|pod| pod.meta.uid.clone()).collect())
        {
            Some(known) => ended.retain(|pod| !known.contains(&pod.meta.uid)),
            None => ended.extend(untracked.iter().copied().filter(has_ended)),
        }
        ended
    }

    fn advance_pending_clocks(&mut self, members: &[Arc<Pod>], now: Time) {
        let before = std::mem::take(&mut self.pending);
        for pod in members {
            if let Some(pending) = pod.pending.as_ref().filter(|pending| !pending.gated) {
                let uid = &pod.meta.uid;
                self.pending
                    .insert(uid.clone(), PendingClock::advance(before.get(uid), pending, now));
            }
        }
    }
}

fn extend_streak(streak: &mut Option<FailureStreak>, ended: &[&Pod]) {
    let last_success = ended
        .iter()
        .filter(|pod| pod.phase == Phase::Succeeded)
        .map(|pod| pod.finished)
        .max();
    if last_success.is_some() {
        *streak = None;
    }
    for pod in ended {
        if pod.phase != Phase::Succeeded && Some(pod.finished) > last_success {
            let streak = streak.get_or_insert_default();
            streak.failures = streak.failures.saturating_add(1);
            streak.last_ended = streak.last_ended.max(pod.finished);
        }
    }
}
