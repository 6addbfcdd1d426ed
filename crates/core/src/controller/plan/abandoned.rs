//! Takes a followed finalizer off the children that no sync will ever free: those whose owner has gone or has finished,
//! and those that have none. A pod that arrives after its owner has finished is deleted too.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use oarsman_queue::{Exponential, WorkQueue};
use parking_lot::Mutex;
use tracing::{info, warn};

use super::ownership::{controller_key, controller_of};
use super::workload::{OwnerOf, Workload};
use super::write::{Lock, ensure_removed, finalizer_removal};
use crate::api::{ApiClient, ApiError, Client, Request};
use crate::cache::{Cache, Cached, Change};
use crate::controller::runtime::concurrently::concurrently;
use crate::controller::runtime::environment::Environment;
use crate::controller::runtime::standing::Standing;
use crate::controller::runtime::term::{Service, Term};
use crate::controller::sync::dispatcher::Dispatcher;
use crate::controller::sync::synced::SyncError;
use crate::controller::sync::worker::{Outcome, run_dispatched};
use crate::object::{Decoder, Meta, ObjectKey, ResourceType, Str};

/// How many owners are remembered as confirmed gone, to spare a read for each of their children.
const REMEMBERED: usize = 256;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// A [`Sweeper`], whatever its kinds.
pub(crate) trait Sweeps: Service {
    /// The owner has gone, or has finished and seen all its own writes.
    fn owner_ended(&self, owner: &Meta);
}

/// A finalizer that a workload puts on its children.
pub(crate) struct FollowedFinalizer<C> {
    pub name: &'static str,
    pub children: Cache<C>,
    /// Whether a child is this controller's business, if several use the same finalizer.
    pub is_ours: Box<dyn Fn(&C) -> bool + Send + Sync>,
}

pub(crate) struct Sweeper<W: Workload, C> {
    workload: Arc<W>,
    owners: Cache<OwnerOf<W>>,
    finalizer: FollowedFinalizer<C>,
    client: Client,
    term: Term,
    queue: WorkQueue<Key>,
    dispatcher: Dispatcher<Key>,
    gone: Mutex<VecDeque<Str>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Child(ObjectKey),
    ChildrenOf { owner: ObjectKey, uid: Str },
}

impl<W: Workload, C: Cached> Sweeper<W, C> {
    pub fn install(
        env: &mut Environment,
        workload: &Arc<W>,
        owners: &Cache<OwnerOf<W>>,
        finalizer: FollowedFinalizer<C>,
        workers: Option<usize>,
    ) -> Arc<Self> {
        let children = finalizer.children.clone();
        let name = format!("{}_orphan_{}", env.name, children.resource().kind().to_lowercase());
        let queue = env.queue(&name, Exponential::new(FIRST_RETRY, LONGEST_RETRY));
        let sweeper = Arc::new(Self {
            workload: workload.clone(),
            owners: owners.clone(),
            finalizer,
            client: env.client.clone(),
            term: env.term.clone(),
            dispatcher: Dispatcher::by_namespace(&queue, Key::namespace, &env.client, workers),
            queue,
            gone: Mutex::default(),
        });
        let for_owners = sweeper.clone();
        owners.subscribe(move |change| {
            if let Change::Removed(owner) = change {
                for_owners.owner_ended(&owner.meta);
            }
        });
        // A restore of etcd brings owners back.
        let for_restores = sweeper.clone();
        owners.on_reconnect(move || for_restores.gone.lock().clear());
        let for_children = sweeper.clone();
        children.subscribe(move |change| {
            if !matches!(change, Change::Removed(_)) {
                for_children.child_changed(change.object());
            }
        });
        sweeper
    }

    fn child_changed(&self, child: &C) {
        // A finished owner's own sync asks for the sweep, once it has seen its own removals.
        if self.term.is_active() && self.is_abandoned(child) && controller_of(&self.owners, child.meta()).is_none() {
            self.queue.add(Key::Child(child.meta().key.clone()));
        }
    }

    async fn sync(&self, key: Key) -> Outcome {
        if !self.owners.is_current() || !self.finalizer.children.is_current() {
            return Outcome::skipped().wake_after(FIRST_RETRY);
        }
        match key {
            Key::Child(key) => self
                .free(&key)
                .await
                .map_or_else(|error| Outcome::from(&error), |()| Outcome::done()),
            Key::ChildrenOf { uid, .. } => {
                // The first goes alone, since its read of the owner spares the others theirs.
                if let Some((first, rest)) = self.abandoned_by(&uid).split_first() {
                    self.free_or_retry(first).await;
                    concurrently(rest.iter().map(|child| self.free_or_retry(child)).collect()).await;
                }
                Outcome::done()
            }
        }
    }

