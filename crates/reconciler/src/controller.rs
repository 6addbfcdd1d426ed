//! A parent reconciler on core's loop: what wakes a parent, and how a pass becomes a sync.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::{pending, select_all};
use futures::{FutureExt, StreamExt};
use oarsman_core::cache::{Cache, Cached, Change};
use oarsman_core::controller::{
    Environment, OwnerQueue, OwnerWaker, Permission, Service, SyncContext, SyncError, SyncLoop, Synced, Syncer, Term,
};
use oarsman_core::events::Recorder;
use oarsman_core::object::{Str, Version};
use oarsman_core::queue::default_limiter;
use oarsman_core::{ApiError, BoxFuture, Clock, Controller, EventType, ObjectKey, ResourceType};
use parking_lot::Mutex;
use serde::Deserialize;

use serde_json::Value;

use crate::caches::{Caches, ChildCache, PassCaches, RawChild};
use crate::conditions::Readiness;
use crate::context::{Reading, Stored};
use crate::parent::Passed;
use crate::references::{Raw, ReferenceCache};
use crate::source::Source;
use crate::{Context, Error, Object, PARENT_UID_LABEL, ParentReconciler, Requeue};

/// Departed children that are kept for one parent.
const MOST_DEPARTED: usize = 100;

struct Passes<P> {
    running: Arc<Running<P>>,
    recorder: Recorder,
    clock: Clock,
}

struct Running<P> {
    reconciler: ParentReconciler<P>,
    parents: Cache<Raw>,
    caches: Arc<Caches>,
    waker: OwnerWaker,
    term: Term,
    by_uid: Mutex<HashMap<Str, ObjectKey>>,
    /// The parents that are in a pass or have failed their last, each with the version up to which changes wake nothing.
    /// A failure that is shown in status would otherwise skip its own back-off.
    muted: Mutex<HashMap<ObjectKey, Version>>,
}

/// Holds back a parent's changes during a pass, until it is known which were the pass's own. Also ends on a panic.
struct InPass<'a, P> {
    running: &'a Running<P>,
    parent: &'a Raw,
    failed_at: Option<Version>,
}

impl<P: Object> Controller for ParentReconciler<P> {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn permissions(&self) -> Vec<Permission> {
        crate::permissions::of(self)
    }

    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service> {
        let workers = self.workers;
        let queue = OwnerQueue::new(env, &ResourceType::of::<P>(), default_limiter());
        let passes = Passes::new(*self, env, &queue);
        let beside = passes.running.clone();
        SyncLoop::install(env, queue, passes, Some(workers), vec![beside])
    }
}

impl<P: Object> Passes<P> {
    fn new(reconciler: ParentReconciler<P>, env: &mut Environment, queue: &OwnerQueue<Raw>) -> Self {
        let waker = queue.waker.clone();
        let mut of_steps = crate::Watches::default();
        reconciler.step.watches(&mut of_steps);
        let reads = reconciler.reads.iter().cloned();
        let caches = Caches {
            children: of_steps
                .0
                .into_iter()
                .map(|watch| ChildCache::install(watch, env))
                .collect(),
            references: reads.map(|reads| ReferenceCache::install(reads, env, &waker)).collect(),
            departed: Mutex::default(),
        };
        let running = Arc::new(Running {
            reconciler,
            parents: queue.owners.clone(),
            caches: Arc::new(caches),
            waker,
            term: env.term.clone(),
            by_uid: Mutex::default(),
            muted: Mutex::default(),
        });

        let subscriber = running.clone();
        running
            .parents
            .subscribe(move |change| subscriber.parent_changed(change));
        for ChildCache { watch, cache } in &running.caches.children {
            let subscriber = running.clone();
            let resource = watch.resource.clone();
            cache.subscribe(move |change| subscriber.child_changed(&resource, change));
        }

        Self {
            running,
            recorder: env.recorder.clone(),
            clock: env.clock,
        }
    }

    async fn pass(&self, context: &SyncContext<'_>, parent: &Raw) -> Result<Passed, serde_json::Error> {
        let running = &*self.running;
        let object: Value = serde_json::from_slice(&parent.json)?;
        let meta = Stored::deserialize(&object["metadata"])?;
        let caches = PassCaches::begin(&running.caches, context, &running.parents, &parent.meta);
        let client = caches
            .client(&Source::Parents)
            .unwrap_or_else(|| context.client().clone());
        let departed = caches.departed.len();
        let key = &parent.meta.key;
        let cx = Context::new(
            &client,
            &self.recorder,
            self.clock,
            ResourceType::of::<P>(),
            key,
            meta,
            Reading::Cached(caches),
        );

        let mut in_pass = InPass::begin(running, parent);
        let passed = running.reconciler.pass(&cx, &object).await;
        if passed.result.is_ok() && !passed.was_halted {
            running.forget_departed(&parent.meta.uid, departed);
        }
        if passed.result.is_err() {
            in_pass.failed_at = Some(Version::parse(&cx.pass.meta.lock().resource_version));
        }
        Ok(passed)
    }
}

impl<P: Object> Syncer for Passes<P> {
    type Owner = Raw;
    type State = ();

