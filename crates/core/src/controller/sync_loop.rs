//! The one loop that runs every [`Workload`]: which changes wake an owner, and the way from its key to a sync.
//!
//! Its invariant is that no sync plans on caches that are cut off, or that lack a write made for that owner.

mod understudy;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::{BoxFuture, join, join_all};
use oarsman_queue::Priority;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::context::{Connections, SyncContext};
use super::environment::{ByResource, Environment};
use super::owner_state::{OwnerState, TermState};
use super::ownership::Membership;
use super::quota::QuotaPlaces;
use super::read_caches::ReadCaches;
use super::rehearsal::{Onlooker, Pace};
use super::rival::RivalAlarm;
use super::silence::{Obstacle, Report};
use super::standing::Standing;
use super::synced::{SyncError, Synced};
use super::term::{Service, Term};
use super::view::View;
use super::worker::{Outcome, run_workers_for};
use super::workload::{OwnerOf, Workload};
use crate::api::{ApiError, Clock};
use crate::cache::{Cache, Cached, Change, Waker, Watched};
use crate::object::{Meta, ObjectKey, ResourceType, Str};

/// Every owner is synced once in one to two of these, in case a wake-up was lost.
pub const RESYNC: Duration = Duration::from_secs(12 * 3600);

pub(super) type MembershipRule<W, C> = fn(&OwnerOf<W>, &C) -> Membership;

pub(super) struct SyncLoop<W: Workload> {
    workload: W,
    owners: Cache<OwnerOf<W>>,
    caches: Arc<ReadCaches>,
    connections: Connections,
    /// Other work of the same controller.
    beside: Vec<Arc<dyn Service>>,
    clock: Clock,
    term: Term,
    /// By the owner's UID.
    tracked: Mutex<HashMap<Str, Arc<TrackedOwner<W>>>>,
    rival: RivalAlarm,
    /// The name of upstream's controller of these owners.
    replaces: Option<String>,
    onlooker: OnceLock<Arc<dyn Onlooker>>,
    stale_skips: ByResource,
}

struct TrackedOwner<W: Workload> {
    state: OwnerState,
    /// Queues the owner.
    waker: Waker,
    memory: tokio::sync::Mutex<W::Memory>,
}

impl<W: Workload> SyncLoop<W> {
    pub fn install(
        env: &mut Environment,
        workload: W,
        owners: Cache<OwnerOf<W>>,
        connections: Connections,
        beside: Vec<Arc<dyn Service>>,
        replaces: Option<String>,
    ) -> Arc<Self> {
        let sync_loop = Arc::new(Self {
            workload,
            owners,
            caches: ReadCaches::new(&env.caches),
            connections,
            beside,
            clock: env.clock,
            term: env.term.clone(),
            tracked: Mutex::default(),
            rival: RivalAlarm::new(env),
            replaces,
            onlooker: OnceLock::new(),
            stale_skips: stale_skips(env),
        });
        env.understudy = Some(sync_loop.clone());
        let for_owners = sync_loop.clone();
        sync_loop
            .owners
            .subscribe(move |change| for_owners.owner_changed(change));
        sync_loop
    }

    /// Wakes owners for changes to their children in `cache`, and to the orphans that they would adopt.
    pub fn follow_children<C: Cached>(self: &Arc<Self>, cache: &Cache<C>, membership: MembershipRule<W, C>) {
        let sync_loop = self.clone();
        let watched = cache.watched();
        cache.subscribe(move |change| sync_loop.child_changed(change, &watched, membership));
    }

