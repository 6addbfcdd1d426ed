//! Which pods a scale-down gives up first.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use oarsman_core::object::{Str, Time};
use oarsman_core::pods::{Phase, Pod};

/// Of two pods that are otherwise alike, the one with the lower cost goes first.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// `related` are the active pods of the whole Deployment; thinning out their most crowded nodes comes first.
pub fn rank(pods: Vec<Arc<Pod>>, related: &[Arc<Pod>], now: Time) -> Vec<Arc<Pod>> {
    let mut pods_on_node = HashMap::<&Option<Str>, usize>::new();
    for pod in related {
        *pods_on_node.entry(&pod.node).or_default() += 1;
    }
    let goes_first = |a: &Pod, b: &Pod| {
        standing(a)
            .cmp(&standing(b))
            .then_with(|| pods_on_node.get(&b.node).cmp(&pods_on_node.get(&a.node)))
            .then_with(|| younger(a, b, now, ready_since))
            .then_with(|| b.worst_restarts.cmp(&a.worst_restarts))
            .then_with(|| younger(a, b, now, |pod| Some(pod.meta.created)))
    };
    merge_sort(pods, &goes_first)
}

/// The part of the ranking that depends neither on the time nor on chance. The lowest goes first.
pub fn standing(pod: &Pod) -> (bool, Phase, bool, i32) {
    (pod.node.is_some(), pod.phase, pod.ready, deletion_cost(pod))
}

fn deletion_cost(pod: &Pod) -> i32 {
    pod.annotations
        .get(DELETION_COST)
        .and_then(|cost| cost.parse().ok())
        .unwrap_or(0)
}

fn ready_since(pod: &Pod) -> Option<Time> {
    if pod.ready { pod.ready_changed } else { None }
}

/// Compares the time that has passed since `start`. Ages count by their power of two; within one, the UID serves as
/// a coin toss.
fn younger(a: &Pod, b: &Pod, now: Time, start: fn(&Pod) -> Option<Time>) -> Ordering {
    if start(a) == start(b) {
        return Ordering::Equal;
    }
    let magnitude = |pod| start(pod).map(|time| now.since(time).as_nanos().checked_ilog2());
    magnitude(a)
        .cmp(&magnitude(b))
        .then_with(|| a.meta.uid.cmp(&b.meta.uid))
}

/// The rules can form a cycle, on which the standard sorts may panic.
fn merge_sort(mut pods: Vec<Arc<Pod>>, compare: &impl Fn(&Pod, &Pod) -> Ordering) -> Vec<Arc<Pod>> {
    if pods.len() < 2 {
        return pods;
    }
    let second = pods.split_off(pods.len() / 2);
    let mut second = merge_sort(second, compare).into_iter().peekable();
    let mut merged = Vec::new();
    for pod in merge_sort(pods, compare) {
        while let Some(earlier) = second.next_if(|other| compare(other, &pod).is_lt()) {
            merged.push(earlier);
        }
        merged.push(pod);
    }
    merged.extend(second);
    merged
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use oarsman_core::fixture::{self, NOW, names};
    use oarsman_core::object::Decoder;
    use oarsman_core::pods::Phase;

    use super::*;

    fn ago(seconds: u64) -> Time {
        NOW - Duration::from_secs(seconds)
    }

    #[test]
    fn each_rule_outranks_those_after_it() {
        let flaws: [fn(&mut Pod); 10] = [
            |pod| pod.node = None,
            |pod| pod.phase = Phase::Pending,
            |pod| pod.phase = Phase::Unknown,
            |pod| pod.ready = false,
            |pod| pod.annotations = Decoder::default().labels([(DELETION_COST, "-1")]),
            |pod| pod.node = Some("crowded".into()),
            |pod| pod.ready_changed = Some(ago(1)),
            |pod| pod.worst_restarts.0 = 1,
            |pod| pod.worst_restarts.1 = 1,
            |pod| pod.meta.created = ago(1),
        ];
        let pod = |number: usize| {
            let mut pod = fixture::pod(&format!("{number}"), Phase::Running);
            pod.node = Some("quiet".into());
            pod.ready_changed = Some(ago(100));
            pod.meta.created = ago(100);
            if let Some(flaw) = flaws.get(number) {
                flaw(&mut pod);
            }
            Arc::new(pod)
        };
        let ranked = rank((0..=10).rev().map(pod).collect(), &[pod(5), pod(5), pod(6)], NOW);
        assert_eq!(names(&ranked), ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10"]);
    }

    #[test]
    fn pods_that_form_cycles_are_all_ranked() {
        let pod = |number: u64| {
            let mut pod = fixture::pod(&(number * 7919 % 1000).to_string(), Phase::Running);
            pod.ready_changed = Some(ago(100 + number % 3));
            pod.worst_restarts.0 = (number % 11) as i32;
            Arc::new(pod)
        };
        assert_eq!(rank((0..500).map(pod).collect(), &[], NOW).len(), 500);
    }
}
