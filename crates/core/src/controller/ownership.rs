//! Which children are an owner's: adoption and release. [`Ownership::plan`] decides, and [`Ownership::apply`] sends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::context::SyncContext;
use super::forecast::{Action, Forecast, Upstream};
use super::synced::SyncError;
use crate::api::{ApiError, Request};
use crate::cache::{Cache, Cached};
use crate::object::{Meta, ResourceType};

const RELEASE_RETRY: Duration = Duration::from_secs(30);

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

/// The objects of one kind that are or may become an owner's. [`View::children`](super::View::children) finds them.
#[derive(Debug)]
pub struct Candidates<C> {
    pub(super) owned: Vec<Arc<C>>,
    /// Owned objects that changed or went since the last sync.
    pub(super) news: Vec<Arc<C>>,
    /// Orphans, and owned objects that `owned` may lack, whose membership has yet to be acted on.
    pub(super) unclaimed: Vec<Arc<C>>,
    pub(super) created: Vec<Arc<C>>,
}

/// An owner's children of one kind, and the writes that make their owner references right.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ownership<C> {
    /// Its children once `adopt` and `release` are done, in no meaningful order.
    pub members: Vec<Arc<C>>,
    /// Members that changed or went since the last sync, settled or not. After a restart, all that it controls.
    pub news: Vec<Arc<C>>,
    /// What it created since the last plan, members or not, with only the metadata that the server stored. It stays
    /// empty for a type that cannot be decoded from that.
    pub created: Vec<Arc<C>>,
    /// Orphans that belong to it.
    pub adopt: Vec<Arc<C>>,
    /// Objects that it controls and that no longer belong to it.
    pub release: Vec<Arc<C>>,
    /// In place of `release` while the owner is being deleted, when they are left to the garbage collector.
    pub abandon: Vec<Arc<C>>,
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
            created: candidates.created.clone(),
            adopt,
            release,
            abandon,
        }
    }

    /// Whether the rest of the plan has to wait. An adoption can fail, so nothing else is done about the adopted
    /// until the next sync has seen its result. [`apply`](Self::apply) queues that sync.
    pub fn is_adopting(&self) -> bool {
        !self.adopt.is_empty()
    }

    /// Releases and adopts, by strategic merge patch. Call it before any other write.
    pub async fn apply(
        &self,
        context: &SyncContext<'_>,
        cache: &Cache<C>,
        patches: &OwnershipPatches,
    ) -> Result<(), SyncError> {
        let releases = self
            .release
            .iter()
            .map(|child| release(context, cache, child.meta(), patches))
            .collect();
        let released: Result<(), ApiError> = context.send_all(releases).await.into_iter().collect();
        let result = self
            .adopt_all(context, cache, patches)
            .await
            .and(released.map_err(Into::into));
        if result.is_err() {
            context.keep_candidates();
        }
        result
    }

    /// The adoptions and releases in words, for [`Explanation::next`](super::Explanation::next).
    pub fn describe(&self, noun: &str) -> Vec<String> {
        let adoptions = self
            .adopt
            .iter()
            .map(|child| format!("adopt {noun} {}", child.meta().name()));
        let releases = self
            .release
            .iter()
            .map(|child| format!("release {noun} {}", child.meta().name()));
        adoptions.chain(releases).collect()
    }

    /// Adds the adoptions and releases to a forecast.
    pub fn foretell(&self, forecast: &mut Forecast, kind: &ResourceType) {
        forecast.add_each(Action::Adopt, kind, &self.adopt, Upstream::Tries);
        forecast.add_each(Action::Release, kind, &self.release, Upstream::Tries);
    }

    async fn adopt_all(
        &self,
        context: &SyncContext<'_>,
        cache: &Cache<C>,
        patches: &OwnershipPatches,
    ) -> Result<(), SyncError> {
        if self.adopt.is_empty() {
            return Ok(());
        }
        let adoptions = self
            .adopt
            .iter()
            .map(|orphan| adopt(context, cache, orphan.meta(), patches))
            .collect();
        context
            .send_all(adoptions)
            .await
            .into_iter()
            .collect::<Result<(), _>>()?;
        context.again();
        Ok(())
    }
}

async fn adopt<C: Cached>(
    context: &SyncContext<'_>,
    cache: &Cache<C>,
    orphan: &Meta,
    patches: &OwnershipPatches,
) -> Result<(), SyncError> {
    // A stale owner would take back what its orphaning deletion has just let go.
    context.confirm_owner().await?;
    let mut metadata = json!({"uid": orphan.uid, "ownerReferences": [context.owner_reference()]});
    if !patches.finalizers.is_empty() {
        metadata["finalizers"] = json!(patches.finalizers);
    }
    if !patches.annotations.is_empty() {
        metadata["annotations"] = json!(patches.annotations);
    }
    match patch_metadata(context, cache, orphan, &metadata).await {
        Ok(()) => context.log(format_args!("adopted the orphan {}", orphan.name())),
        Err(ApiError::NotFound(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

async fn release<C: Cached>(
    context: &SyncContext<'_>,
    cache: &Cache<C>,
    child: &Meta,
    patches: &OwnershipPatches,
) -> Result<(), ApiError> {
    let mut metadata = json!({"uid": child.uid, "ownerReferences": [{"$patch": "delete", "uid": context.owner.uid}]});
    if !patches.finalizers.is_empty() {
        metadata["$deleteFromPrimitiveList/finalizers"] = json!(patches.finalizers);
    }
    let described = format!("{} {}", cache.resource().kind().to_lowercase(), child.name());
    match patch_metadata(context, cache, child, &metadata).await {
        Ok(()) => context.log(format_args!("released {described}, which no longer matches")),
        Err(ApiError::NotFound(_)) => {}
        // Either the name has passed to another object, or an admission policy refuses. Neither holds up the sync.
        Err(error @ ApiError::Invalid(_)) => {
            context.warn_once("FailedRelease", &format!("cannot release {described}: {error}"));
            context.again_after(RELEASE_RETRY);
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

async fn patch_metadata<C: Cached>(
    context: &SyncContext<'_>,
    cache: &Cache<C>,
    child: &Meta,
    metadata: &Value,
) -> Result<(), ApiError> {
    let request = Request::strategic_patch(cache.resource(), &child.key, &json!({"metadata": metadata}));
    context.change(cache, child, request).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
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

    fn names(children: &[Arc<Meta>]) -> Vec<&str> {
        children.iter().map(|child| child.name()).collect()
    }

    #[test]
    fn matching_orphans_are_adopted_and_strangers_released() {
        let ownership = plan(&child("owner", false));
        assert_eq!(names(&ownership.members), ["member", "member-deleted", "member-orphan"]);
        assert_eq!(
            ownership.describe("pod"),
            ["adopt pod member-orphan", "release pod stranger"]
        );
    }

    #[test]
    fn an_orphan_becomes_news_only_once_it_is_adopted() {
        assert_eq!(names(&plan(&child("owner", false)).news), ["member", "member-deleted"]);
    }

    #[test]
    fn an_owner_that_is_being_deleted_neither_adopts_nor_releases() {
        let ownership = plan(&child("owner-deleted", false));
        assert_eq!(ownership.describe("pod"), Vec::<String>::new());
        assert_eq!(names(&ownership.members), ["member", "member-deleted"]);
        assert_eq!(names(&ownership.abandon), ["stranger"]);
    }
}
