//! Which children are an owner's: adoption and release. [`Ownership::plan`] decides, and [`Plan::own`] makes writes of that.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::stages::{OnFailure, Plan};
use super::write::{Change, Write};
use crate::api::Request;
use crate::cache::{Cache, Cached};
use crate::controller::runtime::forecast::Action;
use crate::object::{Meta, ObjectKey, ResourceType, Str};

/// How an owner sees an object that it controls, or that nobody does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Membership {
    /// Kept, or adopted.
    Member,
    /// Released, or left an orphan.
    Stranger,
    /// Neither counted nor touched.
    Ignored,
}

/// The objects of one kind that are or may become an owner's. [`View::children`](crate::controller::View::children) finds them.
#[derive(Debug)]
pub struct Candidates<C> {
    pub(crate) owned: Vec<Arc<C>>,
    /// Owned objects that changed or went since the last sync.
    pub(crate) news: Vec<Arc<C>>,
    pub(crate) gone: Vec<Arc<C>>,
    /// Orphans, and owned objects that `owned` may lack, whose membership has yet to be acted on.
    pub(crate) unclaimed: Vec<Arc<C>>,
    pub(crate) created: Vec<Arc<C>>,
}

/// An owner's children of one kind, and the writes that make their owner references right.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ownership<C> {
    /// Its children once `adopt` and `release` are done, in no meaningful order.
    pub members: Vec<Arc<C>>,
    /// Members that changed or went since the last sync, settled or not. After a restart, all that it controls.
    pub news: Vec<Arc<C>>,
    /// Objects that it controlled at the last sync, or has since, and that have gone or have got another controller.
    pub gone: Vec<Arc<C>>,
    /// What it created since the last plan, members or not, with only the metadata that the server stored. It stays
    /// empty for a type that cannot be decoded from that.
    pub created: Vec<Arc<C>>,
    /// Orphans that belong to it.
    pub adopt: Vec<Arc<C>>,
    /// Objects that it controls and that no longer belong to it.
    pub release: Vec<Arc<C>>,
    /// In place of `release` while the owner is being deleted, when they are left to the garbage collector.
    pub abandon: Vec<Arc<C>>,
    owner_uid: Str,
}

/// What else changes in a child's metadata along with its owner reference.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OwnershipPatches {
    /// Added at adoption, and removed at release.
    pub finalizers: Vec<&'static str>,
    /// Added at adoption.
    pub annotations: BTreeMap<&'static str, String>,
}

impl<C: Cached> Candidates<C> {
    /// From the objects that the owner controls and the orphans of its namespace, all of them news.
    pub fn new(owned: Vec<Arc<C>>, orphans: Vec<Arc<C>>) -> Self {
        Self {
            news: owned.clone(),
            owned,
            gone: Vec::new(),
            unclaimed: orphans,
            created: Vec::new(),
        }
    }

    /// Every object that a plan could find to be a member.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<C>> {
        self.owned
            .iter()
            .chain(self.unclaimed.iter().filter(|child| child.meta().controller.is_none()))
    }
}

impl<C: Cached> Ownership<C> {
    /// Sorts `candidates` by `membership`. An owner that is being deleted neither adopts nor releases.
    pub fn plan(owner: &Meta, candidates: &Candidates<C>, membership: impl Fn(&C) -> Membership) -> Self {
        let mut members = Vec::with_capacity(candidates.owned.len());
        let mut adopt = Vec::new();
        // By UID, since an object can be both owned and unclaimed.
        let mut strangers = BTreeMap::new();
        for child in &candidates.owned {
            match membership(child) {
                Membership::Member => members.push(child.clone()),
                Membership::Stranger => _ = strangers.insert(&child.meta().uid, child.clone()),
                Membership::Ignored => {}
            }
        }
        for child in &candidates.unclaimed {
            let meta = child.meta();
            let is_orphan = meta.controller.is_none();
            match membership(child) {
                Membership::Member if is_orphan && meta.deleted.is_none() && owner.deleted.is_none() => {
                    adopt.push(child.clone());
                }
                Membership::Stranger if !is_orphan => _ = strangers.insert(&meta.uid, child.clone()),
                _ => {}
            }
        }
        members.extend(adopt.iter().cloned());
        let news = candidates
            .news
            .iter()
            .filter(|child| membership(child) == Membership::Member)
            .cloned()
            .collect();
        let mut release: Vec<_> = strangers.into_values().collect();
        let mut abandon = Vec::new();
        if owner.deleted.is_some() {
            abandon.append(&mut release);
        }
        Self {
            members,
            news,
            gone: candidates.gone.clone(),
            created: candidates.created.clone(),
            adopt,
            release,
            abandon,
            owner_uid: owner.uid.clone(),
        }
    }

    /// The writes that make the owner references right, by strategic merge patch.
    pub fn writes(&self, kind: &ResourceType, patches: &OwnershipPatches) -> Vec<Write> {
        let mut writes = Vec::new();
        for child in &self.release {
            writes.push(self.release(kind, child.meta(), patches));
        }
        for orphan in &self.adopt {
            writes.push(adoption(kind, orphan.meta(), patches));
        }
        // A finalizer left on a child that is no longer a member would hang a foreground deletion.
        for child in self.abandon.iter().map(|child| child.meta()) {
            let held = patches.finalizers.iter().filter(|name| child.finalizers.contains(name));
            writes.extend(held.map(|name| Write::remove_finalizer(kind, child, name)));
        }
        writes
    }

