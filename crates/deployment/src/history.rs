//! Old sets as history: dropping the oldest, and the annotation that rolls back to one.

use std::sync::Arc;

use oarsman_core::object::length;

use crate::annotations::{ROLLBACK_TO, number};
use crate::deployment::Deployment;
use crate::set::{ReplicaSet, revision};
use crate::sets::Sets;
use crate::strategy::is_empty;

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

/// The old sets beyond `revisionHistoryLimit`. One that still has pods is skipped, and no other goes in its place.
pub fn expired(deployment: &Deployment, sets: &Sets) -> Vec<Arc<ReplicaSet>> {
    let Some(limit) = deployment.spec.revision_history_limit else {
        return Vec::new();
    };
    let mut old: Vec<_> = sets.old.iter().filter(|one| one.set.meta.deleted.is_none()).collect();
    old.sort_by_key(|one| revision(&one.set));
    old.truncate(old.len().saturating_sub(length(limit)));
    old.retain(|one| is_empty(one));
    old.iter().map(|one| one.set.clone()).collect()
}
