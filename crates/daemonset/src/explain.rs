//! Where a set stands, in plain words: which nodes lack a pod and why, and which holds up a rollout.

use std::collections::BTreeMap;

use oarsman_core::controller::{Explanation, Plan, StuckReason, Trouble};
use oarsman_core::object::{length, name_some, plural};
use oarsman_core::pods::{self, Node, explain_failure};

use crate::decision::{Decision, NodeScope, Snapshot};
use crate::hold::Cause;
use crate::placement::{Fit, Obstacle};
use crate::set::{DaemonSet, Status, Strategy};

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
    let has_got_there = |status: &Status| match set.spec.update_strategy {
        Strategy::OnDelete => status.number_available >= status.desired_number_scheduled,
        Strategy::RollingUpdate { .. } => status.is_rolled_out(),
    };
    let is_observed = set.status.observed_generation >= set.meta.generation;
    explanation.done = is_observed && has_got_there(&set.status) && has_got_there(status) && work.resizes.is_empty();
    if snapshot.scope == NodeScope::Unreadable {
        explanation.caveat =
            Some("This credential may not list nodes, so only those that have a pod are counted".into());
    }
    explain_failure(&set.status.conditions, &mut explanation);
    explanation
}

pub fn troubles(decision: &Decision) -> Vec<Trouble> {
    if decision.status.is_rolled_out() {
        return Vec::new();
    }
    let (down, up): (Vec<_>, Vec<_>) = decision.work.waits.iter().partition(|wait| wait.is_down);
    let awaited = up.iter().filter_map(|wait| match &wait.cause {
        Cause::NotReady(pod) | Cause::Terminating(pod) => Some(pod),
        _ => None,
    });
    let unready = decision.work.progress.unready.iter().map(|(_, pod)| pod);
    let mut troubles = pods::troubles(awaited.chain(unready));
    if !down.is_empty() {
        let nodes = name_some("node", down.iter().map(|wait| &*wait.node).collect());
        troubles
            .push(Trouble::new(StuckReason::NodeDown, format!("down: {nodes}")).mended_by("kubectl get nodes".into()));
    }
    troubles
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