    fn owner_changed(&self, change: &Change<OwnerOf<W>>) {
        if let Change::Removed(owner) = change {
            self.tracked.lock().remove(&owner.meta.uid);
            if let Some(onlooker) = self.onlooker.get() {
                onlooker.forget(&owner.meta);
            }
        }
        if !self.term.is_planning() {
            return;
        }
        let Change::Updated { old, new } = change else {
            return self.wake(&change.object().meta);
        };
        self.report_milestones(old, new);
        if W::OWNS_STATUS
            && let Some(rival) = self.rival_behind(old, new)
        {
            if self.term.is_active() {
                self.rival.raise(&self.connections.resource, &new.meta, rival);
            }
            if let Some(onlooker) = self.onlooker.get() {
                onlooker.rival_wrote(&new.meta, rival);
            }
        }
        if !self.workload.is_news(old, new) {
            return;
        }
        if old.meta.generation == new.meta.generation {
            self.wake_paced(new);
        } else {
            self.wake(&new.meta);
        }
    }

    fn child_changed<C: Cached>(&self, change: &Change<C>, cache: &Arc<dyn Watched>, membership: MembershipRule<W, C>) {
        if !self.term.is_planning() {
            return;
        }
        match change {
            Change::Added(child) => self.wake_owner_or_adopters(&***child, membership),
            Change::Updated { old, new } if new.looks_like(old) => {}
            Change::Updated { old, new } => {
                let before = old.meta();
                let after = new.meta();
                if before.controller != after.controller
                    && let Some(former) = self.owner_of(before)
                {
                    self.wake_paced(&former);
                }
                if before.controller.is_some() || after.controller.is_some() || before.labels != after.labels {
                    self.wake_owner_or_adopters(&***new, membership);
                }
            }
            Change::Removed(child) => {
                let Some(owner) = self.owner_of(child.meta()) else {
                    return;
                };
                if self.workload.standing(&owner) == Standing::Active {
                    let tracked = self.track(&owner);
                    let mut term = tracked.state.term.lock();
                    term.progress(cache).departed.push(Arc::<C>::clone(child));
                }
                self.wake_paced(&owner);
            }
        }
    }

    fn wake_owner_or_adopters<C: Cached>(&self, child: &C, membership: MembershipRule<W, C>) {
        let meta = child.meta();
        if let Some(owner) = self.owner_of(meta) {
            return self.wake_paced(&owner);
        }
        if meta.controller.is_some() || meta.deleted.is_some() {
            return;
        }
        for owner in self.owners.with_prefix(meta.key.namespace(), "") {
            if membership(&owner, child) == Membership::Member {
                self.wake_paced(&owner);
            }
        }
    }

    fn owner_of(&self, child: &Meta) -> Option<Arc<OwnerOf<W>>> {
        let reference = child
            .controller
            .as_ref()
            .filter(|reference| reference.is_a(&self.connections.resource))?;
        self.owners
            .get(&child.key.sibling(reference.name.clone()))
            .filter(|owner| owner.meta.uid == reference.uid)
    }

    fn wake(&self, owner: &Meta) {
        self.connections.queue.add(owner.key.clone());
    }

    /// Lets the changes of a busy owner wait for each other.
    fn wake_paced(&self, owner: &OwnerOf<W>) {
        let wait = match self.workload.standing(owner) {
            Standing::Foreign => return,
            Standing::Finished => Duration::ZERO,
            Standing::Active if self.term.pace() == Some(Pace::AfterEveryChange) => Duration::ZERO,
            Standing::Active => self
                .track(owner)
                .state
                .term
                .lock()
                .pacer
                .event(Instant::now(), W::longest_batch(owner)),
        };
        if wait.is_zero() {
            self.wake(&owner.meta);
        } else {
            self.connections.queue.add_after(owner.meta.key.clone(), wait);
        }
    }

    fn track(&self, owner: &OwnerOf<W>) -> Arc<TrackedOwner<W>> {
        let mut tracked = self.tracked.lock();
        let entry = tracked.entry(owner.meta.uid.clone()).or_insert_with(|| {
            let queue = self.connections.queue.clone();
            let key = owner.meta.key.clone();
            Arc::new(TrackedOwner {
                state: OwnerState::default(),
                waker: Arc::new(move || queue.add(key.clone())),
                memory: tokio::sync::Mutex::default(),
            })
        });
        entry.clone()
    }

