//! Garbage collection by owner reference and by namespace. It runs to completion after every request.

use oarsman_core::object::OwnerRef;
use oarsman_core::{ApiError, Cause, ObjectKey, Propagation, Request, ResourceType, Status};
use serde_json::json;

use super::State;
use super::store::{Id, Stored};

pub const ORPHAN: &str = "orphan";
pub const FOREGROUND: &str = "foregroundDeletion";

impl State {
    /// Notes who may be affected by a write to `id` that is about to happen.
    pub(super) fn suspect_around(&mut self, id: &Id) {
        if let Some(stored) = self.store.get(id) {
            let owners = stored.owners.iter().filter_map(|owner| self.store.by_uid(&owner.uid));
            let waiting = owners.filter(|owner| self.store.get(owner).is_some_and(|owner| owner.terminating));
            self.suspects.extend(waiting.cloned());
            self.former_owners.push((id.clone(), stored.uid.clone()));
        }
        self.suspects.extend(self.terminating_namespace(id));
        self.suspects.push(id.clone());
    }

    pub(super) fn collect_garbage(&mut self) {
        while !self.suspects.is_empty() {
            let mut suspects = std::mem::take(&mut self.suspects);
            for (id, uid) in std::mem::take(&mut self.former_owners) {
                if self
                    .store
                    .get(&id)
                    .is_none_or(|stored| stored.uid != uid || stored.waits_for(FOREGROUND))
                {
                    suspects.extend(self.store.dependents(&uid).cloned());
                }
            }
            suspects.sort();
            suspects.dedup();
            for id in &suspects {
                self.collect_dependent(id);
                self.finalize_owner(id);
                self.empty_namespace(id);
            }
        }
    }

    fn collect_dependent(&mut self, id: &Id) {
        let Some(stored) = self.store.get(id).filter(|stored| !stored.terminating).cloned() else {
            return;
        };
        let solid: Vec<_> = stored.owners.iter().filter(|owner| self.is_solid(owner)).collect();
        match solid.len() {
            all if all == stored.owners.len() => {}
            0 => self.remove(id, &stored),
            _ => self.as_system(&Request::merge_patch(
                &id.0,
                &id.1,
                &json!({"metadata": {"ownerReferences": solid}}),
            )),
        }
    }

    /// An owner of a kind that this server has never seen cannot be looked up, and so counts as present.
    fn is_solid(&self, owner: &OwnerRef) -> bool {
        match self.store.by_uid(&owner.uid).and_then(|id| self.store.get(id)) {
            Some(stored) => !stored.waits_for(FOREGROUND),
            None => !self.store.resources().any(|resource| owner.is_a(resource)),
        }
    }

    fn finalize_owner(&mut self, id: &Id) {
        let Some(owner) = self.store.get(id).cloned() else {
            return;
        };
        let blocks = |dependent: &Id| {
            let mut references = self.store.get(dependent).into_iter().flat_map(|stored| &stored.owners);
            references.any(|reference| reference.uid == owner.uid && reference.block_owner_deletion == Some(true))
        };
        let finalizer = if owner.waits_for(ORPHAN) {
            for (resource, key) in self.store.dependents(&owner.uid).cloned().collect::<Vec<_>>() {
                let stored = self.store.get(&(resource.clone(), key.clone()));
                let rest: Vec<_> = stored
                    .iter()
                    .flat_map(|stored| &stored.owners)
                    .filter(|other| other.uid != owner.uid)
                    .collect();
                self.as_system(&Request::merge_patch(
                    &resource,
                    &key,
                    &json!({"metadata": {"ownerReferences": rest}}),
                ));
            }
            ORPHAN
        } else if owner.waits_for(FOREGROUND) && !self.store.dependents(&owner.uid).any(blocks) {
            FOREGROUND
        } else {
            return;
        };
        let rest: Vec<_> = owner.finalizers.iter().filter(|other| *other != finalizer).collect();
        self.as_system(&Request::merge_patch(
            &id.0,
            &id.1,
            &json!({"metadata": {"finalizers": rest}}),
        ));
    }

    fn empty_namespace(&mut self, id: &Id) {
        let Some(namespace) = self
            .store
            .get(id)
            .filter(|stored| id.0 == namespaces() && stored.terminating)
            .cloned()
        else {
            return;
        };
        for inside in self.contents(id.1.name()) {
            if let Some(stored) = self.store.get(&inside).filter(|stored| !stored.terminating).cloned() {
                self.remove(&inside, &stored);
            }
        }
        self.remove(id, &namespace);
    }

    pub(super) fn contents(&self, namespace: &str) -> Vec<Id> {
        let inside = |resource: &ResourceType| {
            self.store
                .scan(resource, namespace)
                .map(|(key, _)| (resource.clone(), key.clone()))
                .collect::<Vec<_>>()
        };
        self.store.resources().flat_map(inside).collect()
    }

    pub(super) fn admit_to_namespace(&self, id: &Id) -> Result<(), ApiError> {
        let Some((_, namespace)) = self.terminating_namespace(id) else {
            return Ok(());
        };
        let message = format!("unable to create new content in namespace {namespace} because it is being terminated");
        let mut status = Status::new(403, "Forbidden", &message);
        status.causes.push(Cause {
            reason: "NamespaceTerminating".into(),
            field: "metadata.namespace".into(),
            message,
        });
        Err(status.into())
    }

    fn terminating_namespace(&self, inside: &Id) -> Option<Id> {
        let id = (namespaces(), ObjectKey::new("", inside.1.namespace()));
        self.store
            .get(&id)
            .is_some_and(|namespace| namespace.terminating)
            .then_some(id)
    }

    fn remove(&mut self, id: &Id, stored: &Stored) {
        self.as_system(&Request::delete(&id.0, &id.1, &stored.uid, Propagation::Background));
    }

    /// The request is built from the store under its lock, so it can only fail if there is nothing left to do.
    pub(super) fn as_system(&mut self, request: &Request) {
        let _ = self.handle(&"system".into(), request);
    }
}

impl Stored {
    fn waits_for(&self, finalizer: &str) -> bool {
        self.terminating && self.finalizers.iter().any(|held| held == finalizer)
    }
}

fn namespaces() -> ResourceType {
    ResourceType::cluster_scoped("v1", "Namespace", "namespaces")
}
