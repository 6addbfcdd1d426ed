//! Judges one controller's plans against upstream's writes: each write as it is seen, and each workload at rest.
//!
//! A watch does not say who made a change. A create is upstream's unless the child's `managedFields` name only others,
//! and a delete only if upstream's event says so. Other changes that no plan wanted are passed over: if one was wrong,
//! the plan wants it undone, and that shows at rest.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::history::History;
use super::report::{Disagreement, Findings};
use crate::creator::Creator;
use oarsman_core::Client;
use oarsman_core::cache::{Cache, Change};
use oarsman_core::controller::StatusWriter;
use oarsman_core::controller::{Action, Forecast};
use oarsman_core::controller::{PlanObserver, Planner, SeenWrite};
use oarsman_core::events::StoredEvent;
use oarsman_core::object::{Meta, ObjectKey, ResourceType, Str};

/// A workload is at rest when neither its plan nor upstream has moved for this long.
const STILL: Duration = Duration::from_secs(10);
/// With this many writes in that time upstream may have a backlog, so what it has not done yet gets longer.
const BUSY_WRITES: usize = 30;
const LONGEST_BACKLOG: Duration = Duration::from_secs(600);
/// After a list or an outage, changes come in no order for this long.
const SETTLING: Duration = Duration::from_secs(2);
/// How far apart a delete and its event may be seen.
const EVENT_BEFORE: Duration = Duration::from_secs(2);
const EVENT_AFTER: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(500);
/// The reasons of upstream's events about its own writes.
const DELETED: &str = "SuccessfulDelete";
const REFUSED: [&str; 3] = ["FailedCreate", "FailedDelete", "FailedUpdate"];

pub(crate) struct Comparison {
    planner: Arc<dyn Planner>,
    client: Client,
    events: Cache<StoredEvent>,
    observations: Arc<Observations>,
}

/// The part that the loop and the event cache report to.
struct Observations {
    kind: ResourceType,
    findings: Findings,
    state: Mutex<State>,
}

struct State {
    /// By UID.
    workloads: BTreeMap<Str, Watched>,
    suspects: Vec<Suspect>,
    /// Upstream's latest events about deletes, oldest first.
    deletes: VecDeque<(Instant, Arc<StoredEvent>)>,
    /// When upstream made its last `BUSY_WRITES` writes.
    writes: VecDeque<Instant>,
    in_step_since: Instant,
}

struct Watched {
    key: ObjectKey,
    history: History,
    /// `None` once this rest has been judged.
    still_since: Option<Instant>,
}

/// A write that may not be upstream's.
struct Suspect {
    workload: ObjectKey,
    workload_uid: Str,
    seen: SeenWrite,
    at: Instant,
    /// `None` for a delete that was wanted. It only uses up its event, so that no later one is taken for upstream's.
    disagreement: Option<Disagreement>,
}

impl Comparison {
    pub fn new(planner: Arc<dyn Planner>, client: Client, events: Cache<StoredEvent>, findings: Findings) -> Self {
        findings.expect(planner.resource());
        let observations = Arc::new(Observations {
            kind: planner.resource().clone(),
            findings,
            state: Mutex::new(State {
                workloads: BTreeMap::new(),
                suspects: Vec::new(),
                deletes: VecDeque::new(),
                writes: VecDeque::new(),
                in_step_since: Instant::now(),
            }),
        });
        planner.report_to(observations.clone());
        let for_events = observations.clone();
        events.subscribe(move |change| for_events.event_changed(change));
        Self {
            planner,
            client,
            events,
            observations,
        }
    }

    /// Runs for ever. The caches must be running.
    pub(super) async fn run(&self) {
        self.observations.state.lock().in_step_since = Instant::now();
        let judge = async {
            loop {
                sleep(TICK).await;
                if self.planner.is_in_step() {
                    self.judge_workloads_at_rest();
                    self.judge_suspects(EVENT_AFTER).await;
                } else {
                    let mut state = self.observations.state.lock();
                    state.in_step_since = Instant::now();
                    state.suspects.clear();
                }
            }
        };
        tokio::join!(biased; self.planner.dry_run(), judge);
    }

    /// Judges what can be judged without waiting any longer.
    pub(super) async fn finish(&self) {
        let Observations { kind, findings, state } = &*self.observations;
        for workload in state.lock().workloads.values() {
            if workload.still_since.is_none() {
                continue;
            }
            if workload.history.still_wanted(false).is_empty() {
                findings.agree(kind);
            } else {
                findings.leave_undecided();
            }
        }
        self.judge_suspects(Duration::ZERO).await;
    }

    fn judge_workloads_at_rest(&self) {
        let Observations { kind, findings, state } = &*self.observations;
        let state = &mut *state.lock();
        let now = Instant::now();
        let is_busy = state.writes.len() == BUSY_WRITES && state.writes.front().is_some_and(|at| now - *at < STILL);
        for (uid, workload) in &mut state.workloads {
            workload.history.expire(now);
            let Some(since) = workload.still_since else { continue };
            let still_for = now - since.max(state.in_step_since);
            if still_for < STILL {
                continue;
            }
            let is_refusal = |event: &Arc<StoredEvent>| REFUSED.contains(&event.reason.as_str());
            let was_refused = self.events.owned_by(uid).iter().any(is_refusal);
            let wanted = workload.history.still_wanted(was_refused);
            if is_busy && still_for < LONGEST_BACKLOG && wanted.iter().any(|one| one.reason.is_none()) {
                continue;
            }
            workload.still_since = None;
            if wanted.is_empty() {
                findings.agree(kind);
            }
            for disagreement in wanted {
                findings.disagree(kind, &workload.key, disagreement);
            }
        }
    }

