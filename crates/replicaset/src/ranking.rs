//! Which pods a scale-down gives up first.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use oarsman_core::object::{Str, Time};
use oarsman_core::pods::{Phase, Pod};

use crate::spread::Spread;

/// Of two pods that are otherwise alike, the one with the lower cost goes first.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// Where the pods around a set are. Of pods that have got equally far, those in the most crowded places go first.
#[derive(Default)]
pub struct Surroundings {
    pub spreads: Vec<Spread>,
    /// The active pods of the whole Deployment, if there is one.
    pub related: Vec<Arc<Pod>>,
}

/// The set's pods on one node, in the order in which they go.
struct Pile {
    pods: VecDeque<Arc<Pod>>,
    /// The node's domain under each spread, and then the node itself, as positions in the crowds.
    places: Vec<usize>,
}

/// How many pods there are in each domain, and on each node.
#[derive(Default)]
struct Crowds {
    sizes: Vec<usize>,
    /// By the position of the spread, or one beyond for nodes, and the name of the place.
    positions: HashMap<(usize, Option<Str>), usize>,
}

/// The first `count` pods to go. Each choice thins out its node and its domains before the next is made.
pub fn choose(pods: Vec<Arc<Pod>>, count: usize, around: &Surroundings, now: Time) -> Vec<Arc<Pod>> {
    let mut crowds = Crowds::count(around);
    let mut by_node = BTreeMap::<Option<Str>, VecDeque<_>>::new();
    let ranked = merge_sort(pods, &|a, b| {
        standing(a).cmp(&standing(b)).then_with(|| by_history(a, b, now))
    });
    for pod in ranked {
        by_node.entry(pod.node.clone()).or_default().push_back(pod);
    }
    let mut piles = Vec::new();
    for (node, pods) in by_node {
        let places = crowds.places_of(node.as_ref(), around);
        piles.push(Pile { pods, places });
    }

    let mut chosen = Vec::new();
    while chosen.len() < count {
        let left = piles.iter_mut().filter(|pile| !pile.pods.is_empty());
        let Some(pile) = left.min_by(|a, b| goes_first(a, b, &crowds, now)) else {
            break;
        };
        chosen.extend(pile.pods.pop_front());
        for place in &pile.places {
            crowds.sizes[*place] = crowds.sizes[*place].saturating_sub(1);
        }
    }
    chosen
}

fn goes_first(a: &Pile, b: &Pile, crowds: &Crowds, now: Time) -> Ordering {
    let (Some(pod_a), Some(pod_b)) = (a.pods.front(), b.pods.front()) else {
        return Ordering::Equal;
    };
    let size = |place: &usize| Reverse(crowds.sizes[*place]);
    standing(pod_a)
        .cmp(&standing(pod_b))
        .then_with(|| a.places.iter().map(size).cmp(b.places.iter().map(size)))
        .then_with(|| by_history(pod_a, pod_b, now))
}

impl Crowds {
    fn count(around: &Surroundings) -> Self {
        let mut crowds = Self::default();
        for (level, spread) in around.spreads.iter().enumerate() {
            for domain in spread
                .pods
                .iter()
                .filter_map(|pod| spread.domains.get(pod.node.as_ref()?))
            {
                let position = crowds.position(level, Some(domain));
                crowds.sizes[position] += 1;
            }
        }
        for pod in &around.related {
            let position = crowds.position(around.spreads.len(), pod.node.as_ref());
            crowds.sizes[position] += 1;
        }
        crowds
    }

    fn places_of(&mut self, node: Option<&Str>, around: &Surroundings) -> Vec<usize> {
        let mut places = Vec::new();
        for (level, spread) in around.spreads.iter().enumerate() {
            places.push(self.position(level, node.and_then(|node| spread.domains.get(node))));
        }
        places.push(self.position(around.spreads.len(), node));
        places
    }

    fn position(&mut self, level: usize, name: Option<&Str>) -> usize {
        *self.positions.entry((level, name.cloned())).or_insert_with(|| {
            self.sizes.push(0);
            self.sizes.len() - 1
        })
    }
}

fn by_history(a: &Pod, b: &Pod, now: Time) -> Ordering {
    younger(a, b, now, ready_since)
        .then_with(|| b.worst_restarts.cmp(&a.worst_restarts))
        .then_with(|| younger(a, b, now, |pod| Some(pod.meta.created)))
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
        let around = Surroundings {
            related: vec![pod(5), pod(5), pod(6)],
            spreads: Vec::new(),
        };
        let ranked = choose((0..=10).rev().map(pod).collect(), 11, &around, NOW);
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
        assert_eq!(
            choose((0..500).map(pod).collect(), 500, &Surroundings::default(), NOW).len(),
            500
        );
    }

    /// The nodes of the pods that stay, if `count` go. A node's zone is the first letter of its name.
    fn survivors(nodes: &str, count: usize, spread_over_zones: bool) -> String {
        let mut pods = Vec::new();
        for (number, node) in nodes.split(' ').enumerate() {
            let mut pod = fixture::pod(&number.to_string(), Phase::Running);
            pod.node = Some(node.into());
            pods.push(Arc::new(pod));
        }
        let zones = Spread {
            domains: nodes.split(' ').map(|node| (node.into(), node[..1].into())).collect(),
            pods: pods.clone(),
        };
        let around = Surroundings {
            spreads: spread_over_zones.then_some(zones).into_iter().collect(),
            related: pods.clone(),
        };
        let chosen = choose(pods.clone(), count, &around, NOW);
        pods.retain(|pod| !chosen.contains(pod));
        let nodes: Vec<_> = pods.iter().filter_map(|pod| pod.node.as_deref()).collect();
        nodes.join(" ")
    }

    #[test]
    fn each_choice_thins_out_its_node_and_its_zone() {
        assert_eq!(survivors("a a a b b", 3, false), "a b");
        assert_eq!(survivors("a a a b1 b2 b3 c1 c2 c3", 3, true), "a a b2 b3 c2 c3");
        assert_eq!(survivors("a1 a2 a2 b b", 1, true), "a1 a2 b b");
    }
}
