//! Which pods to start and which to remove, while there is no verdict.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use oarsman_core::controller::BURST;
use oarsman_core::object::{Time, length};
use oarsman_core::pods::Pod;

use crate::accounting::{Tally, action};
use crate::hold::Hold;
use crate::job::{Job, Options, Replacement, Spec};
use crate::memory::Memory;
use crate::policy::Action;
use crate::tracking::JobPod;

/// A sync either removes or creates.
#[derive(Debug, Default)]
pub struct Scaling {
    /// These lose the finalizer first, so they are not counted as failures.
    pub remove: Vec<Arc<Pod>>,
    pub create: Vec<NewPod>,
    pub hold: Option<Hold>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NewPod {
    pub index: Option<u32>,
    pub failures: u32,
    pub ignored_failures: u32,
}

/// How many pods should be active.
pub fn wanted(spec: &Spec, tally: &Tally) -> usize {
    match spec.completions {
        Some(completions) => length(completions)
            .saturating_sub(tally.succeeded)
            .min(length(spec.parallelism)),
        // In a work queue, one success means that the work has run out.
        None if tally.succeeded > 0 => tally.active.len(),
        None => length(spec.parallelism),
    }
}

pub fn scale(job: &Job, tally: &Tally, memory: &mut Memory, options: &Options, now: Time) -> Scaling {
    let spec = &job.spec;
    let holding = |hold| Scaling {
        hold: Some(hold),
        ..Scaling::default()
    };
    if job.meta.deleted.is_some() {
        return holding(Hold::Deleted);
    }
    if spec.suspend {
        return Scaling {
            remove: tally.active.clone(),
            ..holding(Hold::Suspended)
        };
    }
    let wanted = wanted(spec, tally);
    let remove = surplus(spec, tally, wanted);
    let missing = wanted.saturating_sub(tally.active.len() - remove.len());
    let allowance = memory.damper.allow(missing, now);
    if !remove.is_empty() {
        return Scaling {
            remove,
            ..Scaling::default()
        };
    }

    let stopping: &[_] = if spec.replacement() == Replacement::Failed {
        &tally.terminating
    } else {
        &[]
    };
    let free = allowance.pods.min(missing.saturating_sub(stopping.len())).min(BURST);
    let mut scaling = match back_off(spec, memory, options, now) {
        Some(hold) if free > 0 => holding(hold),
        _ if spec.is_indexed() => next_indexes(spec, tally, stopping, free, options, now),
        _ => Scaling {
            create: vec![NewPod::default(); free],
            ..Scaling::default()
        },
    };
    if let Some(until) = allowance.more_at
        && let Some(damping) = memory.damper.damping(&tally.active, wanted)
    {
        scaling.hold.get_or_insert(Hold::Damped { damping, until });
    }
    if spec.parallelism == 0 {
        scaling.hold = Some(Hold::NoParallelism);
    } else if missing > 0 && !stopping.is_empty() {
        scaling.hold.get_or_insert_with(|| Hold::Replacing(stopping.to_vec()));
    }
    scaling
}

/// The back-off of the whole Job, which one with a limit for each index does not have.
fn back_off(spec: &Spec, memory: &Memory, options: &Options, now: Time) -> Option<Hold> {
    if spec.backoff_limit_per_index.is_some() {
        return None;
    }
    let streak = memory.streak?;
    let until = streak.last_ended + options.backoff(streak.failures);
    (now < until).then_some(Hold::BackOff {
        failures: streak.failures,
        until,
    })
}

/// An index that is waiting out its back-off keeps its slot.
fn next_indexes(
    spec: &Spec,
    tally: &Tally,
    stopping: &[Arc<Pod>],
    free: usize,
    options: &Options,
    now: Time,
) -> Scaling {
    let running = tally.active.iter().chain(stopping).filter_map(|pod| spec.index_of(pod));
    let taken = tally.completed_indexes.union(&tally.failed_indexes).with(running);
    let mut scaling = Scaling::default();
    for index in taken.gaps(spec.index_limit()).take(free) {
        let mut pod = NewPod {
            index: Some(index),
            ..NewPod::default()
        };
        if let Some(last) = tally.retries.get(&index) {
            let until = last.finished + options.backoff(last.attempts().saturating_add(1));
            if now < until && !spec.excuses(last) {
                if scaling
                    .hold
                    .as_ref()
                    .and_then(Hold::until)
                    .is_none_or(|other| until < other)
                {
                    scaling.hold = Some(Hold::IndexBackOff { index, until });
                }
                continue;
            }
            let ignored = action(spec, last) == Some(Action::Ignore);
            pod.failures = last.failures() + u32::from(!ignored);
            pod.ignored_failures = last.ignored_failures() + u32::from(ignored);
        }
        scaling.create.push(pod);
    }
    scaling
}

/// Pods without a valid index and duplicates always go; then the least advanced, down to `wanted`.
fn surplus(spec: &Spec, tally: &Tally, wanted: usize) -> Vec<Arc<Pod>> {
    let active = &tally.active;
    if active.len() <= wanted && !active.iter().any(misfit_detector(spec, tally)) {
        return Vec::new();
    }
    let mut ranked = active.to_vec();
    ranked.sort_by(|a, b| rank(b).cmp(&rank(a)));
    let (mut remove, mut keep): (Vec<_>, Vec<_>) = ranked.into_iter().partition(misfit_detector(spec, tally));
    remove.extend(keep.drain(wanted.min(keep.len())..).rev());
    remove.truncate(BURST);
    remove
}

/// Says of each pod in turn whether it lacks a valid index, or has one that is over or is an earlier pod's.
fn misfit_detector<'a>(spec: &'a Spec, tally: &'a Tally) -> impl FnMut(&Arc<Pod>) -> bool + 'a {
    let mut seen = HashSet::new();
    move |pod| {
        spec.is_indexed()
            && !spec
                .index_of(pod)
                .is_some_and(|index| !tally.is_over(index) && seen.insert(index))
    }
}

/// The lower goes first. A pod without the finalizer is one whose removal was interrupted, and can never count.
fn rank(pod: &Pod) -> impl Ord {
    let ready_since = if pod.ready {
        pod.ready_changed.map(Reverse)
    } else {
        None
    };
    let history = (Reverse(pod.worst_restarts), Reverse(pod.meta.created), pod.name());
    (
        pod.is_tracked(),
        pod.node.is_some(),
        pod.phase,
        pod.ready,
        ready_since,
        history,
    )
}
