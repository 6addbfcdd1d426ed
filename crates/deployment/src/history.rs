//! Old sets as history: dropping the oldest, and the annotation that rolls back to one.

use std::sync::Arc;

use oarsman_core::object::length;

use crate::annotations::{ROLLBACK_TO, number};
use crate::conditions::Progress;
use crate::deployment::Deployment;
use crate::labels;
use crate::set::{ReplicaSet, revision};
use crate::sets::{Sets, SizedSet};

/// What `deprecated.deployment.rollback.to` comes to. In every case the annotation is then removed.
pub enum Rollback {
    To(Arc<ReplicaSet>),
    /// The Deployment has the template of this revision already.
    Unchanged(i64),
    NotFound,
}

pub fn rollback(deployment: &Deployment, sets: &Sets) -> Option<Rollback> {
    let asked = number(&deployment.annotations, ROLLBACK_TO)?;
    if asked == sets.new_revision() {
        return Some(Rollback::Unchanged(asked));
    }
    let mut old = sets.old.iter().map(|one| &one.set).filter(|set| revision(set) > 0);
    let found = match asked {
        0 => old.max_by_key(|set| revision(set)),
        _ => old.find(|set| revision(set) == asked),
    };
    Some(found.map_or(Rollback::NotFound, |set| Rollback::To(set.clone())))
}

/// The lowest revisions beyond `revisionHistoryLimit`. A set that has pods stays, and until the rollout is complete so does
/// the last that worked.
pub fn expired(deployment: &Deployment, sets: &Sets) -> Vec<Arc<ReplicaSet>> {
    let Some(limit) = deployment.spec.revision_history_limit else {
        return Vec::new();
    };
    let mut old: Vec<_> = sets.old.iter().filter(|one| one.set.meta.deleted.is_none()).collect();
    let excess = old.len().saturating_sub(length(limit));
    if !is_at_rest(deployment, sets) {
        let last_good = old.iter().filter_map(|one| worked_as(deployment, one)).max();
        // Nothing is known of a set that upstream has resized last.
        let may_be_last_good = |one: &SizedSet| match worked_as(deployment, one) {
            None => labels::stands_for(&one.set).is_none() && Some(revision(&one.set)) > last_good,
            worked => worked == last_good,
        };
        old.retain(|one| !may_be_last_good(one));
    }
    old.retain(|one| one.is_empty());
    old.sort_by_key(|one| revision(&one.set));
    old.iter().take(excess).map(|one| one.set.clone()).collect()
}

pub fn is_at_rest(deployment: &Deployment, sets: &Sets) -> bool {
    sets.new.is_some() && deployment.status.is_complete(deployment)
}

/// The last revision as which the set had all its pods available, or completed a rollout.
pub fn worked_as(deployment: &Deployment, one: &SizedSet) -> Option<i64> {
    let set = &one.set;
    let has_completed = Progress::about(&deployment.status.conditions, one.name()) == Some(Progress::Complete);
    let works = set.spec.replicas > 0 && (has_completed || set.status.available_replicas >= set.spec.replicas);
    works.then(|| revision(set)).or(labels::worked_as(set))
}