    fn release(&self, kind: &ResourceType, child: &Meta, patches: &OwnershipPatches) -> Write {
        let mut metadata = json!({"uid": child.uid, "ownerReferences": [{"$patch": "delete", "uid": self.owner_uid}]});
        if !patches.finalizers.is_empty() {
            metadata["$deleteFromPrimitiveList/finalizers"] = json!(patches.finalizers);
        }
        let request = Request::strategic_patch(kind, &child.key, &json!({"metadata": metadata}));
        Write::new(
            Action::Release,
            Change::Existing {
                object: child.clone(),
                request,
            },
        )
    }
}

impl<S, D> Plan<S, D> {
    /// Adds the adoptions and releases of these children. Call it first: after an adoption the rest of the plan waits
    /// for the next sync, and after a failure it is given up.
    pub fn own<C: Cached>(&mut self, kind: &ResourceType, children: &Ownership<C>) {
        self.send_or(OnFailure::GiveUp, children.writes(kind, &OwnershipPatches::default()));
    }
}

impl Write {
    /// For an adoption: sets this label along with the owner reference, or removes it for `None`.
    pub fn labelling(mut self, name: &str, value: impl Into<Option<String>>) -> Self {
        if let Change::Adopt { metadata, .. } = &mut self.change {
            metadata["labels"][name] = json!(value.into());
        }
        self
    }
}

fn adoption(kind: &ResourceType, orphan: &Meta, patches: &OwnershipPatches) -> Write {
    let mut metadata = json!({"uid": orphan.uid});
    if !patches.finalizers.is_empty() {
        metadata["finalizers"] = json!(patches.finalizers);
    }
    if !patches.annotations.is_empty() {
        metadata["annotations"] = json!(patches.annotations);
    }
    let change = Change::Adopt {
        kind: kind.clone(),
        object: orphan.clone(),
        metadata,
    };
    // A stale owner would take back what its orphaning deletion has just let go.
    Write::new(Action::Adopt, change).confirmed()
}

/// The name of the child's controller, if that is of this kind.
pub(crate) fn controller_key(kind: &ResourceType, child: &Meta) -> Option<ObjectKey> {
    let reference = child.controller.as_ref().filter(|reference| reference.is_a(kind))?;
    if kind.is_namespaced() {
        Some(child.key.sibling(reference.name.clone()))
    } else {
        Some(ObjectKey::new("", reference.name.clone()))
    }
}

/// The owner in `owners` that controls the child.
pub(crate) fn controller_of<O: Cached>(owners: &Cache<O>, child: &Meta) -> Option<Arc<O>> {
    let owner = owners.get(&controller_key(owners.resource(), child)?)?;
    (owner.meta().uid == child.controller.as_ref()?.uid).then_some(owner)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controller::plan::words;
    use crate::fixture::{self, NOW};

    /// Its name says its membership, and it is an orphan unless `owned`.
    fn child(name: &str, owned: bool) -> Arc<Meta> {
        let reference = json!({"apiVersion": "v1", "kind": "K", "name": "o", "uid": "o", "controller": owned});
        let mut meta: Meta =
            fixture::decode(&json!({"metadata": {"name": name, "uid": name, "ownerReferences": [reference]}}));
        meta.deleted = name.ends_with("deleted").then_some(NOW);
        Arc::new(meta)
    }

    fn plan(owner: &Meta) -> Ownership<Meta> {
        let owned = ["member", "member-deleted", "stranger", "ignored"].map(|name| child(name, true));
        let orphans = ["member-orphan", "member-orphan-deleted", "stranger-orphan"].map(|name| child(name, false));
        let membership = |child: &Meta| match child.name().split('-').next() {
            Some("member") => Membership::Member,
            Some("stranger") => Membership::Stranger,
            _ => Membership::Ignored,
        };
        Ownership::plan(owner, &Candidates::new(owned.into(), orphans.into()), membership)
    }

    fn in_words(ownership: &Ownership<Meta>) -> Vec<String> {
        words::to_do(
            ownership
                .writes(&ResourceType::POD, &OwnershipPatches::default())
                .iter(),
        )
    }

    fn names(children: &[Arc<Meta>]) -> Vec<&str> {
        children.iter().map(|child| child.name()).collect()
    }

    #[test]
    fn matching_orphans_are_adopted_and_strangers_released() {
        let ownership = plan(&child("owner", false));
        assert_eq!(names(&ownership.members), ["member", "member-deleted", "member-orphan"]);
        assert_eq!(
            in_words(&ownership),
            ["release pod stranger", "adopt pod member-orphan"]
        );
    }

    #[test]
    fn an_orphan_becomes_news_only_once_it_is_adopted() {
        assert_eq!(names(&plan(&child("owner", false)).news), ["member", "member-deleted"]);
    }

    #[test]
    fn an_owner_that_is_being_deleted_neither_adopts_nor_releases() {
        let ownership = plan(&child("owner-deleted", false));
        assert_eq!(in_words(&ownership), Vec::<String>::new());
        assert_eq!(names(&ownership.members), ["member", "member-deleted"]);
        assert_eq!(names(&ownership.abandon), ["stranger"]);
    }
}
