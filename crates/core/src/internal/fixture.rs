//! Builds the inputs of `plan` functions, for their table tests.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Cached, Interner, Phase, Pod, Pods, Time};

/// The time at which the tables are planned.
pub const NOW: Time = Time::from_seconds(1_000_000);

/// # Panics
/// If the test's JSON does not fit `T`.
pub fn decode<T: Cached>(json: &Value) -> T {
    T::decode(json.to_string().as_bytes(), &mut Interner::default()).expect("the fixture is malformed")
}

/// A pod labelled `app=a` whose UID is its name, in `phase` since `NOW`. If it is running, it is ready.
pub fn pod(name: &str, phase: Phase) -> Pod {
    let mut pod: Pod =
        decode(&json!({"metadata": {"name": name, "uid": name, "labels": {"app": "a"}, "creationTimestamp": NOW}}));
    (pod.phase, pod.ready, pod.ready_changed) = (phase, phase == Phase::Running, Some(NOW));
    (pod.has_run, pod.start_time) = (phase != Phase::Pending, (phase != Phase::Pending).then_some(NOW));
    pod
}

/// As a first sync sees them.
pub fn pods(pods: impl IntoIterator<Item = Pod>) -> Pods {
    let members: Vec<_> = pods.into_iter().map(Arc::new).collect();
    Pods { news: members.clone(), members }
}

pub fn names(pods: &[Arc<Pod>]) -> Vec<&str> {
    pods.iter().map(|pod| pod.name()).collect()
}
