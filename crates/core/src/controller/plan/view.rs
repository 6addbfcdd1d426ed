//! What [`Workload::observe`](crate::controller::Workload::observe) can learn beyond the contents of the caches: what is new.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::owner_state::OwnerState;
use super::ownership::{Candidates, controller_key};
use crate::cache::{Cache, Cached, Cursor, Group, Part};
use crate::object::{Meta, ObjectKey, ResourceType};

const ALL_PARTS: &[Part] = &[Part::Live, Part::Settled];

/// One owner's view of the caches.
pub struct View<'a> {
    resource: &'a ResourceType,
    owner: &'a Meta,
    state: &'a OwnerState,
    pub(crate) selector_can_change: bool,
}

/// Whether a sync reads the children that are [settled](Cached::is_settled), such as pods that have ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settled {
    /// They show only as news, once. A sync then costs nothing for them.
    Skip,
    /// They are members like any other.
    Read,
}

impl<'a> View<'a> {
    pub(crate) fn new(resource: &'a ResourceType, owner: &'a Meta, state: &'a OwnerState) -> Self {
        Self {
            resource,
            owner,
            state,
            selector_can_change: true,
        }
    }

    /// The objects in `cache` that are or may become the owner's. Call it once in a sync, since it uses up the news.
    pub fn children<C: Cached>(&self, cache: &Cache<C>, settled: Settled) -> Candidates<C> {
        let parts = match settled {
            Settled::Skip => &[Part::Live],
            Settled::Read => ALL_PARTS,
        };
        Candidates {
            owned: self.owned(cache, parts, Cursor::default()),
            ..self.changes(cache, &[Part::Settled])
        }
    }

    /// In place of [`children`](Self::children), for a workload that keeps them in its memory, so that a sync costs only
    /// what has changed. The members are then those that changed since the last plan. For an empty memory that is all.
    pub fn changed_children<C: Cached>(&self, cache: &Cache<C>) -> Candidates<C> {
        self.changes(cache, ALL_PARTS)
    }

    /// The [followed](crate::controller::Watches::follow) objects that have changed or gone since the last plan. It is `None`
    /// if all must be looked at: for an empty memory, and whenever `basis`, a hash of what they are judged by, is new.
    pub fn changed_keys<C: Cached>(&self, cache: &Cache<C>, basis: u64) -> Option<BTreeSet<ObjectKey>> {
        let mut term = self.state.term.lock();
        let progress = term.progress(&cache.watched());
        let keys = std::mem::take(&mut progress.changed_keys);
        (progress.basis.replace(basis) == Some(basis)).then_some(keys)
    }

    /// Owned children in the `unread` parts are offered for release until that has been made.
    fn changes<C: Cached>(&self, cache: &Cache<C>, unread: &[Part]) -> Candidates<C> {
        let mut term = self.state.term.lock();
        let progress = term.progress(&cache.watched());
        let changed = self.owned(cache, ALL_PARTS, progress.seen);

        // While the selector stays the same, only objects that changed can have a new membership.
        if self.selector_can_change && progress.generation != self.owner.generation {
            progress.generation = self.owner.generation;
            progress.claimed = Cursor::default();
        }
        let adoptable = if self.resource.is_namespaced() {
            vec![Group::Orphans(self.owner.key.namespace.clone())]
        } else {
            cache.orphan_groups()
        };
        let mut unclaimed: Vec<_> = adoptable
            .iter()
            .flat_map(|orphans| cache.group(orphans, ALL_PARTS, progress.claimed))
            .collect();
        unclaimed.extend(self.owned(cache, unread, progress.claimed));

        let mut gone = take(&mut progress.departed);
        let news = [&gone[..], &changed].concat();
        gone.extend(take(&mut progress.disowned));
        progress.seen = cache.cursor();
        Candidates {
            owned: changed,
            news,
            gone,
            unclaimed,
            created: take(&mut progress.created),
        }
    }

    /// What has been created since the last plan, in the form of [`Ownership::created`](crate::controller::Ownership::created).
    pub(crate) fn created<C: Cached>(&self, cache: &Cache<C>) -> Vec<Arc<C>> {
        let mut term = self.state.term.lock();
        let created = term.progress(&cache.watched()).created.iter();
        created.filter_map(|child| child.clone().downcast().ok()).collect()
    }

    /// The owner's children that changed or went since the last plan. The next plan sees them again.
    pub(crate) fn later_news<C: Cached>(&self, cache: &Cache<C>) -> Vec<Arc<C>> {
        let mut term = self.state.term.lock();
        let progress = term.progress(&cache.watched());
        let departed = progress
            .departed
            .iter()
            .filter_map(|child| child.clone().downcast().ok());
        departed.chain(self.owned(cache, ALL_PARTS, progress.seen)).collect()
    }

    pub(crate) fn owner(&self) -> &Meta {
        self.owner
    }

    fn owned<C: Cached>(&self, cache: &Cache<C>, parts: &[Part], since: Cursor) -> Vec<Arc<C>> {
        let mut children = cache.group(&Group::Owned(self.owner.uid.clone()), parts, since);
        // The index is by UID alone, which anyone can copy into a reference.
        children.retain(|child| controller_key(self.resource, child.meta()).as_ref() == Some(&self.owner.key));
        children
    }
}

fn take<C: Cached>(children: &mut Vec<Arc<dyn Any + Send + Sync>>) -> Vec<Arc<C>> {
    let children = std::mem::take(children).into_iter();
    children.filter_map(|child| child.downcast().ok()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    /// How many orphans each of two syncs is offered, when the spec changes between them and no orphan does.
    fn orphans_offered(selector_can_change: bool) -> [usize; 2] {
        let cache = Cache::<Meta>::new(ResourceType::POD);
        let orphan = json!({"metadata": {"name": "orphan", "uid": "orphan"}});
        cache.put(fixture::decode(&orphan), 1);
        let state = OwnerState::default();
        [1, 2].map(|generation| {
            let view = View {
                resource: &ResourceType::namespaced("v1", "Owner", "owners"),
                owner: &fixture::decode(&json!({"metadata": {"name": "o", "uid": "o", "generation": generation}})),
                state: &state,

                selector_can_change,
            };
            let offered = view.children(&cache, Settled::Skip).unclaimed.len();
            state.term.lock().mark_seen_as_claimed();
            offered
        })
    }

    #[test]
    fn a_new_spec_has_old_orphans_offered_again_only_if_its_selector_can_change() {
        assert_eq!(orphans_offered(true), [1, 1]);
        assert_eq!(orphans_offered(false), [1, 0]);
    }
}