    /// A delete gets `patience` for its event to come.
    async fn judge_suspects(&self, patience: Duration) {
        let Observations { kind, findings, state } = &*self.observations;
        let is_due =
            |suspect: &mut Suspect| suspect.seen.write.action != Action::Delete || suspect.at.elapsed() >= patience;
        let due: Vec<_> = state.lock().suspects.extract_if(.., is_due).collect();
        for suspect in due {
            let was_announced = state.lock().take_delete_event(&suspect);
            let Some(disagreement) = suspect.disagreement else {
                continue;
            };
            let is_upstreams = match suspect.seen.write.action {
                Action::Delete => was_announced,
                // An intended difference needs no proof, and may come by the thousand.
                Action::Create if disagreement.reason.is_none() => !self.is_created_by_others(&suspect.seen).await,
                _ => true,
            };
            if is_upstreams {
                findings.disagree(kind, &suspect.workload, disagreement);
            }
        }
    }

    async fn is_created_by_others(&self, seen: &SeenWrite) -> bool {
        let Some((kind, child)) = &seen.child else { return false };
        let is_the_controller = |manager: &Str| {
            seen.controller
                .as_ref()
                .is_some_and(|writer| writer.manager == *manager)
        };
        match Creator::of(&self.client, kind, &child.key).await {
            Creator::NoRival => true,
            Creator::Named(manager) => !StatusWriter::is_upstreams_name(&manager) && !is_the_controller(&manager),
            Creator::Unknown => false,
        }
    }
}

impl Observations {
    fn event_changed(&self, change: &Change<StoredEvent>) {
        let event = change.object();
        if event.reason != DELETED || matches!(change, Change::Removed(_)) {
            return;
        }
        let now = Instant::now();
        let state = &mut *self.state.lock();
        while state
            .deletes
            .pop_front_if(|(at, _)| now - *at > (EVENT_BEFORE + EVENT_AFTER) * 2)
            .is_some()
        {}
        if subject_of(event).is_some_and(|uid| state.workloads.contains_key(uid)) {
            state.deletes.push_back((now, event.clone()));
        }
    }
}

impl PlanObserver for Observations {
    fn planned(&self, owner: &Meta, forecast: Forecast) {
        let now = Instant::now();
        let mut state = self.state.lock();
        let workload = state.workloads.entry(owner.uid.clone()).or_insert_with(|| Watched {
            key: owner.key.clone(),
            history: History::default(),
            still_since: Some(now),
        });
        if workload.history.plan(forecast, now) {
            workload.still_since = Some(now);
        }
    }

    fn forget(&self, owner: &Meta) {
        self.state.lock().workloads.remove(&owner.uid);
    }

    fn status_changed(&self, owner: &Meta) {
        self.state.lock().note_write(owner);
    }

    fn saw(&self, owner: &Meta, seen: SeenWrite) {
        let now = Instant::now();
        let state = &mut *self.state.lock();
        let Some(workload) = state.workloads.get_mut(&owner.uid) else {
            return;
        };
        let action = seen.write.action;
        let mut disagreement = None;
        if workload.history.redeem(&seen.write, now) {
            self.findings.agree(&self.kind);
            state.note_write(owner);
            if action != Action::Delete {
                return;
            }
        } else if matches!(action, Action::Create | Action::Delete | Action::Mark)
            && now - state.in_step_since >= SETTLING
        {
            disagreement = Some(workload.history.disagree_with(&seen.write, now));
        } else {
            return;
        }
        state.suspects.push(Suspect {
            workload: owner.key.clone(),
            workload_uid: owner.uid.clone(),
            disagreement,
            at: now,
            seen,
        });
    }
}

impl State {
    fn note_write(&mut self, owner: &Meta) {
        let now = Instant::now();
        if self.writes.len() == BUSY_WRITES {
            self.writes.pop_front();
        }
        self.writes.push_back(now);
        if let Some(workload) = self.workloads.get_mut(&owner.uid) {
            workload.still_since = Some(now);
        }
    }

    /// Whether upstream has said, about that time, that it deleted this child.
    fn take_delete_event(&mut self, suspect: &Suspect) -> bool {
        let (Action::Delete, Some((_, child))) = (suspect.seen.write.action, &suspect.seen.child) else {
            return false;
        };
        let tells_of_it = |(at, event): &(Instant, Arc<StoredEvent>)| {
            *at + EVENT_BEFORE >= suspect.at
                && subject_of(event) == Some(&suspect.workload_uid)
                && event.message.split_whitespace().any(|word| word == child.name())
        };
        let position = self.deletes.iter().position(tells_of_it);
        position.and_then(|position| self.deletes.remove(position)).is_some()
    }
}

fn subject_of(event: &StoredEvent) -> Option<&Str> {
    event.meta.controller.as_ref().map(|subject| &subject.uid)
}
