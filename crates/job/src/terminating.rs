//! `oarsman/terminating-timeout`: pods that never stop, as on a lost node.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::object::Time;
use oarsman_core::pods::{Phase, Pod};

/// Makes the `pods` that are still terminating `limit` after their deletion time look failed, and returns those. For
/// the others, the time at which they will be goes into `timers`.
pub fn give_up_on(pods: &mut [Arc<Pod>], limit: Duration, now: Time, timers: &mut Vec<Time>) -> Vec<Arc<Pod>> {
    let mut given_up = Vec::new();
    for pod in pods.iter_mut().filter(|pod| !pod.is_terminal()) {
        let Some(deleted) = pod.meta.deleted else { continue };
        if now < deleted + limit {
            timers.push(deleted + limit);
            continue;
        }
        Arc::make_mut(pod).phase = Phase::Failed;
        given_up.push(pod.clone());
    }
    given_up
}
