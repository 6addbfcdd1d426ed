//! A [`Workload`] on the lower loop: which changes to children wake an owner, and a sync as observe, plan and execute.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::abandoned::Sweeps;
use super::assisting::settle_options;
use super::executor::Executor;
use super::inheritance::Ancestors;
use super::naming::{NameFloor, name_children};
use super::options::OPT_IN;
use super::owner_state::{ChildProgress, OwnerState, TermState};
use super::ownership::{Membership, controller_of};
use super::quota::QuotaLines;
use super::rival::RivalAlarm;
use super::sender::Sender;
use super::stuck_metric::StuckMetric;
use super::troubles::troubles_of;
use super::view::View;
use super::workload::{OwnerOf, PlanOf, Workload};
use crate::cache::{Cache, Cached, Change, Watched};
use crate::controller::runtime::environment::Role;
use crate::controller::runtime::forecast::Forecast;
use crate::controller::runtime::guard::is_probe;
use crate::controller::runtime::planner::PlanObserver;
use crate::controller::runtime::standing::Standing;
use crate::controller::runtime::trouble::Trouble;
use crate::controller::sync::context::SyncContext;
use crate::controller::sync::sync_loop::SyncLoop;
use crate::controller::sync::synced::Synced;
use crate::controller::sync::syncer::Syncer;
use crate::object::{ResourceType, Time};

pub(crate) type WorkloadLoop<W> = SyncLoop<WorkloadSyncer<W>>;
pub(crate) type MembershipRule<W, C> = fn(&OwnerOf<W>, &C) -> Membership;

pub(crate) struct WorkloadSyncer<W: Workload> {
    pub workload: Arc<W>,
    pub caches: Vec<Arc<dyn Watched>>,
    pub quotas: QuotaLines,
    pub ancestors: Ancestors,
    pub stuck: StuckMetric,
    /// One for each followed finalizer.
    pub sweepers: Vec<Arc<dyn Sweeps>>,
    pub rival: RivalAlarm,
    /// The name of the controller that it takes the place of.
    pub replaces: Option<String>,
    pub observer: OnceLock<Arc<dyn PlanObserver>>,
}

#[derive(Default)]
pub(crate) struct WorkloadState<M> {
    pub common: OwnerState,
    pub memory: tokio::sync::Mutex<M>,
}

pub(crate) fn observe_and_plan<W: Workload>(
    workload: &W,
    resource: &ResourceType,
    owner: &OwnerOf<W>,
    state: &OwnerState,
    memory: &mut W::Memory,
    now: Time,
) -> (W::Snapshot, PlanOf<W>) {
    let mut view = View::new(resource, &owner.meta, state);
    view.selector_can_change = W::SELECTOR_CAN_CHANGE;
    let snapshot = workload.observe(owner, &view);
    let plan = W::plan(owner, &snapshot, memory, now);
    state.term.lock().drop_unread_news();
    (snapshot, plan)
}

pub(crate) fn forecast<W: Workload>(
    owner: &OwnerOf<W>,
    snapshot: &W::Snapshot,
    plan: &PlanOf<W>,
    caches: &[Arc<dyn Watched>],
    now: Time,
) -> Forecast {
    let mut forecast = plan.forecast(caches);
    if !plan.is_adopting() {
        W::compare(owner, snapshot, plan, &mut forecast, now);
    }
    if !owner.settings_among(W::OPTIONS).is_empty() {
        forecast.excuse(&OPT_IN);
    }
    forecast
}

/// Another process may have raised the floor over pods that our cache has yet to show. Its version is waited for only by
/// asking the server, since a label can say anything.
fn must_catch_up(context: &SyncContext, floor: &NameFloor, state: &OwnerState) -> bool {
    let asked_for = std::mem::replace(&mut state.term.lock().floor_version, floor.version);
    if asked_for == floor.version || floor.pods.last_change() >= floor.version {
        return false;
    }
    context.tracked.ledger.await_refresh(floor.pods.clone());
    context.again();
    true
}

impl<W: Workload> WorkloadSyncer<W> {
    fn plan(
        &self,
        context: &SyncContext,
        owner: &OwnerOf<W>,
        state: &OwnerState,
        memory: &mut W::Memory,
    ) -> (PlanOf<W>, Vec<Trouble>) {
        let SyncContext { connections, now, .. } = *context;
        let warnings = settle_options::<W>(owner, &self.ancestors, connections.role);
        let (snapshot, mut plan) = observe_and_plan(&*self.workload, connections.resource(), owner, state, memory, now);
        plan.events.extend(warnings);
        let troubles = troubles_of::<W>(owner, &snapshot, &mut plan, now);
        (plan, troubles)
    }

