//! Pods in the sentences of logs and explanations.

use std::sync::Arc;

use super::damper::Damping;
use super::pod::Pod;
use crate::controller::{Explanation, REPLICA_FAILURE};
use crate::object::Conditions;

/// `pod a`, or `pods a, b, c and 4 more`.
pub fn name_some(pods: &[Arc<Pod>]) -> String {
    crate::object::name_some("pod", pods.iter().map(|pod| pod.name()).collect())
}

/// ` (a is Pending: why)` for the first of `pods` that gives a reason, or nothing.
pub fn first_reason(pods: &[Arc<Pod>]) -> String {
    let reason = |pod: &Arc<Pod>| {
        Some(format!(
            " ({} is {:?}: {})",
            pod.name(),
            pod.phase,
            pod.explanation.as_ref()?
        ))
    };
    pods.iter().find_map(reason).unwrap_or_default()
}

/// Makes an explanation say what the `stored` condition `ReplicaFailure` does, if there is one.
pub fn explain_failure(stored: &Conditions, explanation: &mut Explanation) {
    let Some(condition) = stored.get_true(REPLICA_FAILURE) else {
        return;
    };
    explanation.caveat = Some("Only a running controller knows when it tries again".into());
    explanation.waiting = Some(match Damping::stored(stored) {
        Some(damping) => damping.to_string(),
        None => format!("waiting for the API server to stop refusing: {}", condition.message),
    });
}
