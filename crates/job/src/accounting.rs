//! Counting each pod exactly once.
//!
//! A finished pod is first recorded in status, then loses its finalizer, and only then moves into a counter. A crash
//! between any two steps is harmless, and upstream follows the same steps, so either can take over from the other.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use oarsman_core::controller::BURST;
use oarsman_core::object::{Str, counter, length};
use oarsman_core::pods::{Phase, Pod};

use crate::indexes::IndexSet;
use crate::job::{Job, Spec, Status, Uncounted};
use crate::outcome::Outcome;
use crate::policy::Action;
use crate::tracking::JobPod;

/// The Job's pods, and the totals that decisions use: everything known, whether recorded yet or not.
pub struct Tally<'a> {
    pub active: Vec<Arc<Pod>>,
    pub terminating: Vec<Arc<Pod>>,
    pub succeeded: usize,
    pub failed: usize,
    pub completed_indexes: IndexSet,
    pub failed_indexes: IndexSet,
    /// For each index that awaits a retry, its last failed pod. That holds the only copy of the failure count, so it
    /// keeps its finalizer until the replacement exists.
    pub retries: BTreeMap<u32, &'a Arc<Pod>>,
    /// By index.
    pub tracked: Vec<TrackedPod<'a>>,
}

/// A pod that holds the tracking finalizer.
pub struct TrackedPod<'a> {
    pub pod: &'a Arc<Pod>,
    /// A pod that is listed in status keeps the end that it was listed with, whatever it shows later.
    pub end: Option<Outcome>,
    /// Whether it is in `uncountedTerminatedPods`.
    is_listed: bool,
    /// `None` unless the Job is Indexed and the pod has one of its indexes.
    index: Option<u32>,
}

/// The first step of accounting.
#[derive(Default)]
pub struct Recorded {
    /// Pods that may lose the finalizer once the status is stored.
    pub untrack: Vec<Arc<Pod>>,
    /// What the failure policy decided for the failures recorded now.
    pub actions: Vec<Action>,
    /// Whether pods were left for another sync.
    pub capped: bool,
}

impl<'a> Tally<'a> {
    pub fn new(job: &Job, pods: &'a [Arc<Pod>]) -> Self {
        let uncounted = job.status.uncounted_terminated_pods.clone().unwrap_or_default();
        let mut tally = Self {
            active: pods.iter().filter(|pod| pod.is_active()).cloned().collect(),
            terminating: pods.iter().filter(|pod| pod.is_terminating()).cloned().collect(),
            succeeded: length(job.status.succeeded) + uncounted.succeeded.len(),
            failed: length(job.status.failed) + uncounted.failed.len(),
            completed_indexes: IndexSet::default(),
            failed_indexes: IndexSet::default(),
            retries: BTreeMap::new(),
            tracked: tracked_pods(&job.spec, &uncounted, pods),
        };
        tally.count_unlisted(&job.spec);
        if job.spec.is_indexed() {
            tally.count_indexes(job);
        }
        tally
    }

    /// Whether this index needs no more pods.
    pub fn is_over(&self, index: u32) -> bool {
        self.completed_indexes.contains(index) || self.failed_indexes.contains(index)
    }

    /// Brings the counters, lists and index sets of `status` up to date.
    pub fn record(&self, job: &Job, verdict: Option<Outcome>, status: &mut Status) -> Recorded {
        self.update_counters(&job.spec, status);
        let is_closing = verdict.is_some() || job.meta.deleted.is_some();
        let lists = status.uncounted_terminated_pods.get_or_insert_default();
        let mut room = BURST.saturating_sub(lists.succeeded.len() + lists.failed.len());
        let mut recorded = Recorded::default();
        for tracked in &self.tracked {
            if !is_closing && (tracked.end.is_none() || self.awaits_retry(tracked)) {
                continue;
            }
            // When the Job fails, the pods still running fail with it.
            let end = tracked.end.or(verdict.filter(|verdict| *verdict == Outcome::Failure));
            if let Some(end) = end
                && !tracked.is_listed
                && job.spec.recognises(tracked.pod)
            {
                if room == 0 {
                    recorded.capped = true;
                    continue;
                }
                room -= 1;
                recorded.actions.extend(list(&job.spec, tracked.pod, end, lists));
            }
            recorded.untrack.push(tracked.pod.clone());
        }
        recorded
    }

    fn count_unlisted(&mut self, spec: &Spec) {
        for tracked in &self.tracked {
            let Some(end) = tracked.end else { continue };
            if tracked.is_listed || !spec.recognises(tracked.pod) {
                continue;
            }
            match end {
                Outcome::Success => self.succeeded += 1,
                Outcome::Failure if action(spec, tracked.pod) == Some(Action::Ignore) => {}
                Outcome::Failure => self.failed += 1,
            }
        }
    }