    /// One child's failure does not fail the sweep: that child is retried by itself.
    async fn free_or_retry(&self, child: &ObjectKey) {
        if let Err(error) = self.free(child).await {
            let kind = self.finalizer.children.resource().kind();
            warn!(kind, object = %child, %error, "cannot remove the finalizer; will retry");
            self.queue.add_rate_limited(Key::Child(child.clone()));
        }
    }

    async fn free(&self, key: &ObjectKey) -> Result<(), SyncError> {
        let FollowedFinalizer { name, children, .. } = &self.finalizer;
        let Some(child) = children.get(key).filter(|child| self.is_abandoned(child)) else {
            return Ok(());
        };
        let is_running_pod =
            *children.resource() == ResourceType::POD && !child.is_settled() && child.meta().deleted.is_none();
        let child = child.meta();
        if W::FINISHES_AFTER_ITS_PODS && is_running_pod && controller_of(&self.owners, child).is_some() {
            match self
                .client
                .send(Request::delete_if_unchanged(children.resource(), child))
                .await
            {
                Ok(_) => info!(kind = "Pod", object = %key, "deleted: its owner had finished before it was stored"),
                Err(ApiError::NotFound(_)) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
        // One with no controller may be being adopted at this moment.
        let lock = if child.controller.is_none() {
            Lock::Version
        } else {
            Lock::Uid
        };
        if controller_of(&self.owners, child).is_none() {
            self.confirm_owner_is_gone(child).await?;
        }
        match self
            .client
            .send(finalizer_removal(children.resource(), child, name, lock))
            .await
        {
            Err(ApiError::NotFound(_)) => return Ok(()),
            reply => ensure_removed(&Decoder::default().meta(&reply?)?, name)?,
        }
        info!(kind = children.resource().kind(), object = %key, "removed the finalizer {name}: no owner is left to do so");
        Ok(())
    }

    /// Asks the server, since the cache also lacks an owner that is very new or cannot be decoded.
    async fn confirm_owner_is_gone(&self, child: &Meta) -> Result<(), SyncError> {
        let kind = self.owners.resource();
        let (Some(owner), Some(key)) = (&child.controller, controller_key(kind, child)) else {
            return Ok(());
        };
        if self.gone.lock().contains(&owner.uid) {
            return Ok(());
        }
        match self.client.send(Request::get(kind, &key).metadata_only()).await {
            // An error, so that we look again: if that owner goes before the cache has shown it, no event will say so.
            Ok(live) if Decoder::default().meta(&live)?.uid == owner.uid => {
                return Err(SyncError::Overtaken("the owner exists, but is not in the cache"));
            }
            Ok(_) | Err(ApiError::NotFound(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let mut gone = self.gone.lock();
        gone.push_front(owner.uid.clone());
        gone.truncate(REMEMBERED);
        Ok(())
    }

    fn abandoned_by(&self, owner_uid: &Str) -> Vec<ObjectKey> {
        let children = self.finalizer.children.owned_by(owner_uid);
        let abandoned = children.iter().filter(|child| self.is_abandoned(child));
        abandoned.map(|child| child.meta().key.clone()).collect()
    }

    fn is_abandoned(&self, child: &C) -> bool {
        let meta = child.meta();
        let has_other_kind_of_owner = meta
            .controller
            .as_ref()
            .is_some_and(|owner| !owner.is_a(self.owners.resource()));
        if !meta.finalizers.contains(self.finalizer.name) || has_other_kind_of_owner || !(self.finalizer.is_ours)(child)
        {
            return false;
        }
        controller_of(&self.owners, meta).is_none_or(|owner| self.workload.standing(&owner) == Standing::Finished)
    }
}

impl<W: Workload, C: Cached> Service for Sweeper<W, C> {
    fn serve(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            for child in self.finalizer.children.all() {
                self.child_changed(&child);
            }
            run_dispatched(&self.dispatcher, self.term.ending(), |key| self.sync(key)).await;
        })
    }
}

impl<W: Workload, C: Cached> Sweeps for Sweeper<W, C> {
    fn owner_ended(&self, owner: &Meta) {
        if self.term.is_active() && !self.abandoned_by(&owner.uid).is_empty() {
            self.queue.add(Key::ChildrenOf {
                owner: owner.key.clone(),
                uid: owner.uid.clone(),
            });
        }
    }
}

impl Key {
    fn namespace(&self) -> &str {
        match self {
            Self::Child(key) | Self::ChildrenOf { owner: key, .. } => key.namespace(),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Child(key) => key.fmt(f),
            Self::ChildrenOf { owner, .. } => write!(f, "the children of {owner}"),
        }
    }
}
