//! The one loop under every controller: from an owner's key to a sync, and from its result to the next.
//!
//! Its invariant is that no sync runs on caches that are cut off, or that lack a write made for that owner.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, join, join_all};
use oarsman_queue::Priority;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::context::{Connections, SyncContext, TermState, TrackedOwner};
use super::dispatcher::Dispatcher;
use super::owner_queue::OwnerQueue;
use super::read_caches::ReadCaches;
use super::stalls::{EventDue, Obstacle};
use super::synced::{SyncError, Synced};
use super::syncer::Syncer;
use super::worker::{Outcome, run_workers_for};
use crate::api::{Clock, Report};
use crate::cache::{Cache, Cached, Change, Undecodable};
use crate::controller::runtime::environment::{ByResource, Environment, Role};

use crate::controller::runtime::standing::Standing;
use crate::controller::runtime::term::{Service, Term};
use crate::events::{Budget, EventType};
use crate::object::{Meta, ObjectKey, ResourceType, Str};

/// Every owner is synced once in one to two of these, in case a wake-up was lost.
pub const RESYNC: Duration = Duration::from_secs(12 * 3600);

/// Runs a [`Syncer`] during each of a controller's terms.
pub struct SyncLoop<S: Syncer> {
    pub(crate) syncer: S,
    pub(crate) owners: Cache<S::Owner>,
    pub(crate) caches: Arc<ReadCaches>,
    pub(crate) connections: Connections,
    pub(crate) clock: Clock,
    pub(crate) term: Term,
    /// By the owner's UID.
    pub(crate) tracked: Mutex<HashMap<Str, Arc<Tracked<S::State>>>>,
    beside: Vec<Arc<dyn Service>>,
    stale_skips: ByResource,
}

pub(crate) struct Tracked<T> {
    pub owner: TrackedOwner,
    pub state: T,
}

/// Dropped at the end of a term or a dry run, after which another leader may act.
pub(crate) struct ForgetsTerm<'a, S: Syncer>(pub &'a SyncLoop<S>);

impl<S: Syncer> SyncLoop<S> {
    /// Call it once the controller has asked for all its caches. At most `workers` owners of each namespace are synced at
    /// once. `beside` is other work of the same controller.
    pub fn install(
        env: &mut Environment,
        queue: OwnerQueue<S::Owner>,
        syncer: S,
        workers: Option<usize>,
        beside: Vec<Arc<dyn Service>>,
    ) -> Arc<Self> {
        let OwnerQueue { owners, waker } = queue;
        let connections = Connections {
            owners: owners.watched(),
            client: env.client.clone(),
            role: env.common.role,
            recorder: env.recorder.clone(),
            random: env.random.clone(),
            dispatcher: Dispatcher::by_namespace(&waker.queue, ObjectKey::namespace, &env.client, workers),
            queue: waker.queue,
        };
        let sync_loop = Arc::new(Self {
            syncer,
            owners: owners.clone(),
            caches: ReadCaches::new(&env.caches),
            connections,
            clock: env.clock,
            term: env.term.clone(),
            tracked: Mutex::default(),
            beside,
            stale_skips: stale_skips(env),
        });
        let for_changes = sync_loop.clone();
        owners.subscribe(move |change| for_changes.owner_changed(change));
        let for_faults = sync_loop.clone();
        owners.on_undecodable(move |owner| for_faults.report_undecodable(owner));
        for cache in &env.caches.required {
            let for_gaps = sync_loop.clone();
            cache.on_reconnect(Box::new(move || for_gaps.wake_owners_with_unseen_writes()));
        }
        sync_loop
    }

    /// Lets the changes of a busy owner wait for each other.
    pub(crate) fn wake_paced(&self, owner: &S::Owner) {
        let wait = match self.syncer.standing(owner) {
            Standing::Foreign => return,
            Standing::Finished => Duration::ZERO,
            Standing::Active if self.term.is_dry_run() => Duration::ZERO,
            Standing::Active => self.track(owner.meta()).owner.delay_for_event(S::longest_batch(owner)),
        };
        let key = owner.meta().key.clone();
        if wait.is_zero() {
            self.connections.queue.add(key);
        } else {
            self.connections.queue.add_after(key, wait);
        }
    }

