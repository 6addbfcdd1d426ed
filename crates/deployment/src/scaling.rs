//! Following a change of `replicas` with the sets that there are. This never creates one.

use std::cmp::Reverse;

use crate::annotations::{MAX_REPLICAS, number};
use crate::deployment::Deployment;
use crate::set::{desired_replicas, revision};
use crate::sets::{Position, Sets, SizedSet};

/// Whether `replicas` has changed since the sets were last sized. Unless it is paused, the rollout sees to doubtful cases.
pub fn is_due(deployment: &Deployment, sets: &Sets) -> bool {
    let wanted = sets.bounds.wanted;
    let is_paused = deployment.spec.paused;
    let is_outdated = |one: &SizedSet| desired_replicas(&one.set).map_or(is_paused, |desired| desired != wanted);
    if sets.total() == 0 {
        return is_paused && latest(sets).is_some_and(|(_, latest)| is_outdated(latest));
    }
    sets.all().any(|one| one.is_active() && is_outdated(one))
}

/// Does nothing while the limits allow only a part, since each set that is resized records that the scaling is done.
pub fn scale(deployment: &Deployment, sets: &mut Sets) {
    let wanted = sets.bounds.wanted;
    let latest = latest(sets).map(|(position, _)| position);
    let mut scaled = sets.clone();
    let mut active: Vec<_> = sets.with_positions().filter(|(_, one)| one.is_active()).collect();
    let total = if active.len() > 1 && wanted > 0 {
        sets.bounds.most
    } else {
        wanted
    };
    let change = total - sets.total();

    // The largest go first. Of equals, the younger gains first and the older loses first.
    active.sort_by(|(_, a), (_, b)| a.age().cmp(&b.age()));
    if change > 0 {
        active.reverse();
    }
    active.sort_by_key(|(_, one)| Reverse(one.size()));

    let mut remaining = change;
    for (position, one) in &active {
        let share = share(deployment, total, one).clamp(remaining.min(0), remaining.max(0));
        remaining -= scaled.resize(*position, share);
    }
    for (position, _) in &active {
        remaining -= scaled.resize(*position, remaining);
    }
    if active.is_empty()
        && let Some(position) = sets.new_position().or(latest)
    {
        remaining -= scaled.resize(position, remaining);
    }
    if remaining != 0 {
        return;
    }
    for ((position, before), after) in sets.with_positions().zip(scaled.all_mut()) {
        after.records_bounds |= before.is_active() || Some(position) == latest;
    }
    *sets = scaled;
}

/// The set that was last rolled to.
fn latest(sets: &Sets) -> Option<(Position, &SizedSet)> {
    sets.with_positions().max_by_key(|(_, one)| revision(&one.set))
}

/// By how much a set must change to keep its share of `total` pods, so that scaling favours neither version.
fn share(deployment: &Deployment, total: i64, one: &SizedSet) -> i64 {
    let recorded = number(&one.set.annotations, MAX_REPLICAS).and_then(|most| i32::try_from(most).ok());
    let total_before = i64::from(recorded.filter(|most| *most > 0).unwrap_or(deployment.status.replicas));
    if total_before <= 0 {
        return 0;
    }
    let rounded = (one.size() * total + total_before / 2) / total_before;
    rounded - one.size()
}
