//! Pods in the sentences of logs and explanations.

use std::sync::Arc;

use super::pod::Pod;

const NAMED: usize = 3;

/// `pod a`, or `pods a, b, c and 4 more`.
pub fn name_some(pods: &[Arc<Pod>]) -> String {
    let mut names: Vec<_> = pods.iter().map(|pod| pod.name()).collect();
    names.sort_unstable();
    match names.len() {
        1 => format!("pod {}", names[0]),
        ..=NAMED => format!("pods {}", names.join(", ")),
        total => format!("pods {} and {} more", names[..NAMED].join(", "), total - NAMED),
    }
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
