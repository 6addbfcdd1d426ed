//! Where a [`Workload`] gets its caches, and says which changes wake which owner.

use std::sync::Arc;

use oarsman_queue::{Priority, WorkQueue};

use super::environment::Environment;
use super::ownership::Membership;
use super::sync_loop::SyncLoop;
use super::term::{Service, Term};
use super::workload::{OwnerOf, Workload};
use crate::cache::{Cache, Cached, Watched};
use crate::object::{ObjectKey, ResourceType};

type Subscription<W> = Box<dyn FnOnce(&Arc<SyncLoop<W>>)>;

/// What a [`Workload`] is made from. Its caches are fed by watches when it runs, and listed once for `explain`.
pub struct Watches<'a, 'env, W: Workload> {
    /// For other caches, metrics and queues.
    pub env: &'a mut Environment<'env>,
    /// The objects that the workload manages. Every change to one wakes it.
    pub owners: Cache<OwnerOf<W>>,
    pub(super) queue: WorkQueue<ObjectKey>,
    /// Made once the loop exists.
    pub(super) subscriptions: Vec<Subscription<W>>,
    pub(super) beside: Vec<Arc<dyn Service>>,
}

/// Queues owners by name, for changes to objects that they depend on but do not control.
#[derive(Clone)]
pub struct OwnerWaker {
    owners: Arc<dyn Watched>,
    queue: WorkQueue<ObjectKey>,
    term: Term,
}

impl<W: Workload> Watches<'_, '_, W> {
    /// A cache of children. A change wakes the child's controller or, for an orphan, each owner to which `membership`
    /// says it belongs.
    pub fn children<C: Cached>(
        &mut self,
        resource: &ResourceType,
        membership: fn(&OwnerOf<W>, &C) -> Membership,
    ) -> Cache<C> {
        let cache = self.env.cache(resource);
        let followed = cache.clone();
        self.subscriptions.push(Box::new(move |sync_loop| {
            sync_loop.follow_children(&followed, membership);
        }));
        cache
    }

    /// Lets a [shadow](super::shadow) see upstream's writes to the children in `cache`. `describe` says of a new child
    /// what the [forecast](Workload::forecast) says of its [create](super::Write::to_child).
    pub fn compare_writes<C: Cached>(&mut self, cache: &Cache<C>, describe: fn(&C) -> String) {
        let compared = cache.clone();
        self.subscriptions.push(Box::new(move |sync_loop| {
            sync_loop.report_writes(&compared, describe);
        }));
    }

    /// For use in a cache's [`subscribe`](Cache::subscribe).
    pub fn waker(&self) -> OwnerWaker {
        OwnerWaker {
            owners: self.owners.watched(),
            queue: self.queue.clone(),
            term: self.env.term.clone(),
        }
    }

    /// Runs other work during the controller's terms, such as a second queue.
    pub fn run_beside(&mut self, service: Arc<dyn Service>) {
        self.beside.push(service);
    }
}

impl OwnerWaker {
    /// Queues the owner of this name, if there is one.
    pub fn wake(&self, key: &ObjectKey) {
        if self.term.is_planning() && self.owners.contains(key) {
            self.queue.add(key.clone());
        }
    }

    /// The same, behind all fresh changes. For a reason that concerns many owners at once.
    pub fn wake_as_backlog(&self, key: &ObjectKey) {
        if self.term.is_planning() && self.owners.contains(key) {
            self.queue.add_as(key.clone(), Priority::Backlog);
        }
    }
}
