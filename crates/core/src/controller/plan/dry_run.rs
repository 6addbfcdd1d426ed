//! A workload's loop outside a term: `observe` and `plan` with nothing sent, and reports of what others write.

use std::sync::Arc;
use std::task::Poll;

use futures::future::BoxFuture;

use super::ownership::controller_of;
use super::workload::{OwnerOf, Workload};
use super::workload_syncer::{WorkloadLoop, forecast, observe_and_plan};
use super::write::Write;
use crate::cache::{Cache, Cached, Change, Waker, Watched};
use crate::controller::runtime::forecast::{Action, Forecast, WriteKey};
use crate::controller::runtime::planner::{Pace, PlanObserver, Planner, SeenWrite};
use crate::controller::runtime::standing::Standing;
use crate::controller::runtime::status_writer::StatusWriter;
use crate::controller::sync::dispatcher::Dispatcher;
use crate::controller::sync::sync_loop::{ForgetsTerm, Tracked};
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

    fn dry_run(&self, pace: Pace) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let _dry_run = self.term.begin_dry_run(pace);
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

    fn abandoned_children(&self) -> Vec<ObjectKey> {
        self.syncer
            .sweepers
            .iter()
            .flat_map(|sweeper| sweeper.overdue())
            .collect()
    }

    fn status_writers(&self) -> Vec<StatusWriter> {
        self.owners
            .all()
            .iter()
            .filter_map(|owner| owner.status_writer.clone())
            .collect()
    }

    fn poll_own_writes_seen(&self, waker: &Waker) -> Poll<()> {
        let all: Vec<_> = self.tracked.lock().values().cloned().collect();
        let now = self.clock.now();
        for tracked in all {
            let Tracked { owner, state } = &*tracked;
            state.common.drop_used_spare_names();
            let is_in_doubt = owner.ledger.has_doubts() || state.common.creates_in_doubt_until(now).is_some();
            if is_in_doubt || owner.ledger.poll_cache_behind(waker).is_some() {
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
            Change::Updated { old, new } if sync_loop.term.is_planning() => {
                sync_loop.report_milestones(old, new);
                sync_loop.report_rival(old, new);
            }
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
        let watched = cache.watched();
        cache.subscribe(move |change| {
            let is_dry_run = sync_loop.term.pace().is_some();
            if is_dry_run || sync_loop.is_stray_create(change, &watched) {
                sync_loop.report_child(change, watched.resource(), describe);
            }
        });
    }

    fn report_milestones(&self, old: &OwnerOf<W>, new: &OwnerOf<W>) {
        if self.term.pace() != Some(Pace::AfterEveryChange) {
            return;
        }
        for write in WriteKey::for_milestones(&W::milestones(&old.status), &W::milestones(&new.status)) {
            self.report(new, write, None);
        }
    }

    fn report_rival(&self, old: &OwnerOf<W>, new: &OwnerOf<W>) {
        let Some(rival) = self.rival_behind(old, new) else {
            return;
        };
        if self.term.is_active() {
            self.syncer.rival.raise(self.resource(), &new.meta, rival);
        }
        if let Some(observer) = self.syncer.observer.get() {
            observer.rival_wrote(&new.meta, rival);
        }
    }

    /// Who has just written the status, if that is another controller.
    fn rival_behind<'a>(&self, old: &OwnerOf<W>, new: &'a OwnerOf<W>) -> Option<&'a StatusWriter> {
        let writer = new.status_writer.as_ref()?;
        let is_news = old
            .status_writer
            .as_ref()
            .is_none_or(|before| before != writer && before.time <= writer.time);
        if !is_news || writer.is_ours() || self.syncer.standing(new) == Standing::Foreign {
            return None;
        }
        if writer.is_upstream_by_name() {
            return Some(writer);
        }
        // An embedder, or a proxy, may have given us any name.
        let tracked = self.tracked.lock().get(&new.meta.uid).cloned();
        let may_be_ours =
            tracked.is_some_and(|tracked| new.meta.version <= *tracked.state.common.own_status_up_to.lock());
        (self.syncer.replaces.is_some() && !may_be_ours).then_some(writer)
    }

    /// Whether someone else has created a child during a term. An upstream that loses every race for the status shows
    /// in no other way.
    fn is_stray_create<C: Cached>(&self, change: &Change<C>, cache: &Arc<dyn Watched>) -> bool {
        let Change::Added(child) = change else { return false };
        // A list shows our own children at later versions than their creates had.
        if self.syncer.observer.get().is_none() || !self.term.is_active() || !cache.is_in_step() {
            return false;
        }
        let child = child.meta();
        let owner = child.controller.as_ref();
        let tracked = owner.and_then(|owner| self.tracked.lock().get(&owner.uid).cloned());
        tracked.is_some_and(|tracked| {
            !tracked.owner.ledger.awaits(child) && !tracked.state.common.has_spare_name(&child.key)
        })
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
