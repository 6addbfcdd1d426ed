//! What the three controllers have in common: which events wake an owner, and the way from a key to a sync.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use oarsman_queue::{RateLimiter, WorkQueue};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tracing::{error, info};

use super::ledger::Ledger;
use super::pacing::Pacer;
use super::pod_writes::SpareName;
use super::quota::QuotaWaits;
use super::serving::Serving;
use super::status::StatusTimes;
use super::{
    Environment, Membership, Owner, OwnerSpec, Pass, Pod, Pods, Random, Recorder, Service, Str, Subject, Term, Time,
};
use crate::cache::{Cache, Change, Cursor, Waker, Watched};
use crate::worker::run_workers_for;
use crate::{ApiError, Client, Clock, EventType, ObjectKey, Outcome, ResourceType};

/// Every owner is synced once in one to two of these, in case a wake-up was lost.
pub const RESYNC: Duration = Duration::from_secs(12 * 3600);
const RIVAL_LOG_INTERVAL: Duration = Duration::from_secs(60);

pub(super) type OwnerOf<W> = Owner<<W as Workload>::Spec, <W as Workload>::Status>;

/// A controller of pods.
pub trait Workload: Send + Sync + Sized + 'static {
    type Spec: OwnerSpec;
    type Status: DeserializeOwned + Default + Send + Sync + 'static;
    /// What it remembers about one owner. Losing it may cost time, never correctness.
    type Memory: Default + Send + 'static;

    const RESOURCE: ResourceType;

    fn admission(&self, _owner: &OwnerOf<Self>) -> Admission {
        Admission::Sync
    }

    /// Called in place of a sync for a finished owner, once the caches show every write made for it.
    fn finished(&self, _owner: &OwnerOf<Self>) {}

    fn membership(owner: &OwnerOf<Self>, pod: &Pod) -> Membership {
        if owner.spec.selector().matches(&pod.meta.labels) { Membership::Member } else { Membership::Stranger }
    }

    fn reads_settled_pods(_owner: &OwnerOf<Self>) -> bool {
        false
    }

    /// Merged into the metadata of each adopted pod.
    fn adoption_metadata(&self) -> Value {
        json!({})
    }

    /// The longest that events wait for each other when they come fast.
    fn longest_batch(owner: &OwnerOf<Self>) -> Duration;

    fn sync(
        &self,
        pass: &Pass,
        owner: &OwnerOf<Self>,
        pods: Pods,
        memory: &mut Self::Memory,
    ) -> impl Future<Output = Synced> + Send;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Sync,
    Finished,
    /// Another controller's.
    Foreign,
}

/// The result of a workload's sync.
#[derive(Debug, Default)]
pub struct Synced {
    pub error: Option<SyncError>,
    pub wake_at: Option<Time>,
    /// Why it is holding back. Logged when it changes.
    pub hold: Option<String>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SyncError {
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The controller itself declined.
    #[error("{0}")]
    Declined(String),
}

impl SyncError {
    /// Whether it says nothing about the workload, and so belongs in no condition.
    pub fn is_transient(&self) -> bool {
        let Self::Api(error) = self else { return false };
        if error.is_timeout() {
            return false;
        }
        error.is_outage() || matches!(error, ApiError::Conflict(_) | ApiError::Throttled(_))
    }
}

impl<E: Into<SyncError>> From<E> for Synced {
    fn from(error: E) -> Self {
        Self { error: Some(error.into()), ..Self::default() }
    }
}

pub struct Driver<W: Workload> {
    pub workload: W,
    pub owners: Cache<OwnerOf<W>>,
    /// Every cache that a sync reads.
    caches: Vec<Arc<dyn Watched>>,
    resource: ResourceType,
    tools: Tools,
    clock: Clock,
    queue: WorkQueue<ObjectKey>,
    /// By owner UID.
    slots: Mutex<HashMap<Str, Arc<Slot<W>>>>,
    quota: QuotaWaits,
    serving: Serving,
    rival_logged: Mutex<Option<Instant>>,
    rival_writes: Counter,
    stale_skips: super::environment::ByResource,
}

pub(super) struct Tools {
    pub client: Client,
    pub pods: Cache<Pod>,
    pub recorder: Recorder,
    pub random: Random,
    pub workers: usize,
}

struct Slot<W: Workload> {
    state: OwnerState,
    waker: Waker,
    memory: tokio::sync::Mutex<W::Memory>,
}

#[derive(Default)]
pub(super) struct OwnerState {
    pub ledger: Ledger,
    pub shared: Mutex<Notes>,
}

#[derive(Default)]
pub(super) struct Notes {
    /// Pod changes up to here have been handed to the workload.
    pub cursor: Cursor,
    pub departed: Vec<Arc<Pod>>,
    pub spare_names: Vec<SpareName>,
    pub status: StatusTimes,
    pub warned: Vec<String>,
    pacer: Pacer,
    hold: Option<String>,
}

impl<W: Workload> Driver<W> {
    pub fn install(
        env: &mut Environment,
        workload: W,
        owners: Cache<OwnerOf<W>>,
        workers: usize,
        limiter: impl RateLimiter<ObjectKey>,
    ) -> Arc<Self> {
        let name = W::RESOURCE.kind().to_lowercase();
        let (client, recorder, random) = (env.client.clone(), env.recorder.clone(), env.random.clone());
        let pods = env.pods();
        let driver = Arc::new(Self {
            workload,
            owners,
            caches: env.required.clone(),
            resource: W::RESOURCE,
            tools: Tools { client, pods, recorder, random, workers: workers.max(1) },
            clock: env.clock,
            queue: env.queue(&name, limiter),
            slots: Mutex::default(),
            quota: QuotaWaits::default(),
            serving: Serving::default(),
            rival_logged: Mutex::default(),
            rival_writes: env.rival_writes(),
            stale_skips: env.stale_skips(&name),
        });
        let [a, b, c] = [(); 3].map(|()| driver.clone());
        driver.owners.subscribe(move |change| a.owner_changed(change));
        driver.tools.pods.subscribe(move |change| b.pod_changed(change));
        env.quotas().subscribe(move |change| c.quota.observe(change, &c.queue));
        driver
    }

