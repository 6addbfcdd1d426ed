//! Which pods a rolling update takes next.

use std::sync::Arc;

use oarsman_core::controller::BURST;
use oarsman_core::object::Time;
use oarsman_core::pods::Pod;

use crate::ordinals::PodsByOrdinal;
use crate::set::RESIZE;

/// Under `OrderedReady` this is asked only when every pod is available.
pub fn rolling(pods: &PodsByOrdinal) -> Vec<Arc<Pod>> {
    let spec = &pods.set.spec;
    // A pod that is down already costs nothing to replace, and would otherwise use up the budget for ever.
    let (up, mut down): (Vec<_>, Vec<_>) = in_order(pods).into_iter().partition(|pod| PodsByOrdinal::is_ready(pod));
    if spec.max_unavailable().is_none() {
        // One at a time even so: a pod that is down for a moment must not follow another onto a broken revision.
        down.retain(|pod| !pod.is_terminal());
        down.truncate(usize::from(!is_replacing_one(pods)));
    }
    let budget = spec.max_unavailable().unwrap_or(1).saturating_sub(pods.unavailable());
    down.into_iter()
        .chain(up.into_iter().take(budget))
        .take(BURST)
        .cloned()
        .collect()
}

/// The outdated pods that an update reaches, from the top. Those that are being resized have begun, and come first.
pub fn in_order<'a>(pods: &PodsByOrdinal<'a>) -> Vec<&'a Arc<Pod>> {
    let reached = pods.in_range.range(pods.set.spec.updated_range());
    let mut outdated: Vec<_> = reached.rev().map(|(_, pod)| *pod).collect();
    outdated.retain(|pod| pods.is_outdated(pod) && pod.meta.deleted.is_none());
    outdated.sort_by_key(|pod| !RESIZE.is_marked(pod));
    outdated
}

/// Whether some pod is missing, is stopping, or is on the update revision and not yet available.
fn is_replacing_one(pods: &PodsByOrdinal) -> bool {
    let range = pods.set.spec.updated_range();
    let is_on_its_way = |pod: &Pod| pod.meta.deleted.is_some() || !pods.is_outdated(pod) && !pods.is_available(pod);
    let present = pods.in_range.range(range.clone());
    present.filter(|(_, pod)| !is_on_its_way(pod)).count() < range.len()
}

/// The highest updated pod that an unfinished rollout waits for.
pub fn awaited<'a>(pods: &PodsByOrdinal<'a>) -> Option<&'a Arc<Pod>> {
    let from_top = || {
        pods.in_range
            .range(pods.set.spec.updated_range())
            .rev()
            .map(|(_, pod)| *pod)
    };
    if !from_top().any(|pod| pods.is_outdated(pod)) {
        return None;
    }
    from_top().find(|pod| !pods.is_outdated(pod) && !pods.is_available(pod) && !pod.is_terminal())
}

/// For `oarsman/replace-stuck-pods-after`: the one outdated, unready pod to replace next.
///
/// Only a pod that can be recreated at once is replaced, which keeps it to one at a time.
pub fn stuck<'a>(pods: &PodsByOrdinal<'a>) -> Option<&'a Arc<Pod>> {
    let spec = &pods.set.spec;
    let is_on_its_way = |pod: &Pod| pod.meta.deleted.is_some() || !pods.is_outdated(pod) && !pods.is_available(pod);
    if pods.in_range.values().any(|pod| is_on_its_way(pod)) {
        return None;
    }
    let is_stuck =
        |ordinal: u32, pod: &Pod| spec.updated_range().contains(&ordinal) && !pod.ready && !pod.is_terminal();
    if spec.is_ordered() {
        // No ordinal above a missing or unavailable one would be recreated.
        for ordinal in spec.range() {
            let pod = *pods.in_range.get(&ordinal)?;
            if !pods.is_available(pod) {
                return is_stuck(ordinal, pod).then_some(pod);
            }
        }
        return None;
    }
    if pods.in_range.len() < spec.range().len() {
        return None;
    }
    let from_top = pods
        .in_range
        .iter()
        .rev()
        .filter(|(ordinal, pod)| is_stuck(**ordinal, pod));
    from_top.map(|(_, pod)| *pod).min_by_key(|pod| unready_since(pod))
}

pub fn unready_since(pod: &Pod) -> Time {
    pod.ready_changed.unwrap_or_default().max(pod.meta.created)
}
