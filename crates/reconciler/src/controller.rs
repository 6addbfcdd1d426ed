//! A parent reconciler as a controller, with a queue of its own. It is woken by its parents and their children.

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::select_all;
use oarsman_core::cache::{Cache, Change};
use oarsman_core::controller::{Environment, RESYNC, Service, Term};
use oarsman_core::events::Recorder;
use oarsman_core::object::{Meta, Str, Version};
use oarsman_core::queue::{WorkQueue, default_limiter};
use oarsman_core::{BoxFuture, Client, Clock, Controller, ObjectKey, Outcome, ResourceType, run_workers};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::parent::Failure;
use crate::step::Watch;
use crate::{Error, Object, PARENT_UID_LABEL, ParentReconciler, Requeue, Watches};

struct Running<P> {
    reconciler: ParentReconciler<P>,
    client: Client,
    recorder: Recorder,
    clock: Clock,
    queue: WorkQueue<ObjectKey>,
    parents: Cache<Meta>,
    children: Vec<Cache<Meta>>,
    by_uid: Mutex<HashMap<Str, ObjectKey>>,
    /// The parents that are in a pass or have failed their last, each with the version up to which changes wake nothing.
    /// A failure that is shown in status would otherwise skip its own back-off.
    muted: Mutex<HashMap<ObjectKey, Version>>,
    term: Term,
}

/// Holds back a parent's changes during a pass, until it is known which were the pass's own. Also ends on a panic.
struct Muted<'a, P: Object> {
    running: &'a Running<P>,
    key: &'a ObjectKey,
    cached: Option<Version>,
    failed_at: Option<Version>,
}

impl<P: Object> Drop for Muted<'_, P> {
    fn drop(&mut self) {
        let mut muted = self.running.muted.lock();
        match self.failed_at {
            Some(version) => muted.insert(self.key.clone(), version),
            None => muted.remove(self.key),
        };
        drop(muted);
        let now = self.running.cached_version(self.key);
        if now != self.cached && now > self.failed_at {
            self.running.wake(self.key);
        }
    }
}

impl<P: Object> Controller for ParentReconciler<P> {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service> {
        let mut watches = Watches::default();
        self.step.watches(&mut watches);
        let cache =
            |watch: Watch| env.labelled_cache(watch.client, &watch.resource, watch.namespace, PARENT_UID_LABEL.into());
        let running = Arc::new(Running {
            children: watches.0.into_iter().map(cache).collect(),
            queue: env.queue(&self.name, default_limiter()),
            reconciler: *self,
            client: env.client.clone(),
            recorder: env.recorder.clone(),
            clock: env.clock,
            parents: env.cache(&ResourceType::of::<P>()),
            by_uid: Mutex::default(),
            muted: Mutex::default(),
            term: env.term.clone(),
        });
        let subscriber = running.clone();
        running
            .parents
            .subscribe(move |change| subscriber.parent_changed(change));
        for children in &running.children {
            let subscriber = running.clone();
            children.subscribe(move |change| {
                if let Change::Updated { old, .. } = change {
                    subscriber.child_changed(old);
                }
                subscriber.child_changed(change.object());
            });
        }
        running
    }
}

impl<P: Object> Running<P> {
    fn parent_changed(&self, change: &Change<Meta>) {
        let Meta { uid, key, version, .. } = &**change.object();
        match change {
            Change::Removed(_) => self.by_uid.lock().remove(uid),
            _ => self.by_uid.lock().insert(uid.clone(), key.clone()),
        };
        if matches!(change, Change::Removed(_)) || self.muted.lock().get(key).is_none_or(|muted| version > muted) {
            self.wake(key);
        }
    }

    fn cached_version(&self, key: &ObjectKey) -> Option<Version> {
        self.parents.get(key).map(|parent| parent.version)
    }

    fn child_changed(&self, child: &Meta) {
        let parent = child
            .labels
            .get(PARENT_UID_LABEL)
            .and_then(|uid| self.by_uid.lock().get(uid).cloned());
        if let Some(key) = parent {
            self.wake(&key);
        }
    }

    fn wake(&self, key: &ObjectKey) {
        if self.term.is_active() {
            self.queue.add(key.clone());
        }
    }

    /// A child that came and went while it was not watched has woken nobody.
    async fn wake_all_now_and_then(&self) {
        loop {
            for parent in &self.parents.all() {
                self.wake(&parent.key);
            }
            let lists = self.children.iter().map(|children| children.relisted().boxed());
            select_all(lists.chain([sleep(RESYNC).boxed()])).await;
        }
    }

    async fn sync(&self, key: ObjectKey) -> Outcome {
        let mut muted = Muted {
            running: self,
            key: &key,
            cached: self.cached_version(&key),
            failed_at: None,
        };
        self.muted.lock().insert(key.clone(), Version::MAX);
        let result = self
            .reconciler
            .pass(&self.client, &self.recorder, self.clock, &key)
            .await;
        muted.failed_at = result.as_ref().err().and_then(|failure| failure.seen);
        match result {
            Ok(Requeue::Never) => Outcome::done(),
            Ok(Requeue::After(delay)) => Outcome::done().wake_after(delay),
            Err(Failure {
                error: Error::Api(error),
                ..
            }) => Outcome::from(&error),
            Err(Failure { error, .. }) => Outcome::failed(error),
        }
    }
}

impl<P: Object> Service for Running<P> {
    fn serve(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            tokio::select! {
                biased;
                () = self.wake_all_now_and_then() => {}
                () = run_workers(&self.queue, self.reconciler.workers, self.term.ending(), |key| self.sync(key)) => {}
            }
        })
    }
}
