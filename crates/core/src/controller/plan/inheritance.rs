//! Options that an owner gets from its controller or from its namespace, unless it has its own.

use std::sync::Arc;

use super::owner::{Inherited, Owner};
use super::watches::Watches;
use super::workload::Workload;
use crate::cache::{Annotated, Cache, Change};
use crate::controller::runtime::permission::Permission;
use crate::object::{Labels, Meta, ObjectKey, ResourceType};

/// The kinds that are inherited from, the nearest first.
#[derive(Default)]
pub(crate) struct Ancestors(Vec<Cache<Annotated>>);

impl Ancestors {
    pub fn permission(kind: &ResourceType) -> Permission {
        Permission::on(kind.clone(), &["list", "watch"]).because("For the annotations that workloads inherit.")
    }

    /// No sync runs before these are listed, since a default that is missed can cost a pod its life.
    pub fn follow<W: Workload>(kinds: &[ResourceType], watches: &mut Watches<W>) -> Self {
        let mut caches = Vec::new();
        for kind in kinds {
            let cache: Cache<Annotated> = watches.env.privileged_cache(kind);
            cache.keep_annotations(W::OPTIONS);
            let owners = watches.owners.clone();
            let waker = watches.waker();
            let is_namespace = *kind == ResourceType::NAMESPACE;
            cache.subscribe(move |change| {
                if matches!(change, Change::Updated { old, new } if old.annotations == new.annotations) {
                    return;
                }
                let ancestor = &change.object().meta;
                let heirs = if is_namespace {
                    owners.with_prefix(ancestor.name(), "")
                } else {
                    owners.owned_by(&ancestor.uid)
                };
                for heir in heirs {
                    waker.wake_as_backlog(&heir.meta.key);
                }
            });
            caches.push(cache);
        }
        Self(caches)
    }

    /// Those of the `known` options that the owner lacks and an ancestor has.
    pub fn options_for<Spec, Status>(&self, owner: &Owner<Spec, Status>, known: &[&'static str]) -> Vec<Inherited> {
        let mut inherited: Vec<Inherited> = Vec::new();
        for cache in &self.0 {
            let Some(key) = key_of_ancestor(&owner.meta, cache.resource()) else {
                continue;
            };
            let ancestor: Option<Arc<Annotated>> = cache.get(&key);
            let annotations: Labels = match ancestor {
                Some(ancestor) => ancestor.annotations.clone(),
                // It may opt out of what lies beyond it, and its arrival wakes the owner.
                None if cache.has_been_listed() => break,
                None => continue,
            };
            for name in known {
                let is_given = owner.annotations.get(name).is_some() || inherited.iter().any(|one| one.name == *name);
                if !is_given && let Some(value) = annotations.get(name) {
                    inherited.push(Inherited {
                        name,
                        value: value.into(),
                        from: format!("{} {}", cache.resource().kind(), key.name()),
                    });
                }
            }
        }
        inherited
    }
}

fn key_of_ancestor(owner: &Meta, kind: &ResourceType) -> Option<ObjectKey> {
    if *kind == ResourceType::NAMESPACE {
        return Some(ObjectKey::new("", owner.key.namespace()));
    }
    super::ownership::controller_key(kind, owner)
}
