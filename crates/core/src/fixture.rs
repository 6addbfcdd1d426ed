//! Builds the inputs of `plan` functions, for table tests. It needs the feature `fixture`.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::cache::Cached;
use crate::controller::Candidates;
use crate::object::{Decoder, Time};
use crate::pods::{Phase, Pod};

/// The time at which the tables are planned.
pub const NOW: Time = Time::from_seconds(1_000_000);

/// An owner, a pod or any other cached object, from its JSON.
///
/// # Panics
/// If the JSON does not fit `T`.
pub fn decode<T: Cached>(json: &Value) -> T {
    T::decode(json.to_string().as_bytes(), &mut Decoder::default()).expect("the fixture is malformed")
}

/// An owned pod labelled `app=a` whose UID is its name, in `phase` since `NOW`. If it is running, it is ready.
pub fn pod(name: &str, phase: Phase) -> Pod {
    let owner = json!({"apiVersion": "v1", "kind": "Owner", "name": "owner", "uid": "owner", "controller": true});
    let metadata = json!({
        "name": name, "uid": name, "labels": {"app": "a"}, "creationTimestamp": NOW, "ownerReferences": [owner],
    });
    let has_run = phase != Phase::Pending;
    Pod {
        phase,
        ready: phase == Phase::Running,
        ready_changed: Some(NOW),
        has_run,
        start_time: has_run.then_some(NOW),
        ..decode(&json!({"metadata": metadata}))
    }
}

/// Children that the owner controls, as its first sync sees them.
pub fn owned<C: Cached>(children: impl IntoIterator<Item = C>) -> Candidates<C> {
    Candidates::new(children.into_iter().map(Arc::new).collect(), Vec::new())
}

/// For comparing lists of children.
pub fn names<C: Cached>(children: &[Arc<C>]) -> Vec<&str> {
    children.iter().map(|child| child.meta().name()).collect()
}