    pub(crate) fn track(&self, owner: &Meta) -> Arc<Tracked<S::State>> {
        let mut tracked = self.tracked.lock();
        let entry = tracked.entry(owner.uid.clone()).or_insert_with(|| {
            let queue = self.connections.queue.clone();
            let key = owner.key.clone();
            let owner = TrackedOwner {
                ledger: Arc::default(),
                waker: Arc::new(move || queue.add(key.clone())),
                term: Mutex::default(),
            };
            Arc::new(Tracked {
                owner,
                state: S::State::default(),
            })
        });
        entry.clone()
    }

    /// Also when the wall clock is stepped, since timers do not follow that.
    pub(crate) async fn wake_all_now_and_then(&self) {
        loop {
            for owner in self.owners.all() {
                self.connections
                    .queue
                    .add_as(owner.meta().key.clone(), Priority::Backlog);
            }
            let pause = RESYNC.mul_f64(1.0 + self.connections.random.fraction());
            let _ = timeout(pause, self.clock.stepped()).await;
        }
    }

    /// A restore can undo a write before any watch has shown it, and the next list then finds no change.
    fn wake_owners_with_unseen_writes(&self) {
        let mut tracked: Vec<_> = self.tracked.lock().clone().into_iter().collect();
        tracked.sort_by(|a, b| a.0.cmp(&b.0));
        for (_, one) in tracked {
            if one.owner.ledger.has_unseen() {
                (one.owner.waker)();
            }
        }
    }

    fn owner_changed(&self, change: &Change<S::Owner>) {
        let owner = change.object().meta();
        if let Change::Removed(_) = change {
            self.tracked.lock().remove(&owner.uid);
        }
        if !self.term.is_planning() {
            return;
        }
        match change {
            Change::Updated { old, new } if !self.syncer.is_news(old, new) => {}
            Change::Updated { old, new } if old.meta().generation == owner.generation => self.wake_paced(new),
            _ => self.connections.queue.add(owner.key.clone()),
        }
    }

    fn report_undecodable(&self, owner: &Undecodable) {
        if self.term.is_active() && self.connections.role == Role::InCharge {
            let message = owner.error.to_string();
            self.connections
                .record(Budget::Vital, &owner.meta, EventType::Warning, "DecodeFailed", message);
        }
    }

    async fn sync(&self, key: ObjectKey) -> Outcome {
        let Some(queued) = self.owners.get(&key) else {
            return Outcome::done();
        };
        let meta = queued.meta();
        let Tracked { owner: tracked, state } = &*self.track(meta);
        if let Err(error) = tracked.ledger.resolve_doubts(&self.connections.client).await {
            self.note_failure(meta, tracked, Some(&error.clone().into()));
            return Outcome::from(&error);
        }
        if let Some(stale) = self.poll_stale_cache(&key, tracked) {
            let cause = format!(
                "the watch of {} is behind, and no sync runs until it has caught up",
                stale.plural()
            );
            // An assistant's lag holds no owner up.
            let cause = (self.connections.role == Role::InCharge).then_some(cause);
            let report_after = self.note_obstacle(meta, tracked, Obstacle::StaleCache, cause);
            return Outcome::skipped().wake_after_some(report_after);
        }
        self.note_obstacle(meta, tracked, Obstacle::StaleCache, None);

        // Read again, after the ledger: the other way round, a write could land in between.
        let Some(owner) = self.owners.get(&key).filter(|current| current.meta().uid == meta.uid) else {
            return Outcome::skipped();
        };
        match self.syncer.standing(&owner) {
            Standing::Active => {
                let context = SyncContext::begin(&self.connections, owner.meta(), tracked, self.clock.now());
                let synced = self.syncer.sync(&context, &owner, state).await;
                return self.conclude(&context, synced);
            }
            Standing::Finished => self.syncer.finished(&owner),
            Standing::Foreign => {}
        }
        self.tracked.lock().remove(&meta.uid);
        Outcome::done()
    }

