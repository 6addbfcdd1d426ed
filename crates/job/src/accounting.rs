//! Counting each pod exactly once.
//!
//! A finished pod is first recorded in status, then loses its finalizer, and only then moves into a counter. A crash
//! between any two steps is harmless, and upstream follows the same steps, so either can take over from the other.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use oarsman_core::internal::{BURST, Phase, Pod, Str, counter, length};

use crate::indexes::IndexSet;
use crate::job::{Job, Spec, Status, Uncounted};
use crate::policy::Action;
use crate::verdict::Outcome;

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
    pub tracked: Vec<Entry<'a>>,
}

pub struct Entry<'a> {
    pub pod: &'a Arc<Pod>,
    /// A pod that is listed in status keeps the end that it was listed with, whatever it shows later.
    pub end: Option<Outcome>,
    listed: bool,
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
        let (spec, status) = (&job.spec, &job.status);
        let uncounted = status.uncounted_terminated_pods.clone().unwrap_or_default();
        let tracked = entries(spec, &uncounted, pods);
        let ended = |end| tracked.iter().filter(move |entry| entry.end == Some(end) && spec.recognises(entry.pod));
        let indexed = |end| ended(end).filter_map(|entry| Some((spec.index_of(entry.pod)?, entry.pod)));

        let failed_before = IndexSet::parse(status.failed_indexes.as_deref().unwrap_or_default(), spec.index_limit());
        let successes =
            indexed(Outcome::Success).map(|(index, _)| index).filter(|index| !failed_before.contains(*index));
        let completed_indexes = IndexSet::parse(&status.completed_indexes, spec.index_limit()).with(successes);
        let open_failures = || indexed(Outcome::Failure).filter(|(index, _)| !completed_indexes.contains(*index));
        let failed_indexes =
            failed_before.with(open_failures().filter(|(_, pod)| fails_index(spec, pod)).map(|(index, _)| index));

        let active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).cloned().collect();
        let mut retries = BTreeMap::new();
        if spec.backoff_limit_per_index.is_some() {
            let taken = failed_indexes.with(active.iter().filter_map(|pod| spec.index_of(pod)));
            let mut failures: Vec<_> = open_failures().filter(|(index, _)| !taken.contains(*index)).collect();
            failures.sort_by_key(|(_, pod)| (attempts(pod), pod.finished));
            retries.extend(failures);
        }

        let new = |end| ended(end).filter(|entry| !entry.listed);
        let succeeded = match spec.is_indexed() {
            true => completed_indexes.len(),
            false => length(status.succeeded) + uncounted.succeeded.len() + new(Outcome::Success).count(),
        };
        let new_failures =
            new(Outcome::Failure).filter(|entry| action(spec, entry.pod) != Some(Action::Ignore)).count();
        let failed = length(status.failed) + uncounted.failed.len() + new_failures;
        let terminating = pods.iter().filter(|pod| pod.is_terminating()).cloned().collect();
        Self { active, terminating, succeeded, failed, completed_indexes, failed_indexes, retries, tracked }
    }

    /// Brings the counters, lists and index sets of `status` up to date.
    pub fn record(&self, job: &Job, verdict: Option<Outcome>, status: &mut Status) -> Recorded {
        let (spec, closing) = (&job.spec, verdict.is_some() || job.meta.deleted.is_some());
        status.active = counter(self.active.len());
        status.ready = Some(counter(self.active.iter().filter(|pod| pod.ready).count()));
        status.terminating = Some(counter(self.terminating.len()));
        let tracked: HashSet<_> = self.tracked.iter().map(|entry| &entry.pod.meta.uid).collect();
        count_released(status, |uid| !tracked.contains(uid));
        if spec.is_indexed() {
            // The server lets `succeeded` fall only while completions and parallelism are equal.
            let floor = if spec.completions == Some(spec.parallelism) { 0 } else { status.succeeded };
            status.succeeded = counter(self.succeeded).max(floor);
            status.completed_indexes = self.completed_indexes.to_string();
            status.failed_indexes = spec.backoff_limit_per_index.map(|_| self.failed_indexes.to_string());
        }

        let (mut recorded, lists) = (Recorded::default(), status.uncounted_terminated_pods.get_or_insert_default());
        let mut room = BURST.saturating_sub(lists.succeeded.len() + lists.failed.len());
        for Entry { pod, end, listed } in &self.tracked {
            let awaits_retry = spec
                .index_of(pod)
                .and_then(|index| self.retries.get(&index))
                .is_some_and(|last| Arc::ptr_eq(last, pod));
            if !closing && (end.is_none() || awaits_retry) {
                continue;
            }
            // When the Job fails, the pods still running fail with it.
            let end = end.or(verdict.filter(|verdict| *verdict == Outcome::Failure));
            if let Some(end) = end.filter(|_| !listed && spec.recognises(pod)) {
                let Some(left) = room.checked_sub(1) else {
                    recorded.capped = true;
                    continue;
                };
                room = left;
                let action = action(spec, pod).filter(|_| end == Outcome::Failure);
                recorded.actions.extend(action);
                match end {
                    Outcome::Success if !spec.is_indexed() => lists.succeeded.push(pod.meta.uid.clone()),
                    Outcome::Failure if action != Some(Action::Ignore) => lists.failed.push(pod.meta.uid.clone()),
                    _ => {}
                }
            }
            recorded.untrack.push(Arc::clone(pod));
        }
        recorded
    }
}

/// The last step: moves listed pods that no longer hold the finalizer into the counters.
pub fn count_released(status: &mut Status, released: impl Fn(&Str) -> bool) {
    let lists = status.uncounted_terminated_pods.get_or_insert_default();
    for (list, total) in [(&mut lists.succeeded, &mut status.succeeded), (&mut lists.failed, &mut status.failed)] {
        *total = total.saturating_add(counter(list.extract_if(.., |uid| released(uid)).count()));
    }
}

pub fn action(spec: &Spec, pod: &Pod) -> Option<Action> {
    spec.pod_failure_policy.as_ref()?.judge(pod).map(|found| found.action)
}

/// How many pods of its index failed before this one.
pub fn attempts(pod: &Pod) -> u32 {
    pod.annotations.job.failures.saturating_add(pod.annotations.job.ignored_failures)
}

fn fails_index(spec: &Spec, pod: &Pod) -> bool {
    spec.backoff_limit_per_index.is_some_and(|limit| match action(spec, pod) {
        Some(Action::FailIndex) => true,
        Some(Action::Ignore) => false,
        _ => pod.annotations.job.failures >= limit,
    })
}

fn entries<'a>(spec: &Spec, uncounted: &Uncounted, pods: &'a [Arc<Pod>]) -> Vec<Entry<'a>> {
    let [succeeded, failed] = [&uncounted.succeeded, &uncounted.failed].map(|list| list.iter().collect::<HashSet<_>>());
    let entry = |pod: &'a Arc<Pod>| {
        let end =
            |success, failure: bool| if success { Some(Outcome::Success) } else { failure.then_some(Outcome::Failure) };
        let listing = end(succeeded.contains(&pod.meta.uid), failed.contains(&pod.meta.uid));
        Entry {
            pod,
            end: listing.or(end(pod.phase == Phase::Succeeded, spec.counts_as_failed(pod))),
            listed: listing.is_some(),
        }
    };
    let mut entries: Vec<_> = pods.iter().filter(|pod| pod.meta.tracked).map(entry).collect();
    entries.sort_by_key(|entry| entry.pod.annotations.job.index);
    entries
}
