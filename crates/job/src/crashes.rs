//! Why pods failed that the Job itself deletes: containers that restart in place, and pods that never start. Events keep that.

use std::cmp::Reverse;
use std::sync::Arc;

use oarsman_core::cache::Cache;
use oarsman_core::events::StoredEvent;
use oarsman_core::object::Meta;
use oarsman_core::pods::Pod;

pub const CONTAINER_FAILED: &str = "ContainerFailed";
pub const TIMED_OUT: &str = "PendingTimeout";
const NAMED: usize = 3;

/// A sentence for each of the few `pods` that have restarted most. It quotes the container, so it must not be logged.
pub fn describe(pods: &[Arc<Pod>]) -> Vec<(&Arc<Pod>, String)> {
    let mut crashed: Vec<_> = pods
        .iter()
        .filter(|pod| !pod.is_terminal())
        .filter_map(|pod| Some((pod, pod.last_crash.as_ref()?)))
        .collect();
    crashed.sort_by_key(|(pod, _)| (Reverse(pod.total_restarts), pod.name()));
    crashed.truncate(NAMED);
    crashed
        .into_iter()
        .map(|(pod, crash)| (pod, format!("pod {}: {crash}", pod.name())))
        .collect()
}

/// The sentences that events have kept.
pub fn recorded(events: &Cache<StoredEvent>, job: &Meta) -> Vec<String> {
    let mut events = events.owned_by(&job.uid);
    events.retain(|event| [CONTAINER_FAILED, TIMED_OUT].contains(&&*event.reason));
    events.sort_by_key(|event| Reverse(event.time));
    events.iter().take(NAMED).map(|event| event.message.clone()).collect()
}
