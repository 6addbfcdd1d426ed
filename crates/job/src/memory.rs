//! What the controller remembers about one Job between syncs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use oarsman_core::internal::{Cached, Phase, Pod, Pods, Str, Time, doubled};

use crate::job::Job;
use crate::older_server::StatusLimits;
use crate::pending::PendingClock;
use crate::policy::Action;

#[derive(Default)]
pub struct Memory {
    /// Failures since the last success, and when the latest ended.
    pub streak: Option<(u32, Time)>,
    /// The message for a pod that matched a `FailJob` rule although it had lost the finalizer.
    pub untracked_fail_job: Option<String>,
    /// A start time whose write was put off.
    pub started: Option<Time>,
    /// For each Pending pod that is free of scheduling gates.
    pub ungated: HashMap<Str, PendingClock>,
    /// Pods whose finalizer the server would not remove: how often, and when to try again.
    pub refusals: BTreeMap<Str, (u32, Time)>,
    pub status_limits: StatusLimits,
    /// The tracked pods that had finished at the last sync; `None` before the first.
    finished: Option<HashSet<Str>>,
}

impl Memory {
    pub fn observe(&mut self, job: &Job, pods: &Pods, now: Time) {
        let spec = &job.spec;
        // An untracked pod that is being deleted was removed on purpose, or has been judged already.
        let settled =
            || pods.news.iter().map(|pod| &**pod).filter(|pod| pod.is_settled() && pod.meta.deleted.is_none());
        let ended = |pod: &&Pod| spec.recognises(pod) && (pod.phase == Phase::Succeeded || spec.counts_as_failed(pod));
        let tracked: Vec<&Pod> =
            pods.members.iter().map(|pod| &**pod).filter(|pod| pod.meta.tracked).filter(ended).collect();
        let new: Vec<&Pod> = match self.finished.replace(tracked.iter().map(|pod| pod.meta.uid.clone()).collect()) {
            Some(known) => tracked.into_iter().filter(|pod| !known.contains(&pod.meta.uid)).collect(),
            // After a restart the streak is rebuilt from the pods that remain.
            None => tracked.into_iter().chain(settled().filter(ended)).collect(),
        };
        self.extend_streak(&new);

        if let Some(policy) = spec.pod_failure_policy.as_ref().filter(|_| self.untracked_fail_job.is_none()) {
            let fatal =
                |pod| policy.judge(pod).filter(|found| found.action == Action::FailJob).map(|found| found.message(pod));
            self.untracked_fail_job = settled().filter(|pod| pod.phase == Phase::Failed).find_map(fatal);
        }
        let clock = |pod: &Arc<Pod>| {
            let pending = pod.pending.as_ref().filter(|pending| !pending.gated)?;
            Some((pod.meta.uid.clone(), PendingClock::advance(self.ungated.get(&pod.meta.uid), pending, now)))
        };
        self.ungated = pods.members.iter().filter_map(clock).collect();
        self.refusals.retain(|uid, _| pods.members.iter().any(|pod| pod.meta.uid == *uid && pod.meta.tracked));
    }

    fn extend_streak(&mut self, new: &[&Pod]) {
        let success = new.iter().filter(|pod| pod.phase == Phase::Succeeded).map(|pod| pod.finished).max();
        self.streak = self.streak.filter(|_| success.is_none());
        for failure in new.iter().filter(|pod| pod.phase != Phase::Succeeded && Some(pod.finished) > success) {
            let (count, latest) = self.streak.unwrap_or_default();
            self.streak = Some((count.saturating_add(1), latest.max(failure.finished)));
        }
    }

    pub fn refuse(&mut self, pod: &Pod, now: Time) {
        let (count, retry) = self.refusals.entry(pod.meta.uid.clone()).or_default();
        *retry = now + doubled(Duration::from_secs(1), *count, Duration::from_secs(60));
        *count = count.saturating_add(1);
    }
}