    async fn sync(&self, key: ObjectKey) -> Outcome {
        let Some(owner) = self.owners.get(&key) else {
            return Outcome::done();
        };
        let tracked = self.track(&owner);
        if let Err(error) = tracked.state.ledger.resolve_doubts(&self.connections.client).await {
            self.note_failure(&owner.meta, &tracked.state, Some(&error.clone().into()));
            return Outcome::from(&error);
        }
        if let Some(stale) = self.stale_cache(&key, &tracked) {
            let cause = format!(
                "the watch of {} is behind, and no sync runs until it has caught up",
                stale.plural()
            );
            let report_after = self.note_obstacle(&owner.meta, &tracked.state, Obstacle::StaleCache, Some(cause));
            return Outcome::skipped().wake_after_some(report_after);
        }
        tracked.state.term.lock().silence.passed(Obstacle::StaleCache);
        // Read again, after the ledger: the other way round, a write could land in between.
        let Some(owner) = self
            .owners
            .get(&key)
            .filter(|current| current.meta.uid == owner.meta.uid)
        else {
            return Outcome::skipped();
        };
        match self.workload.standing(&owner) {
            Standing::Active => return self.observe_plan_apply(&owner, &tracked).await,
            Standing::Finished => self.workload.finished(&owner),
            Standing::Foreign => {}
        }
        self.tracked.lock().remove(&owner.meta.uid);
        Outcome::done()
    }

    /// A resource whose cache is not current. If there is one, the owner is woken when it may be.
    fn stale_cache(&self, key: &ObjectKey, tracked: &TrackedOwner<W>) -> Option<ResourceType> {
        if let Some(behind) = self.caches.behind(key, &tracked.waker) {
            return Some(behind);
        }
        let behind = tracked.state.ledger.cache_behind(&tracked.waker)?;
        let labels = [("group", behind.group().into()), ("resource", behind.plural().into())];
        self.stale_skips.get_or_create(&labels).inc();
        Some(behind)
    }

    /// Records an event once `obstacle` has had some cause for long enough. Returns how long that will still take.
    fn note_obstacle(
        &self,
        owner: &Meta,
        state: &OwnerState,
        obstacle: Obstacle,
        cause: Option<String>,
    ) -> Option<Duration> {
        let silence = &mut state.term.lock().silence;
        let Some(cause) = cause else {
            silence.passed(obstacle);
            return None;
        };
        match silence.met(obstacle, &cause, Instant::now()) {
            Report::After(remaining) => return Some(remaining),
            Report::Now => {
                let (kind, reason) = obstacle.event();
                self.connections.vital_event(owner, kind, reason, cause);
                return obstacle.reminder();
            }
            Report::Made => {}
        }
        None
    }

    /// A failed sync is retried anyway, so this needs no wake-up. A quota's refusal is a wait in line, and no failure.
    fn note_failure(&self, owner: &Meta, state: &OwnerState, error: Option<&SyncError>) {
        let is_no_failure =
            |error: &ApiError| *error == ApiError::Fenced || error.is_namespace_terminating() || error.is_quota();
        let failure = error.filter(|error| !error.api().is_some_and(is_no_failure));
        self.note_obstacle(owner, state, Obstacle::Failures, failure.map(SyncError::to_string));
    }

    async fn observe_plan_apply(&self, owner: &OwnerOf<W>, tracked: &TrackedOwner<W>) -> Outcome {
        let mut memory = tracked.memory.lock().await;
        let now = self.clock.now();
        let context = SyncContext::begin(&self.connections, &owner.meta, &tracked.state, &tracked.waker, now);
        tracked.state.drop_used_spare_names();

        let view = self.view(owner, tracked);
        let plan = W::plan(owner, &self.workload.observe(owner, &view), &mut memory, now);
        tracked.state.term.lock().drop_unread_news();
        let synced = self.workload.apply(&context, owner, plan, &mut memory).await;
        context.end(synced.error.as_ref());
        self.conclude(&context, synced)
    }

