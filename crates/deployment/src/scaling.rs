//! Following a change of `replicas` with the sets that there are. This never creates one.

use std::cmp::Reverse;

use crate::annotations::{MAX_REPLICAS, number};
use crate::deployment::{Bounds, Deployment};
use crate::set::desired_replicas;
use crate::sets::{Sets, SizedSet};

/// Whether `replicas` has changed since some active set was last resized.
pub fn is_due(deployment: &Deployment, sets: &Sets) -> bool {
    let wanted = deployment.spec.bounds().wanted;
    sets.all()
        .any(|one| one.is_active() && desired_replicas(&one.set).is_some_and(|desired| desired != wanted))
}

pub fn scale(deployment: &Deployment, sets: &mut Sets) {
    let bounds = deployment.spec.bounds();
    let is_saturated = sets.new.as_ref().is_some_and(|new| {
        [Some(new.size), desired_replicas(&new.set), Some(new.surely_available())] == [Some(bounds.wanted); 3]
    });
    match sets.all().filter(|one| one.is_active()).count() {
        0 if bounds.wanted == 0 => {}
        0 => {
            if let Some(latest) = sets.new.as_mut().or(sets.old.last_mut()) {
                latest.resize(bounds.wanted);
            }
        }
        1 => {
            for sole in active(sets) {
                sole.resize(bounds.wanted);
            }
        }
        _ if is_saturated => {
            for old in sets.old.iter_mut().filter(|old| old.is_active()) {
                old.resize(0);
            }
        }
        _ if deployment.spec.is_recreate() => {}
        _ => scale_in_proportion(deployment, bounds, active(sets)),
    }
}

fn active(sets: &mut Sets) -> Vec<&mut SizedSet> {
    let all = sets.new.iter_mut().chain(&mut sets.old);
    all.filter(|one| one.is_active()).collect()
}

/// Keeps each set's share, so that scaling in mid-rollout favours neither version.
fn scale_in_proportion(deployment: &Deployment, bounds: Bounds, mut sets: Vec<&mut SizedSet>) {
    let allowed = if bounds.wanted == 0 { 0 } else { bounds.most };
    let change = allowed - sets.iter().map(|one| one.size).sum::<i64>();

    // The largest go first. Of equals, the younger gains first and the older loses first.
    sets.sort_by(|a, b| a.age().cmp(&b.age()));
    if change > 0 {
        sets.reverse();
    }
    sets.sort_by_key(|one| Reverse(one.size));

    let mut remaining = change;
    for one in &mut sets {
        let share = share(deployment, allowed, one);
        let taken = match remaining {
            0 => 0,
            _ if change > 0 => share.min(remaining),
            _ => share.max(remaining),
        };
        one.resize(one.size + taken);
        remaining -= taken;
    }
    if let Some(largest) = sets.first_mut() {
        largest.resize(largest.size + remaining);
    }
}

/// By how much a set must change to keep its share of `allowed` pods.
fn share(deployment: &Deployment, allowed: i64, one: &SizedSet) -> i64 {
    if allowed == 0 {
        return -one.size;
    }
    let recorded = number(&one.set.annotations, MAX_REPLICAS).and_then(|most| i32::try_from(most).ok());
    let allowed_before = i64::from(recorded.filter(|most| *most > 0).unwrap_or(deployment.status.replicas));
    if allowed_before <= 0 {
        return 0;
    }
    let rounded = (one.size * allowed + allowed_before / 2) / allowed_before;
    rounded - one.size
}