    /// Queues the owner, if there is one of that name.
    pub fn wake(&self, key: &ObjectKey) {
        if self.serving.is_on() && self.owners.get(key).is_some() {
            self.queue.add(key.clone());
        }
    }

    fn owner_changed(&self, change: &Change<OwnerOf<W>>) {
        if let Change::Removed(owner) = change {
            self.slots.lock().remove(&owner.meta.uid);
        }
        match change {
            _ if !self.serving.is_on() => {}
            Change::Updated { old, new } => {
                if new.upstream_wrote > old.upstream_wrote {
                    self.report_rival(new);
                }
                match old.meta.generation == new.meta.generation {
                    true => self.wake_paced(new),
                    false => self.queue.add(new.meta.key.clone()),
                }
            }
            Change::Added(owner) | Change::Removed(owner) => self.queue.add(owner.meta.key.clone()),
        }
    }

    fn report_rival(&self, owner: &OwnerOf<W>) {
        if self.workload.admission(owner) == Admission::Foreign {
            return;
        }
        let name = self.resource.kind().to_lowercase();
        let message = format!(
            "kube-controller-manager is managing this {} too, which can double its pods. Stop oarsman, or add \
             -{name}-controller to kube-controller-manager's --controllers flag.",
            self.resource.kind()
        );
        self.rival_writes.inc();
        let mut logged = self.rival_logged.lock();
        if logged.is_none_or(|at| at.elapsed() >= RIVAL_LOG_INTERVAL) {
            *logged = Some(Instant::now());
            error!(kind = self.resource.kind(), object = %owner.meta.key, "{message}");
        }
        self.tools.recorder.record(
            Subject::new(&self.resource, &owner.meta),
            EventType::Warning,
            "DuplicateController",
            message,
        );
    }

    fn pod_changed(&self, change: &Change<Pod>) {
        match change {
            _ if !self.serving.is_on() => {}
            Change::Added(pod) => self.wake_for(pod),
            Change::Updated { old, new } if old.looks_like(new) => {}
            Change::Updated { old, new } => {
                if old.meta.controller != new.meta.controller
                    && let Some(former) = self.owner_of(old)
                {
                    self.wake_paced(&former);
                }
                let (old, meta) = (&old.meta, &new.meta);
                if meta.controller.is_some() || old.controller.is_some() || old.labels != meta.labels {
                    self.wake_for(new);
                }
            }
            Change::Removed(pod) => {
                let Some(owner) = self.owner_of(pod) else { return };
                if self.workload.admission(&owner) == Admission::Sync {
                    self.slot(&owner).state.shared.lock().departed.push(Arc::clone(pod));
                }
                self.wake_paced(&owner);
            }
        }
    }

    /// Wakes the pod's owner or, for an orphan, every owner that would adopt it.
    fn wake_for(&self, pod: &Pod) {
        if let Some(owner) = self.owner_of(pod) {
            self.wake_paced(&owner);
        } else if pod.meta.controller.is_none() && pod.meta.deleted.is_none() {
            let owners = self.owners.in_namespace(pod.meta.key.namespace());
            let matching = owners.iter().filter(|owner| W::membership(owner, pod) == Membership::Member);
            matching.for_each(|owner| self.wake_paced(owner));
        }
    }

    fn owner_of(&self, pod: &Pod) -> Option<Arc<OwnerOf<W>>> {
        let reference = pod.meta.controller.as_ref().filter(|reference| reference.is_a(&self.resource))?;
        self.owners.get(&pod.meta.key.sibling(reference.name.clone())).filter(|owner| owner.meta.uid == reference.uid)
    }

    fn wake_paced(&self, owner: &OwnerOf<W>) {
        let wait = match self.workload.admission(owner) {
            Admission::Foreign => return,
            Admission::Finished => Duration::ZERO,
            Admission::Sync => {
                self.slot(owner).state.shared.lock().pacer.event(Instant::now(), W::longest_batch(owner))
            }
        };
        match wait {
            Duration::ZERO => self.queue.add(owner.meta.key.clone()),
            wait => self.queue.add_after(owner.meta.key.clone(), wait),
        }
    }