    fn count_indexes(&mut self, job: &Job) {
        let spec = &job.spec;
        let ended_in = |end| {
            let ended = self.tracked.iter().filter(move |tracked| tracked.end == Some(end));
            ended.filter_map(|tracked| Some((tracked.index?, tracked.pod)))
        };
        let failed_before = IndexSet::parse(
            job.status.failed_indexes.as_deref().unwrap_or_default(),
            spec.index_limit(),
        );
        let successes = ended_in(Outcome::Success)
            .map(|(index, _)| index)
            .filter(|index| !failed_before.contains(*index));
        self.completed_indexes = IndexSet::parse(&job.status.completed_indexes, spec.index_limit()).with(successes);
        self.succeeded = self.completed_indexes.len();

        let mut failures: Vec<_> = ended_in(Outcome::Failure)
            .filter(|(index, _)| !self.completed_indexes.contains(*index))
            .collect();
        let given_up = failures
            .iter()
            .filter(|(_, pod)| fails_index(spec, pod))
            .map(|(index, _)| *index);
        self.failed_indexes = failed_before.with(given_up);

        if spec.backoff_limit_per_index.is_some() {
            let needs_no_retry = self
                .failed_indexes
                .with(self.active.iter().filter_map(|pod| spec.index_of(pod)));
            failures.retain(|(index, _)| !needs_no_retry.contains(*index));
            // Of several failures of one index, the last stays in the map.
            failures.sort_by_key(|(_, pod)| (pod.attempts(), pod.finished));
            self.retries.extend(failures);
        }
    }

    fn update_counters(&self, spec: &Spec, status: &mut Status) {
        status.active = counter(self.active.len());
        status.ready = Some(counter(self.active.iter().filter(|pod| pod.ready).count()));
        status.terminating = Some(counter(self.terminating.len()));
        let still_tracked: HashSet<_> = self.tracked.iter().map(|tracked| &tracked.pod.meta.uid).collect();
        count_released(status, |uid| !still_tracked.contains(uid));
        if !spec.is_indexed() {
            return;
        }
        // The server lets `succeeded` fall only while completions and parallelism are equal.
        let floor = if spec.completions == Some(spec.parallelism) {
            0
        } else {
            status.succeeded
        };
        status.succeeded = counter(self.succeeded).max(floor);
        status.completed_indexes = self.completed_indexes.to_string();
        status.failed_indexes = spec
            .backoff_limit_per_index
            .is_some()
            .then(|| self.failed_indexes.to_string());
    }

    fn awaits_retry(&self, tracked: &TrackedPod) -> bool {
        let last_failure = tracked.index.and_then(|index| self.retries.get(&index));
        last_failure.is_some_and(|last| Arc::ptr_eq(last, tracked.pod))
    }
}

/// Adds an ended pod to its list, if it has one, and returns what the failure policy made of it.
fn list(spec: &Spec, pod: &Pod, end: Outcome, lists: &mut Uncounted) -> Option<Action> {
    if end == Outcome::Success {
        // An Indexed Job's successes are recorded as indexes.
        if !spec.is_indexed() {
            lists.succeeded.push(pod.meta.uid.clone());
        }
        return None;
    }
    let action = action(spec, pod);
    if action != Some(Action::Ignore) {
        lists.failed.push(pod.meta.uid.clone());
    }
    action
}

/// The last step: moves listed pods that no longer hold the finalizer into the counters.
pub fn count_released(status: &mut Status, released: impl Fn(&Str) -> bool) {
    let lists = status.uncounted_terminated_pods.get_or_insert_default();
    let take_released = |list: &mut Vec<Str>| counter(list.extract_if(.., |uid| released(uid)).count());
    status.succeeded = status.succeeded.saturating_add(take_released(&mut lists.succeeded));
    status.failed = status.failed.saturating_add(take_released(&mut lists.failed));
}

pub fn action(spec: &Spec, pod: &Pod) -> Option<Action> {
    spec.pod_failure_policy.as_ref()?.judge(pod).map(|found| found.action)
}

fn fails_index(spec: &Spec, pod: &Pod) -> bool {
    let Some(limit) = spec.backoff_limit_per_index else {
        return false;
    };
    match action(spec, pod) {
        Some(Action::FailIndex) => true,
        Some(Action::Ignore) => false,
        _ => pod.failures() >= limit,
    }
}

fn tracked_pods<'a>(spec: &Spec, uncounted: &Uncounted, pods: &'a [Arc<Pod>]) -> Vec<TrackedPod<'a>> {
    let listed_succeeded: HashSet<_> = uncounted.succeeded.iter().collect();
    let listed_failed: HashSet<_> = uncounted.failed.iter().collect();
    let mut tracked = Vec::new();
    for pod in pods.iter().filter(|pod| pod.is_tracked()) {
        let (end, is_listed) = if listed_succeeded.contains(&pod.meta.uid) {
            (Some(Outcome::Success), true)
        } else if listed_failed.contains(&pod.meta.uid) {
            (Some(Outcome::Failure), true)
        } else if pod.phase == Phase::Succeeded {
            (Some(Outcome::Success), false)
        } else {
            (spec.counts_as_failed(pod).then_some(Outcome::Failure), false)
        };
        tracked.push(TrackedPod {
            pod,
            end,
            is_listed,
            index: spec.index_of(pod),
        });
    }
    tracked.sort_by_key(|tracked| tracked.index);
    tracked
}