    fn view<'a>(&'a self, owner: &'a OwnerOf<W>, tracked: &'a TrackedOwner<W>) -> View<'a> {
        View {
            resource: &self.connections.resource,
            owner: &owner.meta,
            state: &tracked.state,
            selector_can_change: W::SELECTOR_CAN_CHANGE,
        }
    }

    fn conclude(&self, context: &SyncContext, synced: Synced) -> Outcome {
        self.note_failure(context.owner, context.state, synced.error.as_ref());
        let mut report_after = None;
        if synced.error.is_none() {
            report_after = self.note_obstacle(context.owner, context.state, Obstacle::Hold, synced.hold.clone());
        }
        let mut term = context.state.term.lock();
        if synced.hold != term.logged_hold
            && let Some(hold) = &synced.hold
        {
            context.log(hold);
        }
        term.logged_hold = synced.hold;

        let refusal = synced.error.as_ref().and_then(SyncError::api);
        let outcome = match (refusal, term.quotas.remaining_wait()) {
            (Some(refusal), _) if refusal.is_namespace_terminating() => Outcome::done(),
            // The line wakes the owner, so there is nothing to retry.
            (Some(refusal), Some(wait)) if refusal.is_quota() => {
                if context.tally.lock().quota_refusals > 0 {
                    let kind = context.resource.kind();
                    warn!(kind, object = %context.owner.key, error = %refusal, "waiting for room in a quota");
                }
                Outcome::done().wake_after(wait)
            }
            _ => synced.error.as_ref().map_or_else(Outcome::done, Outcome::from),
        };
        let wake_after = synced.wake_at.map(|time| time.since(self.clock.now()));
        outcome.wake_after_some(wake_after).wake_after_some(report_after)
    }

    /// Another leader may have acted in between.
    fn forget_earlier_terms(&self) {
        for tracked in self.tracked.lock().values() {
            if let Ok(mut memory) = tracked.memory.try_lock() {
                *memory = W::Memory::default();
            }
            *tracked.state.term.lock() = TermState::default();
        }
    }

    async fn wake_all_now_and_then(&self) {
        loop {
            for owner in self.owners.all() {
                self.connections.queue.add_as(owner.meta.key.clone(), Priority::Backlog);
            }
            sleep(RESYNC.mul_f64(1.0 + self.connections.random.fraction())).await;
        }
    }

    async fn run_until_term_ends(&self) {
        self.forget_earlier_terms();
        self.caches.begin_term();
        let _places = LeavesQuotaLines(self);
        let kind = Some(self.connections.resource.kind());
        let workers = run_workers_for(kind, &self.connections.dispatcher, self.term.ending(), |key| {
            self.sync(key)
        });
        tokio::select! {
            biased;
            () = self.wake_all_now_and_then() => {}
            () = workers => {}
        }
    }
}

/// Dropped at the end of a term, when owners that nobody syncs must not keep a quota's room from other controllers'.
struct LeavesQuotaLines<'a, W: Workload>(&'a SyncLoop<W>);

impl<W: Workload> Drop for LeavesQuotaLines<'_, W> {
    fn drop(&mut self) {
        for tracked in self.0.tracked.lock().values() {
            tracked.state.term.lock().quotas = QuotaPlaces::default();
        }
    }
}

impl<W: Workload> Service for SyncLoop<W> {
    fn serve(&self) -> BoxFuture<'_, ()> {
        let beside = join_all(self.beside.iter().map(|service| service.serve()));
        Box::pin(async {
            join(beside, self.run_until_term_ends()).await;
        })
    }
}

fn stale_skips(env: &mut Environment) -> ByResource {
    let name = format!("{}_controller_stale_sync_skips", env.name);
    env.shared_as(name.clone(), |env| {
        let counter = ByResource::default();
        env.registry.register(
            name,
            "Syncs put off until the caches showed earlier writes",
            counter.clone(),
        );
        counter
    })
}
