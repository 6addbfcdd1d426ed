//! Which pods are an owner's: adoption and release.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tracing::warn;

use super::driver::{OwnerOf, Workload};
use super::{Interner, Meta, Pass, Pod, TRACKING_FINALIZER, concurrently};
use crate::cache::{Cache, Cached, Cursor, Group, Part};
use crate::{ApiClient, ApiError, Request, ResourceType};

const RELEASE_RETRY: Duration = Duration::from_secs(30);

/// How an owner sees a pod that it controls or that nobody does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Membership {
    /// Kept, or adopted.
    Member,
    /// Released, or left an orphan.
    Stranger,
    /// Neither counted nor touched.
    Ignored,
}

/// An owner's pods, in no meaningful order.
#[derive(Clone, Debug, Default)]
pub struct Pods {
    /// Without the settled ones (terminal and untracked), unless the workload reads those.
    pub members: Vec<Arc<Pod>>,
    /// Members that changed or went since the last sync, settled or not. After a restart, all.
    pub news: Vec<Arc<Pod>>,
}

impl Pass<'_> {
    /// Adopts and releases. Returns `None` after an adoption: the next sync sees its result.
    pub(super) async fn claim_pods<W: Workload>(
        &self,
        workload: &W,
        owner: &OwnerOf<W>,
    ) -> Result<Option<Pods>, ApiError> {
        let (cache, both) = (self.pods(), &[Part::Live, Part::Settled]);
        let (since, cursor) = (self.state.shared.lock().cursor, cache.cursor());
        let ours = |mut pods: Vec<Arc<Pod>>| {
            pods.retain(|pod| is_controlled_by(&pod.meta, self.owner, self.resource));
            pods
        };
        let parts = if W::reads_settled_pods(owner) { both } else { &both[..1] };
        let mut members = ours(cache.group(&self.own_group(), parts, Cursor::default()));
        let mut news = ours(cache.group(&self.own_group(), both, since));
        let departures = self.state.shared.lock().departed.len();

        if self.owner.deleted.is_none() {
            // Selectors are immutable, so only pods that changed can have a new membership.
            let mut orphans = cache.group(&Group::Orphans(self.owner.key.namespace.clone()), both, since);
            orphans.retain(|pod| pod.meta.deleted.is_none() && W::membership(owner, pod) == Membership::Member);
            // Older strangers are those whose release was refused.
            let strangers = news.iter().chain(&members).filter(|pod| W::membership(owner, pod) == Membership::Stranger);
            let strangers: BTreeMap<_, _> = strangers.map(|pod| (&pod.meta.uid, pod)).collect();
            let releases: Vec<_> = strangers.into_values().map(|pod| self.release::<W>(pod)).collect();
            let released: Result<(), _> = concurrently(releases).await.into_iter().collect();
            self.adopt(cache, &orphans, &workload.adoption_metadata()).await.and(released)?;
            if !orphans.is_empty() {
                return Ok(None);
            }
        } else if W::RESOURCE == ResourceType::JOB {
            // Nothing is released any more, and a finalizer left on would hang a foreground deletion.
            let strangers =
                members.iter().filter(|pod| pod.meta.tracked && W::membership(owner, pod) == Membership::Stranger);
            let removals: Vec<_> = strangers.map(|pod| self.untrack_pod(pod, None)).collect();
            concurrently(removals).await.into_iter().collect::<Result<(), _>>()?;
        }

        let mut shared = self.state.shared.lock();
        shared.cursor = cursor;
        news.splice(0..0, shared.departed.drain(..departures));
        for pods in [&mut members, &mut news] {
            pods.retain(|pod| W::membership(owner, pod) == Membership::Member);
        }
        Ok(Some(Pods { members, news }))
    }

    /// Makes the owner the controller of `orphans`, merging `metadata` into each, and queues another sync.
    pub async fn adopt<T: Cached>(
        &self,
        cache: &Cache<T>,
        orphans: &[Arc<T>],
        metadata: &Value,
    ) -> Result<(), ApiError> {
        if orphans.is_empty() {
            return Ok(());
        }
        // A stale owner would take back what its orphaning deletion has just let go.
        let live = self.client().send(Request::get(self.resource, &self.owner.key).metadata_only()).await?;
        let live = Meta::decode(&live, &mut Interner::default())?;
        if live.uid != self.owner.uid || live.deleted.is_some() {
            return Err(ApiError::new(409, "Conflict", "cannot adopt: the owner has been deleted"));
        }
        let adoptions: Vec<_> =
            orphans.iter().map(|orphan| self.adopt_one(cache, orphan.meta(), metadata.clone())).collect();
        concurrently(adoptions).await.into_iter().collect::<Result<(), _>>()?;
        self.again();
        Ok(())
    }

    async fn adopt_one<T: Cached>(&self, cache: &Cache<T>, orphan: &Meta, mut metadata: Value) -> Result<(), ApiError> {
        metadata["uid"] = json!(orphan.uid);
        metadata["ownerReferences"] = json!([self.owner.as_controller(self.resource)]);
        let request = Request::strategic_patch(cache.watched().resource(), &orphan.key, &json!({"metadata": metadata}));
        match self.patch(cache, orphan, request).await {
            Ok(()) => self.log(format_args!("adopted the orphan {}", orphan.name())),
            Err(ApiError::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn release<W: Workload>(&self, pod: &Pod) -> Result<(), ApiError> {
        let mut metadata =
            json!({"uid": pod.meta.uid, "ownerReferences": [{"$patch": "delete", "uid": self.owner.uid}]});
        if W::RESOURCE == ResourceType::JOB {
            metadata["$deleteFromPrimitiveList/finalizers"] = json!([TRACKING_FINALIZER]);
        }
        let request = Request::strategic_patch(&ResourceType::POD, &pod.meta.key, &json!({"metadata": metadata}));
        match self.patch(self.pods(), &pod.meta, request).await {
            Ok(()) => self.log(format_args!("released pod {}, which no longer matches", pod.name())),
            Err(ApiError::NotFound(_)) => {}
            // Either the name has passed to another pod, or an admission policy refuses. Neither holds up the sync.
            Err(error @ ApiError::Invalid(_)) => {
                warn!(kind = self.resource.kind(), object = %self.owner.key, %error, "cannot release pod {}", pod.name());
                self.queue.add_after(self.owner.key.clone(), RELEASE_RETRY);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

pub(super) fn is_controlled_by(object: &Meta, owner: &Meta, resource: &ResourceType) -> bool {
    let refers = |to: &Arc<super::OwnerRef>| to.uid == owner.uid && to.name == owner.key.name && to.is_a(resource);
    object.key.namespace == owner.key.namespace && object.controller.as_ref().is_some_and(refers)
}