    async fn sync(&self, context: &SyncContext<'_>, parent: &Raw, (): &()) -> Synced {
        let mut synced = Synced::default();
        let Passed { result, readiness, .. } = self
            .pass(context, parent)
            .await
            .unwrap_or_else(|error| Passed::failed(error.into()));
        match result {
            Ok(requeue) => {
                if let Requeue::After(delay) = requeue {
                    synced.wake_at = Some(self.clock.now() + delay);
                }
                if let Some(Readiness::Reconciling(_, message)) = readiness {
                    synced.hold = Some(message);
                }
            }
            Err(Error::Stalled(message)) => context.vital_event(EventType::Warning, "Stalled", message),
            // The loop takes a 404 for routine, but a step's may be about anything, such as a namespace that is missing.
            Err(Error::Api(error)) if error.class().is_transient() && !matches!(error, ApiError::NotFound(_)) => {
                synced.error = Some(error.into());
            }
            Err(error) => synced.error = Some(SyncError::declined(error)),
        }
        synced
    }

    fn is_news(&self, _: &Raw, parent: &Raw) -> bool {
        let muted = self.running.muted.lock();
        muted
            .get(&parent.meta.key)
            .is_none_or(|muted| parent.meta.version > *muted)
    }
}

impl<P> Running<P> {
    fn parent_changed(&self, change: &Change<Raw>) {
        let parent = &change.object().meta;
        if !matches!(change, Change::Removed(_)) {
            self.by_uid.lock().insert(parent.uid.clone(), parent.key.clone());
            return;
        }
        self.by_uid.lock().remove(&parent.uid);
        self.muted.lock().remove(&parent.key);
        self.caches.departed.lock().remove(&parent.uid);
        self.forget_what_was_read(&parent.key);
    }

    fn forget_what_was_read(&self, parent: &ObjectKey) {
        for cache in &self.caches.references {
            cache.begin_pass(parent);
            cache.end_pass(parent);
        }
    }

    fn child_changed(&self, resource: &ResourceType, change: &Change<RawChild>) {
        let parent_of = |child: &RawChild| {
            let uid = child.meta().labels.get(PARENT_UID_LABEL)?;
            self.by_uid
                .lock()
                .get_key_value(uid)
                .map(|(uid, key)| (uid.clone(), key.clone()))
        };
        if let Change::Updated { old, .. } = change
            && let Some((_, former)) = parent_of(old)
        {
            self.waker.wake(&former);
        }
        let Some((uid, parent)) = parent_of(change.object()) else {
            return;
        };
        if let Change::Removed(child) = change
            && self.term.is_active()
        {
            let mut departed = self.caches.departed.lock();
            let of_parent = departed.entry(uid).or_default();
            if of_parent.len() < MOST_DEPARTED {
                of_parent.push((resource.clone(), child.0.json.clone()));
            }
        }
        self.waker.wake(&parent);
    }

    /// The first `count` have been seen by a pass that succeeded.
    fn forget_departed(&self, parent_uid: &Str, count: usize) {
        let mut departed = self.caches.departed.lock();
        if let Some(mut children) = departed.remove(parent_uid)
            && children.len() > count
        {
            departed.insert(parent_uid.clone(), children.split_off(count));
        }
    }

    /// A child that came and went while it was not watched has woken nobody.
    async fn wake_all_after_each_list(&self) {
        loop {
            let lists = self
                .caches
                .children
                .iter()
                .map(|children| children.cache.relisted().boxed());
            select_all(lists.chain([pending().boxed()])).await;
            for parent in self.parents.all() {
                let key = &parent.meta.key;
                // One that has failed keeps its back-off, since its write in doubt may be what caused the list.
                let has_failed = self.muted.lock().get(key).is_some_and(|muted| *muted != Version::MAX);
                if !has_failed {
                    self.waker.wake_as_backlog(key);
                }
            }
        }
    }

    async fn pass_on_wake_ups(&self) {
        let mut wake_ups = self.reconciler.wake_ups.lock().await;
        while let Some(parent) = wake_ups.next().await {
            self.waker.wake(&parent);
            tokio::task::coop::consume_budget().await;
        }
        pending::<()>().await;
    }
}

impl<P: Object> Service for Running<P> {
    fn serve(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            // Another leader may have acted since those went.
            self.caches.departed.lock().clear();
            tokio::select! {
                biased;
                () = self.term.ending() => {}
                () = self.wake_all_after_each_list() => {}
                () = self.pass_on_wake_ups() => {}
            }
        })
    }
}

impl<'a, P> InPass<'a, P> {
    fn begin(running: &'a Running<P>, parent: &'a Raw) -> Self {
        running.muted.lock().insert(parent.meta.key.clone(), Version::MAX);
        for cache in &running.caches.references {
            cache.begin_pass(&parent.meta.key);
        }
        Self {
            running,
            parent,
            failed_at: None,
        }
    }
}

impl<P> Drop for InPass<'_, P> {
    fn drop(&mut self) {
        let Self {
            running,
            parent,
            failed_at,
        } = *self;
        let key = &parent.meta.key;
        running.muted.lock().remove(key);
        let Some(cached) = running.parents.get(key) else {
            return running.forget_what_was_read(key);
        };
        for cache in &running.caches.references {
            cache.end_pass(key);
        }
        if let Some(version) = failed_at {
            running.muted.lock().insert(key.clone(), version);
        }
        if cached.meta.version != parent.meta.version && Some(cached.meta.version) > failed_at {
            running.waker.wake(key);
        }
    }
}
