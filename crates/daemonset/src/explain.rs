//! Where a set stands, in plain words: which nodes lack a pod and why, and which holds up a rollout.

use std::collections::BTreeMap;

use oarsman_core::controller::{Explanation, Plan};
use oarsman_core::object::{length, name_some, plural};
use oarsman_core::pods::{Node, explain_failure};

use crate::decision::{Decision, NodeScope, Snapshot};
use crate::hold::Wait;
use crate::placement::{Fit, Obstacle};
use crate::set::{DaemonSet, Status};

/// How many nodes that are stuck get a line, besides the one that is waited for.
const NAMED: usize = 5;

pub fn explain(set: &DaemonSet, snapshot: &Snapshot, plan: &Plan<Status, Decision>) -> Explanation {
    let Decision {
        status, history, work, ..
    } = &plan.decision;
    let mut explanation = Explanation::new(format!(
        "available on {} of {}, {} on revision {}",
        status.number_available,
        plural(length(status.desired_number_scheduled), "node"),
        status.updated_number_scheduled,
        history.update.name
    ));
    for (why, nodes) in left_out(set, snapshot) {
        explanation.state += &format!("; not for {} ({why})", name_some("node", nodes));
    }
    let stuck: Vec<_> = work
        .waits
        .iter()
        .filter(|wait| wait.is_stuck())
        .map(Wait::to_string)
        .collect();
    explanation.stuck = !status.is_rolled_out() && !stuck.is_empty();
    let others = stuck.into_iter().filter(|wait| plan.hold.as_ref() != Some(wait));
    explanation.failures = others.take(NAMED).collect();
    if snapshot.scope == NodeScope::Unreadable {
        explanation.caveat =
            Some("This credential may not list nodes, so only those that have a pod are counted".into());
    }
    explain_failure(&set.status.conditions, &mut explanation);
    explanation
}

/// The names of the nodes that get no pod, by the reason.
fn left_out<'a>(set: &DaemonSet, snapshot: &'a Snapshot) -> BTreeMap<String, Vec<&'a str>> {
    let placement = &set.spec.template.placement;
    let reason = |node: &Node| match placement.judge(Some(node), snapshot.runtime_class.as_deref()).fit {
        Fit::Wanted | Fit::Gone => None,
        Fit::Kept(obstacle) | Fit::Unwanted(obstacle) => Some(match obstacle {
            Obstacle::Selector => "not selected".into(),
            Obstacle::Taint => format!("taint {} is not tolerated", placement.untolerated(node)?.key),
            Obstacle::RuntimeClass => "the RuntimeClass needs other labels".into(),
            Obstacle::Leaving => "down and being deleted".into(),
        }),
    };
    let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for node in snapshot.nodes.values().flatten() {
        if let Some(why) = reason(node) {
            by_reason.entry(why).or_default().push(node.meta.name());
        }
    }
    by_reason
}