    /// Keeps the metric, and gives the cause for a `Waiting` event.
    async fn tell_of(
        &self,
        troubles: Vec<Trouble>,
        context: &SyncContext<'_>,
        state: &OwnerState,
        synced: &mut Synced,
    ) {
        let SyncContext {
            owner,
            connections,
            now,
            ..
        } = *context;
        let mut inquiries = std::mem::take(&mut state.term.lock().inquiries);
        let diagnosis = inquiries.diagnose(troubles, context.client(), owner, now).await;
        let mut term = state.term.lock();
        term.inquiries = inquiries;
        term.stuck = None;
        term.stuck = diagnosis
            .stuck
            .map(|reason| self.stuck.add(connections.resource(), &owner.key, reason));
        synced.cause = diagnosis.cause;
        synced.wake_at = synced.wake_at.into_iter().chain(diagnosis.wake_at).min();
    }
}

impl<W: Workload> Syncer for WorkloadSyncer<W> {
    type Owner = OwnerOf<W>;
    type State = WorkloadState<W::Memory>;

    async fn sync(&self, context: &SyncContext<'_>, owner: &OwnerOf<W>, state: &Self::State) -> Synced {
        let mut memory = state.memory.lock().await;
        let role = context.connections.role;
        let floor_label = W::NAME_FLOOR.filter(|_| role == Role::InCharge);
        let mut floor = floor_label.and_then(|label| NameFloor::of(&owner.meta, label, &self.caches));
        if floor
            .as_ref()
            .is_some_and(|floor| must_catch_up(context, floor, &state.common))
        {
            return Synced::default();
        }
        let (mut plan, troubles) = self.plan(context, owner, &state.common, &mut memory);
        match role {
            Role::InCharge => {
                let term = &mut state.common.term.lock();
                name_children(&mut plan, &owner.meta, floor.as_mut(), term, &self.caches);
            }
            Role::Assisting => plan.keep_what_assists(),
        }
        let sender = Sender {
            context,
            state: &state.common,
            caches: &self.caches,
            quotas: &self.quotas,
            version: Mutex::new(owner.meta.version),
            tally: Mutex::default(),
            name_floor: Mutex::new(floor),
        };
        let mut synced = Executor::new(&*self.workload, owner, plan, &mut memory, sender)
            .run()
            .await;
        self.tell_of(troubles, context, &state.common, &mut synced).await;
        synced
    }

    fn term_ended(state: &Self::State) {
        if let Ok(mut memory) = state.memory.try_lock() {
            *memory = W::Memory::default();
        }
        *state.common.term.lock() = TermState::default();
    }

    fn is_news(&self, old: &OwnerOf<W>, new: &OwnerOf<W>) -> bool {
        self.workload.is_news(old, new)
    }

    fn standing(&self, owner: &OwnerOf<W>) -> Standing {
        if is_probe(&owner.meta) {
            Standing::Foreign
        } else {
            self.workload.standing(owner)
        }
    }

    fn finished(&self, owner: &OwnerOf<W>) {
        for sweeper in &self.sweepers {
            sweeper.owner_ended(&owner.meta);
        }
    }

    fn longest_batch(owner: &OwnerOf<W>) -> Duration {
        W::longest_batch(owner)
    }
}

impl<W: Workload> WorkloadLoop<W> {
    /// Wakes owners for changes to their children in `cache`, and to the orphans that they would adopt.
    pub(crate) fn follow_children<C: Cached>(self: &Arc<Self>, cache: &Cache<C>, membership: MembershipRule<W, C>) {
        let sync_loop = self.clone();
        let watched = cache.watched();
        cache.subscribe(move |change| sync_loop.child_changed(change, &watched, membership));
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
                    && let Some(former) = controller_of(&self.owners, before)
                {
                    self.note(&former, cache, |progress| progress.disowned.push(Arc::<C>::clone(old)));
                }
                if before.controller.is_some() || after.controller.is_some() || before.labels != after.labels {
                    self.wake_owner_or_adopters(&***new, membership);
                }
            }
            Change::Removed(child) => {
                if let Some(owner) = controller_of(&self.owners, child.meta()) {
                    self.note(&owner, cache, |progress| progress.departed.push(Arc::<C>::clone(child)));
                }
            }
        }
    }

    /// Keeps something for the owner's next plan that the cache will not show it, and wakes the owner.
    pub(crate) fn note(&self, owner: &OwnerOf<W>, cache: &Arc<dyn Watched>, keep: impl FnOnce(&mut ChildProgress)) {
        if self.syncer.standing(owner) == Standing::Active {
            keep(self.track(&owner.meta).state.common.term.lock().progress(cache));
        }
        self.wake_paced(owner);
    }

    fn wake_owner_or_adopters<C: Cached>(&self, child: &C, membership: MembershipRule<W, C>) {
        let meta = child.meta();
        if let Some(owner) = controller_of(&self.owners, meta) {
            return self.wake_paced(&owner);
        }
        if meta.controller.is_some() || meta.deleted.is_some() {
            return;
        }
        let namespace = if self.owners.resource().is_namespaced() {
            meta.key.namespace()
        } else {
            ""
        };
        for owner in self.owners.with_prefix(namespace, "") {
            if membership(&owner, child) == Membership::Member {
                self.wake_paced(&owner);
            }
        }
    }
}
