//! A workload's loop outside a term: `observe` and `plan` with nothing sent, and reports of what others write.

use std::sync::Arc;
use std::task::Poll;

use futures::future::BoxFuture;

use super::assisting::settle_options;
use super::ownership::controller_of;
use super::workload::{OwnerOf, Workload};
use super::workload_syncer::{WorkloadLoop, forecast, observe_and_plan};
use super::write::Write;
use crate::cache::{Cache, Cached, Change, Waker};
use crate::controller::runtime::environment::Role;
use crate::controller::runtime::forecast::{Action, Forecast, WriteKey};
use crate::controller::runtime::planner::{PlanObserver, Planner, SeenWrite};
use crate::controller::runtime::standing::Standing;

use crate::controller::sync::dispatcher::Dispatcher;
use crate::controller::sync::sync_loop::ForgetsTerm;
use crate::controller::sync::syncer::Syncer;
use crate::controller::sync::worker::{Outcome, run_workers_for};
use crate::object::{Meta, ObjectKey, ResourceType};

impl<W: Workload> Planner for WorkloadLoop<W> {
    fn resource(&self) -> &ResourceType {
        self.owners.resource()
    }

    fn replaces(&self) -> Option<&str> {
        self.syncer.replaces.as_deref()
    }

    fn report_to(&self, observer: Arc<dyn PlanObserver>) {
        self.syncer.observer.get_or_init(|| observer);
    }

    fn dry_run(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let _dry_run = self.term.begin_dry_run();
            let _forgotten = ForgetsTerm(self);
            let kind = Some(self.resource().kind());
            let never = std::future::pending();
            let one_at_a_time = Dispatcher::fixed(&self.connections.queue, 1);
            let worker = run_workers_for(kind, &one_at_a_time, never, |key| self.review(key));
            tokio::join!(biased; self.wake_all_now_and_then(), worker);
        })
    }

    fn is_in_step(&self) -> bool {
        self.caches.are_in_step()
    }

    fn poll_own_writes_seen(&self, waker: &Waker) -> Poll<()> {
        let all: Vec<_> = self.tracked.lock().values().cloned().collect();
        for tracked in all {
            let ledger = &tracked.owner.ledger;
            if ledger.has_doubts() || ledger.poll_cache_behind(waker).is_some() {
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    }
}

impl<W: Workload> WorkloadLoop<W> {
    /// Reports what others write to the owners.
    pub(crate) fn report_owner_writes(self: &Arc<Self>) {
        let sync_loop = self.clone();
        self.owners.subscribe(move |change| match change {
            Change::Updated { old, new } if old.status != new.status => sync_loop.status_changed(old, new),
            Change::Removed(owner) => {
                if let Some(observer) = sync_loop.syncer.observer.get() {
                    observer.forget(&owner.meta);
                }
            }
            _ => {}
        });
    }

    /// Reports the writes to the children in `cache`. `describe` tells a new child from others, as a forecast does.
    pub(crate) fn report_writes<C: Cached>(self: &Arc<Self>, cache: &Cache<C>, describe: fn(&C) -> String) {
        let sync_loop = self.clone();
        let kind = cache.resource().clone();
        cache.subscribe(move |change| {
            if sync_loop.term.is_dry_run() {
                sync_loop.report_child(change, &kind, describe);
            }
        });
    }

    fn status_changed(&self, old: &OwnerOf<W>, new: &OwnerOf<W>) {
        if self.syncer.standing(new) == Standing::Foreign {
            return;
        }
        if self.term.is_active()
            && self.connections.role == Role::InCharge
            && let Some(writer) = &new.status_writer
            && writer.is_upstream_by_name()
            && new.status_writer != old.status_writer
        {
            self.syncer.rival.raise(self.resource(), &new.meta, writer);
        }
        if self.term.is_dry_run()
            && let Some(observer) = self.syncer.observer.get()
        {
            for write in WriteKey::for_milestones(&W::milestones(&old.status), &W::milestones(&new.status)) {
                self.report(new, write, None);
            }
            observer.status_changed(&new.meta);
        }
    }

    async fn review(&self, key: ObjectKey) -> Outcome {
        let (Some(owner), Some(observer)) = (self.owners.get(&key), self.syncer.observer.get()) else {
            return Outcome::done();
        };
        let standing = self.syncer.standing(&owner);
        if standing != Standing::Active {
            self.tracked.lock().remove(&owner.meta.uid);
            match standing {
                Standing::Foreign => observer.forget(&owner.meta),
                _ => observer.planned(&owner.meta, Forecast::default()),
            }
            return Outcome::done();
        }
        let forecast = self.forecast(&owner).await;
        let wake_after = forecast.wake_at.map(|time| time.since(self.clock.now()));
        observer.planned(&owner.meta, forecast);
        Outcome::done().wake_after_some(wake_after)
    }

    async fn forecast(&self, owner: &OwnerOf<W>) -> Forecast {
        let tracked = self.track(&owner.meta);
        let state = &tracked.state.common;
        let mut memory = tracked.state.memory.lock().await;
        let now = self.clock.now();
        settle_options::<W>(owner, &self.syncer.ancestors, Role::InCharge);
        let (snapshot, plan) =
            observe_and_plan(&*self.syncer.workload, self.resource(), owner, state, &mut memory, now);
        tracked
            .owner
            .term
            .lock()
            .pacer
            .sync_started(tokio::time::Instant::now());
        // What nobody has adopted or released yet must be offered to the next plan again.
        if !plan.writes().any(Write::changes_ownership) {
            state.term.lock().mark_seen_as_claimed();
        }
        forecast::<W>(owner, &snapshot, &plan, &self.syncer.caches, now)
    }

    fn report_child<C: Cached>(&self, change: &Change<C>, kind: &ResourceType, describe: fn(&C) -> String) {
        let child = change.object();
        let meta = child.meta();
        let report = |owned: &Meta, action: Action| {
            let Some(owner) = controller_of(&self.owners, owned) else {
                return;
            };
            let which = match action {
                Action::Create => describe(child),
                _ => meta.name().to_owned(),
            };
            let write = WriteKey::to_child(action, kind, which);
            self.report(&owner, write, Some((kind.clone(), meta.clone())));
        };
        match change {
            Change::Added(_) => report(meta, Action::Create),
            Change::Removed(_) if meta.deleted.is_none() => report(meta, Action::Delete),
            // Its deletion was reported when it began.
            Change::Removed(_) => {}
            Change::Updated { old, .. } => {
                let before = old.meta();
                if before.controller != meta.controller {
                    report(before, Action::Release);
                    report(meta, Action::Adopt);
                } else if before.deleted.is_none() && meta.deleted.is_some() {
                    report(meta, Action::Delete);
                } else if before.finalizers.iter().any(|name| !meta.finalizers.contains(name)) {
                    report(meta, Action::RemoveFinalizer);
                }
            }
        }
    }

    fn report(&self, owner: &OwnerOf<W>, write: WriteKey, child: Option<(ResourceType, Meta)>) {
        let Some(observer) = self.syncer.observer.get() else {
            return;
        };
        if self.syncer.standing(owner) == Standing::Foreign {
            return;
        }
        let seen = SeenWrite {
            write,
            child,
            controller: owner.status_writer.clone(),
        };
        observer.saw(&owner.meta, seen);
    }
}
