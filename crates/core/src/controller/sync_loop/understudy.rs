//! The loop outside a term: `observe` and `plan` with no `apply`, and reports of what others write.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::{SyncLoop, TrackedOwner};
use crate::cache::{Cache, Cached, Change, Waker, Watched};
use crate::controller::dispatcher::Dispatcher;
use crate::controller::forecast::{Action, Forecast, Write};
use crate::controller::rehearsal::{Onlooker, Pace, Seen, Understudy};
use crate::controller::standing::Standing;
use crate::controller::status_writer::StatusWriter;
use crate::controller::worker::{Outcome, run_workers_for};
use crate::controller::workload::{OwnerOf, Workload};
use crate::object::{Meta, ObjectKey, ResourceType, Time};

impl<W: Workload> Understudy for SyncLoop<W> {
    fn resource(&self) -> &ResourceType {
        &self.connections.resource
    }

    fn has_seen_own_writes(&self, waker: &Waker) -> bool {
        let tracked: Vec<_> = self.tracked.lock().values().cloned().collect();
        let now = self.clock.now();
        tracked.iter().map(|owner| &owner.state).all(|state| {
            state.drop_used_spare_names();
            let is_in_doubt = state.ledger.has_doubts() || state.creates_in_doubt_until(now).is_some();
            !is_in_doubt && state.ledger.cache_behind(waker).is_none()
        })
    }

    fn replaces(&self) -> Option<&str> {
        self.replaces.as_deref()
    }

    fn report_to(&self, onlooker: Arc<dyn Onlooker>) {
        self.onlooker.get_or_init(|| onlooker);
    }

    fn rehearse(&self, pace: Pace) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let _rehearsal = self.term.begin_rehearsal(pace);
            self.forget_earlier_terms();
            let kind = Some(self.connections.resource.kind());
            let never = std::future::pending();
            let one_at_a_time = Dispatcher::fixed(&self.connections.queue, 1);
            let worker = run_workers_for(kind, &one_at_a_time, never, |key| self.review(key));
            tokio::join!(biased; self.wake_all_now_and_then(), worker);
        })
    }

    fn is_in_step(&self) -> bool {
        self.caches.are_in_step()
    }

    fn chores(&self) -> Vec<ObjectKey> {
        self.workload.chores()
    }

    fn last_upstream_status(&self) -> Option<Time> {
        let owners = self.owners.all();
        let writers = owners.iter().filter_map(|owner| owner.status_writer.as_ref());
        writers
            .filter(|writer| writer.is_upstream_by_name())
            .map(|writer| writer.time)
            .max()
    }
}

impl<W: Workload> SyncLoop<W> {
    /// Reports the writes to the children in `cache`. `describe` tells a new child from others, as a forecast does.
    pub fn report_writes<C: Cached>(self: &Arc<Self>, cache: &Cache<C>, describe: fn(&C) -> String) {
        let sync_loop = self.clone();
        let watched = cache.watched();
        cache.subscribe(move |change| {
            let is_rehearsing = sync_loop.term.pace().is_some();
            if is_rehearsing || sync_loop.is_stray_create(change, &*watched) {
                sync_loop.report_child(change, watched.resource(), describe);
            }
        });
    }

    pub(super) fn report_milestones(&self, old: &OwnerOf<W>, new: &OwnerOf<W>) {
        if self.term.pace() != Some(Pace::AfterEveryChange) {
            return;
        }
        for write in Write::for_milestones(&W::milestones(&old.status), &W::milestones(&new.status)) {
            self.report(new, write, None);
        }
    }

    /// Who has just written the status, if that is another controller.
    pub(super) fn rival_behind<'a>(&self, old: &OwnerOf<W>, new: &'a OwnerOf<W>) -> Option<&'a StatusWriter> {
        let writer = new.status_writer.as_ref()?;
        let is_news = old
            .status_writer
            .as_ref()
            .is_none_or(|before| before != writer && before.time <= writer.time);
        if !is_news || writer.is_ours() || self.workload.standing(new) == Standing::Foreign {
            return None;
        }
        if writer.is_upstream_by_name() {
            return Some(writer);
        }
        // An embedder, or a proxy, may have given us any name.
        let tracked = self.tracked.lock().get(&new.meta.uid).cloned();
        let may_be_ours = tracked.is_some_and(|tracked| new.meta.version <= *tracked.state.own_status_up_to.lock());
        (self.replaces.is_some() && !may_be_ours).then_some(writer)
    }

    /// Whether someone else has created a child during a term. An upstream that loses every race for the status shows
    /// in no other way.
    fn is_stray_create<C: Cached>(&self, change: &Change<C>, cache: &dyn Watched) -> bool {
        let Change::Added(child) = change else { return false };
        // A list shows our own children at later versions than their creates had.
        if self.onlooker.get().is_none() || !self.term.is_active() || !cache.is_in_step() {
            return false;
        }
        let child = child.meta();
        let owner = child.controller.as_ref();
        let tracked = owner.and_then(|owner| self.tracked.lock().get(&owner.uid).cloned());
        tracked.is_some_and(|tracked| !tracked.state.may_have_created(child))
    }

    async fn review(&self, key: ObjectKey) -> Outcome {
        let (Some(owner), Some(onlooker)) = (self.owners.get(&key), self.onlooker.get()) else {
            return Outcome::done();
        };
        let standing = self.workload.standing(&owner);
        if standing != Standing::Active {
            self.tracked.lock().remove(&owner.meta.uid);
            match standing {
                Standing::Foreign => onlooker.forget(&owner.meta),
                _ => onlooker.planned(&owner.meta, Forecast::default()),
            }
            return Outcome::done();
        }
        let forecast = self.forecast(&owner, &self.track(&owner)).await;
        let wake_at = forecast.wake_at;
        onlooker.planned(&owner.meta, forecast);
        match wake_at {
            Some(time) => Outcome::done().wake_after(time.since(self.clock.now())),
            None => Outcome::done(),
        }
    }

    async fn forecast(&self, owner: &OwnerOf<W>, tracked: &TrackedOwner<W>) -> Forecast {
        let mut memory = tracked.memory.lock().await;
        let now = self.clock.now();
        let snapshot = self.workload.observe(owner, &self.view(owner, tracked));
        let plan = W::plan(owner, &snapshot, &mut memory, now);
        let forecast = self.workload.forecast(owner, &snapshot, &plan, now);

        let mut term = tracked.state.term.lock();
        term.pacer.sync_started(tokio::time::Instant::now());
        term.drop_unread_news();
        // What nobody has adopted or released yet must be offered to the next plan again.
        let changes_ownership = |write: &Write| matches!(write.action, Action::Adopt | Action::Release);
        if !forecast.wanted.keys().any(changes_ownership) {
            term.mark_seen_as_claimed();
        }
        forecast
    }

    fn report_child<C: Cached>(&self, change: &Change<C>, kind: &ResourceType, describe: fn(&C) -> String) {
        let child = change.object();
        let meta = child.meta();
        let report = |owned: &Meta, action: Action| {
            let Some(owner) = self.owner_of(owned) else { return };
            let which = match action {
                Action::Create => describe(child),
                _ => meta.name().to_owned(),
            };
            let write = Write::to_child(action, kind, which);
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

    fn report(&self, owner: &OwnerOf<W>, write: Write, child: Option<(ResourceType, Meta)>) {
        let Some(onlooker) = self.onlooker.get() else { return };
        if self.workload.standing(owner) == Standing::Foreign {
            return;
        }
        let seen = Seen {
            write,
            child,
            controller: owner.status_writer.clone(),
        };
        onlooker.saw(&owner.meta, seen);
    }
}
