//! Which pods a scale-down gives up first.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use oarsman_core::internal::{Pod, Str, Time};

/// `related` are the active pods of the whole Deployment; thinning out their most crowded nodes comes first.
pub fn rank(pods: Vec<Arc<Pod>>, related: &[Arc<Pod>], now: Time) -> Vec<Arc<Pod>> {
    let mut crowd = HashMap::<&Option<Str>, usize>::new();
    related.iter().for_each(|pod| *crowd.entry(&pod.node).or_default() += 1);
    let standing = |pod: &Pod| (pod.node.is_some(), pod.phase, pod.ready, pod.annotations.deletion_cost);
    merge_sort(pods, &|a, b| {
        (standing(a).cmp(&standing(b)))
            .then_with(|| crowd.get(&b.node).cmp(&crowd.get(&a.node)))
            .then_with(
                || if a.ready { younger((a, a.ready_changed), (b, b.ready_changed), now) } else { Ordering::Equal },
            )
            .then_with(|| b.worst_restarts.cmp(&a.worst_restarts))
            .then_with(|| younger((a, Some(a.meta.created)), (b, Some(b.meta.created)), now))
    })
}

/// Ages count by their power of two; within one, the UID serves as a coin toss.
fn younger(a: (&Pod, Option<Time>), b: (&Pod, Option<Time>), now: Time) -> Ordering {
    let key = |time: Option<Time>| time.map(|time| now.since(time).as_nanos().checked_ilog2());
    if a.1 == b.1 { Ordering::Equal } else { key(a.1).cmp(&key(b.1)).then_with(|| a.0.meta.uid.cmp(&b.0.meta.uid)) }
}

/// The rules can form a cycle, on which the standard sorts may panic.
fn merge_sort(mut pods: Vec<Arc<Pod>>, compare: &impl Fn(&Pod, &Pod) -> Ordering) -> Vec<Arc<Pod>> {
    if pods.len() < 2 {
        return pods;
    }
    let second = pods.split_off(pods.len() / 2);
    let [mut first, mut second] = [pods, second].map(|half| merge_sort(half, compare).into_iter().peekable());
    let next = || second.next_if(|b| first.peek().is_none_or(|a| compare(b, a).is_lt())).or_else(|| first.next());
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use oarsman_core::internal::Phase;
    use oarsman_core::internal::fixture::{self, NOW, names};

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
            |pod| pod.annotations.deletion_cost = -1,
            |pod| pod.node = Some("crowded".into()),
            |pod| pod.ready_changed = Some(ago(1)),
            |pod| pod.worst_restarts.0 = 1,
            |pod| pod.worst_restarts.1 = 1,
            |pod| pod.meta.created = ago(1),
        ];
        let pod = |number: usize| {
            let mut pod = fixture::pod(&format!("{number}"), Phase::Running);
            (pod.node, pod.ready_changed, pod.meta.created) = (Some("quiet".into()), Some(ago(100)), ago(100));
            flaws.get(number).inspect(|flaw| flaw(&mut pod));
            Arc::new(pod)
        };
        let ranked = rank((0..=10).rev().map(pod).collect(), &[pod(5), pod(5), pod(6)], NOW);
        assert_eq!(names(&ranked), ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10"]);
    }

    #[test]
    fn pods_that_form_cycles_are_all_ranked() {
        let pod = |number: u64| {
            let mut pod = fixture::pod(&(number * 7919 % 1000).to_string(), Phase::Running);
            (pod.ready_changed, pod.worst_restarts.0) = (Some(ago(100 + number % 3)), (number % 11) as i32);
            Arc::new(pod)
        };
        assert_eq!(rank((0..500).map(pod).collect(), &[], NOW).len(), 500);
    }
}