    fn slot(&self, owner: &OwnerOf<W>) -> Arc<Slot<W>> {
        let mut slots = self.slots.lock();
        let slot = slots.entry(owner.meta.uid.clone()).or_insert_with(|| {
            let (queue, key) = (self.queue.clone(), owner.meta.key.clone());
            let waker = Arc::new(move || queue.add(key.clone()));
            Arc::new(Slot { state: OwnerState::default(), waker, memory: Default::default() })
        });
        slot.clone()
    }

    async fn sync(&self, key: ObjectKey) -> Outcome {
        let Some(owner) = self.owners.get(&key) else {
            self.quota.succeed(&key);
            return Outcome::done();
        };
        let slot = self.slot(&owner);
        if let Err(error) = slot.state.ledger.resolve_doubts(&self.tools.client).await {
            return Outcome::from(&error);
        }
        if self.caches.iter().any(|cache| cache.is_cut_off(&key, &slot.waker)) {
            return Outcome::skipped();
        }
        // The ledger first, then the caches: read the other way round, a write could land in between.
        if let Some(behind) = slot.state.ledger.cache_behind(&slot.waker) {
            self.stale_skips
                .get_or_create(&[("group", behind.group().into()), ("resource", behind.plural().into())])
                .inc();
            return Outcome::skipped();
        }
        let Some(owner) = self.owners.get(&key).filter(|current| current.meta.uid == owner.meta.uid) else {
            return Outcome::skipped();
        };
        let admission = self.workload.admission(&owner);
        if admission != Admission::Sync {
            if admission == Admission::Finished {
                self.workload.finished(&owner);
            }
            self.slots.lock().remove(&owner.meta.uid);
            self.quota.succeed(&key);
            return Outcome::done();
        }
        self.quota.begin(&key);
        let synced = self.claim_and_sync(&owner, &slot).await;
        self.conclude(&key, &slot, synced)
    }

    async fn claim_and_sync(&self, owner: &OwnerOf<W>, slot: &Slot<W>) -> Synced {
        let mut memory = slot.memory.lock().await;
        let pass = Pass {
            now: self.clock.time(),
            started: Instant::now(),
            resource: &self.resource,
            owner: &owner.meta,
            version: Mutex::new(owner.meta.version),
            owners: self.owners.watched(),
            state: &slot.state,
            queue: &self.queue,
            tools: &self.tools,
            has_warned: false.into(),
        };
        slot.state.shared.lock().pacer.sync_started(pass.started);
        pass.drop_used_spares();
        let synced = match pass.claim_pods(&self.workload, owner).await {
            Ok(Some(pods)) => self.workload.sync(&pass, owner, pods, &mut memory).await,
            Ok(None) => Synced::default(),
            Err(error) => error.into(),
        };
        if let Some(error) = &synced.error {
            pass.report_if_unreported(error);
        }
        synced
    }

    fn conclude(&self, key: &ObjectKey, slot: &Slot<W>, synced: Synced) -> Outcome {
        let last_hold = &mut slot.state.shared.lock().hold;
        if let Some(hold) = synced.hold.as_ref().filter(|_| synced.hold != *last_hold) {
            info!(kind = self.resource.kind(), object = %key, "{hold}");
        }
        *last_hold = synced.hold;
        match &synced.error {
            Some(SyncError::Api(error)) if error.is_quota() => self.quota.refuse(key, &self.queue),
            _ => self.quota.succeed(key),
        }
        let outcome = match &synced.error {
            None => Outcome::done(),
            Some(SyncError::Api(error)) if error.is_namespace_terminating() => Outcome::done(),
            Some(SyncError::Api(error)) => Outcome::from(error),
            Some(declined) => Outcome::failed(declined),
        };
        match synced.wake_at {
            Some(at) => outcome.wake_after(at.since(self.clock.time())),
            None => outcome,
        }
    }

    /// Another leader may have acted in between. Only what is known of our own writes still holds.
    fn forget_earlier_terms(&self) {
        for slot in self.slots.lock().values() {
            slot.memory.try_lock().into_iter().for_each(|mut memory| *memory = Default::default());
            let mut notes = slot.state.shared.lock();
            *notes = Notes { spare_names: std::mem::take(&mut notes.spare_names), ..Notes::default() };
        }
    }

    async fn queue_all_now_and_then(&self) {
        loop {
            self.owners.all().iter().for_each(|owner| self.queue.add(owner.meta.key.clone()));
            sleep(RESYNC.mul_f64(1.0 + self.tools.random.fraction())).await;
        }
    }
}

impl<W: Workload> Service for Driver<W> {
    fn serve<'a>(&'a self, term: &'a Term) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let _serving = self.serving.begin();
            self.forget_earlier_terms();
            tokio::select! {
                biased;
                () = self.queue_all_now_and_then() => {}
                () = run_workers_for(Some(self.resource.kind()), &self.queue, self.tools.workers, term.ending(), |key| self.sync(key)) => {}
            }
        })
    }
}
