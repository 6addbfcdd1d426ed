//! Where a workload finds an owner's revisions, and which changes to them wake it.

use std::sync::Arc;

use super::canonical::name_prefix;
use super::revision::Revision;
use crate::cache::{Cache, Change};
use crate::controller::{Candidates, Permission, Watches, Workload};
use crate::object::{Meta, ResourceType};

/// The cache of revisions.
pub struct RevisionSource(Cache<Revision>);

/// The revisions that concern one owner.
pub struct RevisionSnapshot {
    /// Its own, and the orphans.
    pub candidates: Candidates<Revision>,
    /// Those whose names its next one could collide with, whoever owns them.
    pub namesakes: Vec<Arc<Revision>>,
}

impl RevisionSource {
    /// `describe` is for [`Watches::compare_writes`].
    pub fn new<W: Workload>(watches: &mut Watches<W>, describe: fn(&Revision) -> String) -> Self {
        let cache: Cache<Revision> = watches.env.cache(&ResourceType::CONTROLLER_REVISION);
        watches.compare_writes(&cache, describe);
        let waker = watches.waker();
        cache.subscribe(move |change| {
            let revision = &change.object().meta;
            let is_removed = matches!(change, Change::Removed(_));
            let is_free = is_removed || revision.controller.is_none();
            if is_free && let Some((namesake, _)) = revision.name().rsplit_once('-') {
                waker.wake(&revision.key.sibling(namesake));
            }
            // Its name may have been cut short.
            if let Some(owner) = &revision.controller {
                waker.wake(&revision.key.sibling(owner.name.clone()));
            }
        });
        Self(cache)
    }

    /// All that it takes to keep revisions.
    pub fn permissions() -> [Permission; 2] {
        [
            Permission::to_manage(ResourceType::CONTROLLER_REVISION),
            Permission::on(ResourceType::POD_TEMPLATE, &["create"])
                .because("Only as a dry run, to tell a default that the server has added to a template from an edit."),
        ]
    }

    /// For a workload's `observe`.
    pub fn observe(&self, owner: &Meta) -> RevisionSnapshot {
        let namespace = owner.key.namespace();
        RevisionSnapshot {
            candidates: Candidates::new(self.0.owned_by(&owner.uid), self.0.orphans(namespace)),
            namesakes: self.0.with_prefix(namespace, &name_prefix(owner.name())),
        }
    }
}
