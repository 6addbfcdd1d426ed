//! Where a plan departs from upstream's on purpose, and which of its status upstream would write too.

use oarsman_core::ResourceType;
use oarsman_core::controller::{Action, Difference, Forecast, Upstream, Write, WriteKey};
use oarsman_core::pods::revisions::History;
use oarsman_core::pods::{Pod, resize};

use crate::decision::Decision;
use crate::hold::Cause;
use crate::set::{DaemonSet, Strategy, node_of};
use crate::work::Reason;

const POD: &ResourceType = &ResourceType::POD;

const LOST_NODES: Difference = Difference::new(
    "lost-nodes",
    "a node that is not wanted and has no new pod does not hold up a rollout",
);
const READY_PODS_WAIT: Difference = Difference::new(
    "ready-pods-wait",
    "a ready pod is replaced only within maxUnavailable or maxSurge, also inside minReadySeconds",
);
const NODE_BACK_OFF: Difference = Difference::new(
    "node-back-off",
    "a node whose pods keep ending gets the next ever later under any strategy, and at once when it has rebooted",
);
const NODES_RULED_OUT: Difference = Difference::new(
    "nodes-ruled-out",
    "a node that is going away, or that the RuntimeClass rules out, gets no pod",
);
const ONE_DAEMON: Difference = Difference::new(
    "one-daemon",
    "a node's pod waits for that of an earlier set of the same name, and of two the ready one stays",
);
const TRUE_COUNTS: Difference = Difference::new(
    "true-counts",
    "the status and pods without a node follow every change of a node, and a pod that is stopping is not available",
);

pub fn compare(set: &DaemonSet, decision: &Decision, forecast: &mut Forecast) {
    if set.meta.deleted.is_some() {
        return;
    }
    let Decision { work, history, .. } = decision;
    add_status(set, decision, forecast);
    add_rollout(set, decision, forecast);
    for wait in &work.waits {
        match wait.cause {
            Cause::Damped(_) => forgo_writes(forecast, &NODE_BACK_OFF),
            Cause::Predecessor => forecast.forgo(Action::Create, &ONE_DAEMON),
            _ => {}
        }
    }
    if work.deletes.iter().any(|(_, reason)| *reason == Reason::Surplus) {
        forecast.forgo(Action::Delete, &ONE_DAEMON);
    }
    if work.deletes.iter().any(|(_, reason)| *reason == Reason::Ended) {
        forecast.forgo(Action::Create, &NODE_BACK_OFF);
    }
    if history.is_in_doubt() {
        forecast.depart(&History::DEFAULTS_ASKED);
    } else if history.is_open_to_choice() {
        forecast.depart(&History::REVISION_KEPT);
    } else if decision.has_ruled_out_a_node {
        forecast.depart(&NODES_RULED_OUT);
    }
}

/// Upstream takes the old pods in no order.
fn add_rollout(set: &DaemonSet, decision: &Decision, forecast: &mut Forecast) {
    let work = &decision.work;
    if matches!(set.spec.update_strategy, Strategy::OnDelete) {
        return;
    }
    if !work.resizes.is_empty() {
        forgo_writes(forecast, &resize::DIFFERENCE);
    }
    if !work.progress.ready.is_empty() {
        forgo_writes(forecast, &READY_PODS_WAIT);
    }
    let deleted = work
        .deletes
        .iter()
        .filter(|(_, reason)| *reason == Reason::Outdated)
        .count();
    if deleted == 0 && work.creates.is_empty() {
        return;
    }
    for (node, pod) in decision.outdated_by_node() {
        forecast.accepted.push(if set.spec.surges() {
            WriteKey::to_child(Action::Create, POD, for_node(node))
        } else {
            WriteKey::to_child(Action::Delete, POD, pod.name())
        });
    }
    let kept = work.progress.kept.iter();
    forecast
        .accepted
        .extend(kept.map(|(_, pod)| WriteKey::to_child(Action::Delete, POD, pod.name())));
    let outdated = decision.outdated().count();
    forecast.later_deletes = outdated.saturating_sub(deleted);
    forecast.later_creates = decision
        .outdated_by_node()
        .filter(|(node, _)| !work.creates.contains(node))
        .count();
}

fn add_status(set: &DaemonSet, decision: &Decision, forecast: &mut Forecast) {
    let stored = &set.status;
    let planned = &decision.status;
    forecast.add_status(
        "observedGeneration",
        stored.observed_generation,
        planned.observed_generation,
        Upstream::Tries,
    );
    let has_other_nodes = stored.desired_number_scheduled > planned.desired_number_scheduled
        && stored.observed_generation == set.meta.generation;
    let upstream = if has_other_nodes || decision.work.counts_otherwise {
        Upstream::MayNot(&TRUE_COUNTS)
    } else {
        Upstream::Tries
    };
    for (field, stored, planned) in [
        (
            "desiredNumberScheduled",
            stored.desired_number_scheduled,
            planned.desired_number_scheduled,
        ),
        (
            "currentNumberScheduled",
            stored.current_number_scheduled,
            planned.current_number_scheduled,
        ),
        (
            "updatedNumberScheduled",
            stored.updated_number_scheduled,
            planned.updated_number_scheduled,
        ),
        (
            "numberMisscheduled",
            stored.number_misscheduled,
            planned.number_misscheduled,
        ),
        ("numberReady", stored.number_ready, planned.number_ready),
        ("numberAvailable", stored.number_available, planned.number_available),
    ] {
        forecast.add_status(field, stored, planned, upstream);
    }
}

fn forgo_writes(forecast: &mut Forecast, difference: &'static Difference) {
    forecast.forgo(Action::Create, difference);
    forecast.forgo(Action::Delete, difference);
}

pub fn of_creates(decision: &Decision) -> Upstream {
    if decision.work.progress.excused > 0 {
        Upstream::MayNot(&LOST_NODES)
    } else {
        Upstream::Tries
    }
}

pub fn of_delete(reason: Reason, decision: &Decision) -> Upstream {
    match reason {
        Reason::Ended => Upstream::MayNot(&NODE_BACK_OFF),
        Reason::Unschedulable => Upstream::MayNot(&TRUE_COUNTS),
        Reason::Outdated => of_creates(decision),
        Reason::Surplus | Reason::Unwanted => Upstream::Tries,
    }
}

/// Upstream gives a new revision another name.
pub fn known_by_content(write: Write) -> Write {
    if write.action() == Action::Create {
        write.known_as("")
    } else {
        write
    }
}

pub fn describe_new(pod: &Pod) -> String {
    node_of(pod).map(|node| for_node(node)).unwrap_or_default()
}

pub fn for_node(node: &str) -> String {
    format!("for node {node}")
}