    /// A resource whose cache is not current. If there is one, the owner is woken when it may be.
    fn poll_stale_cache(&self, key: &ObjectKey, tracked: &TrackedOwner) -> Option<ResourceType> {
        if let Some(behind) = self.caches.poll_behind(key, &tracked.waker) {
            return Some(behind);
        }
        let behind = tracked.ledger.poll_cache_behind(&tracked.waker)?;
        let labels = [("group", behind.group().into()), ("resource", behind.plural().into())];
        self.stale_skips.get_or_create(&labels).inc();
        Some(behind)
    }

    fn conclude(&self, context: &SyncContext, synced: Synced) -> Outcome {
        let SyncContext { owner, tracked, .. } = context;
        self.note_failure(owner, tracked, synced.error.as_ref());
        let mut report_after = None;
        match &synced.error {
            None => report_after = self.note_obstacle(owner, tracked, Obstacle::Hold, synced.obstacle()),
            Some(error) if error.class().handling().report == Report::AtOnce && !context.has_reported_failure() => {
                context.report_failure("FailedSync", error.to_string());
            }
            Some(_) => {}
        }

        let logged_hold = &mut tracked.term.lock().logged_hold;
        if synced.hold != *logged_hold
            && let Some(hold) = &synced.hold
        {
            context.log(hold);
        }
        *logged_hold = synced.hold;

        let outcome = synced.error.as_ref().map_or_else(Outcome::done, Outcome::from);
        let wake_after = synced.wake_at.map(|time| time.since(self.clock.now()));
        outcome.wake_after_some(wake_after).wake_after_some(report_after)
    }

    /// Records an event once `obstacle` has had some cause for long enough. Returns how long that will still take.
    fn note_obstacle(
        &self,
        owner: &Meta,
        tracked: &TrackedOwner,
        obstacle: Obstacle,
        cause: Option<String>,
    ) -> Option<Duration> {
        let stalls = &mut tracked.term.lock().stalls;
        let Some(cause) = cause else {
            stalls.passed(obstacle);
            return None;
        };
        match stalls.met(obstacle, &cause, Instant::now()) {
            EventDue::After(remaining) => Some(remaining),
            EventDue::Now => {
                let (kind, reason) = obstacle.event();
                self.connections.record(Budget::Vital, owner, kind, reason, cause);
                obstacle.reminder()
            }
            EventDue::NoMore => None,
        }
    }

    /// A failed sync is retried anyway, so this needs no wake-up.
    fn note_failure(&self, owner: &Meta, tracked: &TrackedOwner, error: Option<&SyncError>) {
        let failure = error.filter(|error| error.class().handling().report != Report::Never);
        self.note_obstacle(owner, tracked, Obstacle::Failures, failure.map(SyncError::to_string));
    }

    async fn run_until_term_ends(&self) {
        let _term = ForgetsTerm(self);
        self.caches.begin_term();
        for owner in self.owners.undecodable() {
            self.report_undecodable(&owner);
        }
        let kind = Some(self.connections.resource().kind());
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

impl<S: Syncer> Service for SyncLoop<S> {
    fn serve(&self) -> BoxFuture<'_, ()> {
        let beside = join_all(self.beside.iter().map(|service| service.serve()));
        Box::pin(async {
            join(beside, self.run_until_term_ends()).await;
        })
    }
}

impl<S: Syncer> Drop for ForgetsTerm<'_, S> {
    fn drop(&mut self) {
        for tracked in self.0.tracked.lock().values() {
            *tracked.owner.term.lock() = TermState::default();
            S::term_ended(&tracked.state);
        }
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
