//! One step of a rollout, under `RollingUpdate` or `Recreate`.

use std::sync::Arc;

use oarsman_core::pods::Pod;

use crate::deployment::Bounds;
use crate::set::is_observed;
use crate::sets::{Sets, SizedSet};

/// Resizes the sets. If the new one is to be created now, returns its size.
pub fn roll(bounds: Bounds, sets: &mut Sets) -> Option<i64> {
    let room = (bounds.most - sets.total()).max(0);
    let Some(new) = &mut sets.new else {
        shrink_old(bounds, &mut sets.old, 0);
        return Some(room.min(bounds.wanted));
    };
    let size = (new.size + room).min(bounds.wanted);
    if size != new.size {
        new.resize(size);
        return None;
    }
    shrink_old(bounds, &mut sets.old, new.surely_available());
    None
}

/// The same under `Recreate`. `old_pods` are those of the old sets that have not ended.
pub fn recreate(bounds: Bounds, sets: &mut Sets, old_pods: &[Arc<Pod>]) -> Option<i64> {
    let is_old_version_gone = old_pods.is_empty() && sets.old.iter().all(is_empty);
    for old in sets.old.iter_mut().filter(|old| old.is_active()) {
        old.resize(0);
    }
    if !is_old_version_gone {
        return None;
    }
    match &mut sets.new {
        None => return Some(bounds.wanted),
        Some(new) if new.size != bounds.wanted => new.resize(bounds.wanted),
        Some(_) => {}
    }
    None
}

/// Whether it has no pod, and is not about to get one.
pub fn is_empty(one: &SizedSet) -> bool {
    one.size == 0 && one.set.spec.replicas == 0 && one.set.status.replicas == 0 && is_observed(&one.set)
}

fn shrink_old(bounds: Bounds, old: &mut [SizedSet], new_available: i64) {
    // Pods that are down go first, as many as could go if all old pods were up.
    let old_size: i64 = old.iter().map(|one| one.size).sum();
    let budget = old_size + new_available - bounds.least_available;
    take(old, budget, SizedSet::down);

    let old_available: i64 = old.iter().map(SizedSet::surely_available).sum();
    let spare = old_available + new_available - bounds.least_available;
    take(old, spare, |one| one.size);
}

/// Takes up to `pods` from the sets in order, and from each at most what it can `give`.
fn take(sets: &mut [SizedSet], mut pods: i64, give: fn(&SizedSet) -> i64) {
    for one in sets {
        let taken = give(one).min(pods);
        if taken > 0 {
            one.resize(one.size - taken);
            pods -= taken;
        }
    }
}
