//! What a kubelet reports when a pod's spec asks for another size.

use oarsman_core::object::Time;
use serde_json::{Value, json};

use crate::json::{each, items, number};

const PENDING: &str = "PodResizePending";

/// What a kubelet makes of a new size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It applies it, and restarts the containers whose `resizePolicy` says so.
    Applied,
    /// The node has no room now.
    Deferred,
    /// The node could never have room.
    Infeasible,
}

/// Changes the status of `pod`, and says whether that restarts a container of a pod that was ready.
pub(crate) fn answer(pod: &mut Value, verdict: Verdict, now: Time) -> bool {
    let specs = items(pod, "/spec/containers").to_vec();
    let Some(status) = pod.get_mut("status") else {
        return false;
    };
    let mut conditions = items(status, "/conditions").to_vec();
    let earlier = conditions
        .extract_if(.., |condition| condition["type"] == PENDING)
        .next();
    let mut restarts = false;
    let mut is_pending = false;
    for (reported, spec) in each(status, "containerStatuses").zip(&specs) {
        if reported["resources"].is_null() || reported["resources"] == spec["resources"] {
            continue;
        }
        if verdict != Verdict::Applied {
            is_pending = true;
            continue;
        }
        if must_restart(spec, &reported["resources"]) {
            reported["restartCount"] = json!(number(reported, "/restartCount") + 1);
            restarts = true;
        }
        reported["resources"] = spec["resources"].clone();
    }
    if is_pending {
        let since = earlier.map_or(json!(now), |earlier| earlier["lastTransitionTime"].clone());
        conditions.push(json!({
            "type": PENDING, "status": "True", "reason": format!("{verdict:?}"), "lastTransitionTime": since,
            "message": "Node didn't have enough resource: memory",
        }));
    }
    let was_ready = conditions
        .iter()
        .any(|one| one["type"] == "Ready" && one["status"] == "True");
    status["conditions"] = conditions.into();
    if restarts && was_ready {
        set_ready(pod, "False", now);
    }
    restarts && was_ready
}

pub(crate) fn set_ready(pod: &mut Value, status: &str, now: Time) {
    for ready in each(&mut pod["status"], "conditions").filter(|condition| condition["type"] == "Ready") {
        *ready = json!({"type": "Ready", "status": status, "lastTransitionTime": now});
    }
}

fn must_restart(container: &Value, reported: &Value) -> bool {
    items(container, "/resizePolicy").iter().any(|policy| {
        let resource = policy["resourceName"].as_str().unwrap_or_default();
        let changes = |list| container["resources"][list][resource] != reported[list][resource];
        policy["restartPolicy"] == "RestartContainer" && (changes("requests") || changes("limits"))
    })
}
