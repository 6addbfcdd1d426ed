//! One step of a rollout. Both strategies want the new set full and the old ones empty, and differ in their limits.

use crate::set::desired_replicas;
use crate::sets::{Sets, SizedSet};

/// Resizes the sets. If the new one is to be created now, returns its size.
pub fn step(sets: &mut Sets) -> Option<i64> {
    let size_to_create = match sets.new {
        Some(_) => None,
        None => sets.size_to_create(),
    };
    let has_resized_new = fill_new(sets);
    if !has_resized_new {
        // Pods that are down go first.
        let spare = sets.spare_old_pods();
        let left = take_from_old(sets, spare, SizedSet::down);
        take_from_old(sets, left, SizedSet::size);
    }
    size_to_create
}

fn fill_new(sets: &mut Sets) -> bool {
    let wanted = sets.bounds.wanted;
    let Some((position, new)) = sets.new_position().zip(sets.new.as_mut()) else {
        return false;
    };
    // If it is paused while no set has a size, only this one can tell whether `replicas` has changed since.
    new.records_bounds |= !new.is_active() && desired_replicas(&new.set) != Some(wanted);
    let missing = wanted - new.size();
    sets.resize(position, missing) != 0
}

/// Takes up to `pods` from the old sets in order, and from each at most what it can `give`. Returns how many are left.
fn take_from_old(sets: &mut Sets, mut pods: i64, give: fn(&SizedSet) -> i64) -> i64 {
    let old = sets
        .with_positions()
        .filter(|(position, one)| Some(*position) != sets.new_position() && one.is_active());
    let offers: Vec<_> = old.map(|(position, one)| (position, give(one))).collect();
    for (position, offer) in offers {
        pods += sets.resize(position, -offer.min(pods));
    }
    pods
}
