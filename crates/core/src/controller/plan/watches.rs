//! Where a [`Workload`] gets its caches, and says which changes wake which owner.

use std::sync::Arc;

use super::abandoned::{FollowedFinalizer, Sweeper, Sweeps};
use super::ownership::Membership;
use super::workload::{OwnerOf, Workload};
use super::workload_syncer::WorkloadLoop;
use crate::cache::{Cache, Cached, Change};
use crate::controller::runtime::environment::Environment;
use crate::controller::runtime::term::Service;
use crate::controller::sync::owner_queue::OwnerWaker;
use crate::object::ResourceType;

type Subscription<W> = Box<dyn FnOnce(&Arc<WorkloadLoop<W>>)>;
/// Given the workload, and its number of workers.
type MakeSweeper<W> = Box<dyn FnOnce(&mut Environment, &Arc<W>, Option<usize>) -> Arc<dyn Sweeps>>;

/// What a [`Workload`] is made from. Its caches are fed by watches when it runs, and listed once for `explain`.
pub struct Watches<'a, 'env, W: Workload> {
    /// For other caches, metrics and queues.
    pub env: &'a mut Environment<'env>,
    /// The objects that the workload manages. Every change to one wakes it.
    pub owners: Cache<OwnerOf<W>>,
    pub(crate) waker: OwnerWaker,
    /// Made once the loop exists.
    pub(crate) subscriptions: Vec<Subscription<W>>,
    pub(crate) sweepers: Vec<MakeSweeper<W>>,
    pub(crate) beside: Vec<Arc<dyn Service>>,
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

    /// A cache of objects that the owners depend on and do not control, such as nodes. A change wakes every owner that
    /// can see the object, unless it [looks like](Cached::looks_like) the state before.
    pub fn dependency<C: Cached>(&mut self, resource: &ResourceType) -> Cache<C> {
        let cache: Cache<C> = self.env.cache(resource);
        let owners = self.owners.clone();
        let waker = self.waker();
        let term = self.env.term.clone();
        cache.subscribe(move |change| {
            if !term.is_planning() || matches!(change, Change::Updated { old, new } if new.looks_like(old)) {
                return;
            }
            let namespace = change.object().meta().key.namespace();
            let is_shared = namespace.is_empty() || !owners.resource().is_namespaced();
            for owner in if is_shared {
                owners.all()
            } else {
                owners.with_prefix(namespace, "")
            } {
                waker.wake_as_backlog(&owner.meta.key);
            }
        });
        cache
    }

    /// For objects of which each concerns few owners, or whose changes seldom do. `concerned` gives the owners to wake for a
    /// change, and [`View::changed_keys`](crate::controller::View::changed_keys) tells their next plan which objects to look at.
    pub fn follow<C: Cached>(
        &mut self,
        cache: &Cache<C>,
        concerned: impl Fn(&Change<C>) -> Vec<Arc<OwnerOf<W>>> + Send + Sync + 'static,
    ) {
        let cache = cache.clone();
        self.subscriptions.push(Box::new(move |sync_loop| {
            let sync_loop = sync_loop.clone();
            let watched = cache.watched();
            cache.subscribe(move |change| {
                if !sync_loop.term.is_planning() {
                    return;
                }
                for owner in concerned(change) {
                    let key = change.object().meta().key.clone();
                    sync_loop.note(&owner, &watched, |progress| _ = progress.changed_keys.insert(key));
                }
            });
        }));
    }

    /// For a finalizer that the workload puts on its children. A child that has it does not count as
    /// [settled](Cached::is_settled), so syncs see it until they have removed that. Core removes it from the children of an
    /// owner that has gone or has finished, and from orphans.
    pub fn follow_finalizer<C: Cached>(&mut self, children: &Cache<C>, name: &'static str) {
        self.follow_shared_finalizer(children, name, |_| true);
    }

    /// The same, for a finalizer that other controllers use too. Core removes it only from a child that `is_ours`.
    pub fn follow_shared_finalizer<C: Cached>(
        &mut self,
        children: &Cache<C>,
        name: &'static str,
        is_ours: impl Fn(&C) -> bool + Send + Sync + 'static,
    ) {
        children.follow_finalizer(name);
        let finalizer = FollowedFinalizer {
            name,
            children: children.clone(),
            is_ours: Box::new(is_ours),
        };
        let owners = self.owners.clone();
        self.sweepers.push(Box::new(move |env, workload, workers| {
            Sweeper::install(env, workload, &owners, finalizer, workers)
        }));
    }

    /// Lets a shadow see others' writes to the children in `cache`. `describe` says of a new child what its create is
    /// [known as](crate::controller::Write::known_as).
    pub fn compare_writes<C: Cached>(&mut self, cache: &Cache<C>, describe: fn(&C) -> String) {
        let compared = cache.clone();
        self.subscriptions
            .push(Box::new(move |sync_loop| sync_loop.report_writes(&compared, describe)));
    }

    /// For use in a cache's [`subscribe`](Cache::subscribe).
    pub fn waker(&self) -> OwnerWaker {
        self.waker.clone()
    }

    /// Runs other work during the controller's terms, such as a second queue.
    pub fn run_beside(&mut self, service: Arc<dyn Service>) {
        self.beside.push(service);
    }
}
