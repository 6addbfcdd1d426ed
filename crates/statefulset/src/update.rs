//! Which pods a rolling update deletes.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::internal::{BURST, Pod, Time};

use crate::roster::Roster;

/// Under `OrderedReady` this is asked only when every pod is available.
pub fn rolling(roster: &Roster) -> Vec<Arc<Pod>> {
    let spec = &roster.set.spec;
    let replaceable = |pod: &Pod| roster.is_outdated(pod) && pod.meta.deleted.is_none();
    let Some(most) = spec.max_unavailable() else {
        // One at a time from the top. The first pod that is missing, or updated but unavailable, ends the scan.
        let from_top = spec.updated_range().rev().map_while(|ordinal| roster.in_range.get(&ordinal).copied());
        let first = from_top.into_iter().find(|pod| replaceable(pod) || !roster.is_available(pod));
        return first.filter(|pod| replaceable(pod)).into_iter().cloned().collect();
    };
    // A pod that is down already costs nothing to replace, and would otherwise use up the budget for ever.
    let outdated =
        roster.in_range.range(spec.updated_range()).rev().map(|(_, pod)| *pod).filter(|pod| replaceable(pod));
    let (up, down): (Vec<_>, Vec<_>) = outdated.partition(|pod| roster.is_available(pod));
    let budget = most.saturating_sub(roster.unavailable());
    down.into_iter().chain(up.into_iter().take(budget)).take(BURST).cloned().collect()
}

/// The highest updated pod that an unfinished rollout waits for.
pub fn awaited<'a>(roster: &Roster<'a>) -> Option<&'a Arc<Pod>> {
    let pods = || roster.in_range.range(roster.set.spec.updated_range()).rev().map(|(_, pod)| *pod);
    let awaited = pods().find(|pod| !roster.is_outdated(pod) && !roster.is_available(pod) && !pod.is_terminal());
    awaited.filter(|_| pods().any(|pod| roster.is_outdated(pod)))
}

/// For `oarsman/replace-stuck-pods-after`: the one outdated, unready pod to replace next, and when.
pub fn stuck(roster: &Roster, after: Duration) -> Option<(Arc<Pod>, Time)> {
    let (spec, pods) = (&roster.set.spec, || roster.in_range.iter().map(|(ordinal, pod)| (*ordinal, *pod)));
    if pods().any(|(_, pod)| pod.meta.deleted.is_some() || !roster.is_outdated(pod) && !roster.is_available(pod)) {
        return None;
    }
    let is_stuck =
        |(ordinal, pod): &(u32, &Arc<Pod>)| spec.updated_range().contains(ordinal) && !pod.ready && !pod.is_terminal();
    let due = |pod: &Pod| pod.ready_changed.unwrap_or_default().max(pod.meta.created) + after;
    // Only a pod that can be recreated at once is replaced, which keeps it to one at a time.
    let (_, pod) = match spec.is_ordered() {
        true => {
            let (position, first) = pods().enumerate().find(|(_, (_, pod))| !roster.is_available(pod))?;
            Some(first).filter(|first| is_stuck(first) && (first.0 - spec.range().start) as usize == position)?
        }
        false if roster.in_range.len() < spec.range().len() => return None,
        false => pods().rev().filter(is_stuck).min_by_key(|(_, pod)| due(pod))?,
    };
    Some((pod.clone(), due(pod)))
}
