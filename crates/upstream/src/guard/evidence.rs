//! What upstream does and leaves undone, gathered from one controller's loop.

use std::collections::{BTreeMap, HashMap};
use std::future::pending;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use oarsman_core::controller::StatusWriter;
use oarsman_core::controller::{Action, Forecast, Upstream};
use oarsman_core::controller::{PlanObserver, SeenWrite};
use oarsman_core::object::{Meta, ObjectKey, ResourceType, Str};

pub(super) struct Evidence {
    latest: watch::Sender<Option<Sign>>,
    state: Mutex<State>,
}

/// A write to what one of our controllers manages, by someone else.
#[derive(Clone)]
pub(super) enum Sign {
    Status {
        owner: ObjectKey,
        writer: StatusWriter,
    },
    /// A child appeared. Only its `managedFields` can say who created it.
    Create {
        kind: ResourceType,
        child: ObjectKey,
    },
}

#[derive(Default)]
struct State {
    /// When another controller last wrote a status, or did work that a plan wanted.
    last_write: Option<Instant>,
    /// By the owner's UID. Only owners with work are in it.
    owners: HashMap<Str, Waiting>,
    /// Since when each has waited.
    abandoned: BTreeMap<ObjectKey, Instant>,
}

struct Waiting {
    owner: ObjectKey,
    forecast: Forecast,
    /// Since when its status has been stale.
    for_status: Option<Instant>,
    /// Since when it has had work that upstream would try, and might have been refused.
    for_attempt: Instant,
}

/// Which undone work shows that upstream is off.
#[derive(Clone, Copy)]
pub(super) enum UndoneWork {
    StaleStatus,
    Any,
}

/// The signs from the moment that it was made. Of several that come at once, it has the last.
pub(super) struct Signs(watch::Receiver<Option<Sign>>);

impl Evidence {
    pub fn new() -> Self {
        Self {
            latest: watch::Sender::new(None),
            state: Mutex::default(),
        }
    }

    pub fn signs(&self) -> Signs {
        Signs(self.latest.subscribe())
    }

    pub fn forget_waiting(&self) {
        *self.state.lock() = State::default();
    }

    /// Replaces the objects that need work although no owner has them.
    pub fn set_abandoned(&self, abandoned: Vec<ObjectKey>) {
        let known = &mut self.state.lock().abandoned;
        let now = Instant::now();
        let since = |key: ObjectKey| {
            let since = known.get(&key).copied().unwrap_or(now);
            (key, since)
        };
        *known = abandoned.into_iter().map(since).collect();
    }

    /// The object that has waited longest since upstream's last write, and from when.
    pub fn longest_wait(&self, undone_work: UndoneWork) -> Option<(Instant, ObjectKey)> {
        let State {
            last_write,
            owners,
            abandoned,
        } = &*self.state.lock();
        let for_status = owners.values().filter_map(|one| Some((one.for_status?, &one.owner)));
        let for_status = for_status.map(|(since, owner)| (since.max(last_write.unwrap_or(since)), owner));
        let mut longest = for_status.min();
        if let UndoneWork::Any = undone_work {
            let for_attempt = owners.values().map(|one| (one.for_attempt, &one.owner));
            let attempts = for_attempt.chain(abandoned.iter().map(|(key, since)| (*since, key)));
            // Work that was there when upstream last wrote is work that it cannot do.
            longest = attempts
                .filter(|(since, _)| Some(*since) > *last_write)
                .chain(longest)
                .min();
        }
        longest.map(|(since, key)| (since, key.clone()))
    }
}

impl Signs {
    pub async fn next(&mut self) -> Sign {
        while self.0.changed().await.is_ok() {
            if let Some(sign) = self.0.borrow_and_update().clone() {
                return sign;
            }
        }
        pending().await
    }
}

impl PlanObserver for Evidence {
    fn planned(&self, owner: &Meta, forecast: Forecast) {
        let is_tried =
            |upstream: Upstream| matches!(upstream, Upstream::Always | Upstream::Tries | Upstream::Unless(_));
        let has_attempts = forecast.wanted.values().any(|wanted| is_tried(wanted.upstream));
        let owners = &mut self.state.lock().owners;
        let before = owners.remove(&owner.uid);
        if !has_attempts {
            return;
        }
        let now = Instant::now();
        let mut for_status = None;
        if forecast.finds_status_stale() {
            for_status = before.as_ref().and_then(|before| before.for_status).or(Some(now));
        }
        let waiting = Waiting {
            owner: owner.key.clone(),
            for_attempt: before.map_or(now, |before| before.for_attempt),
            for_status,
            forecast,
        };
        owners.insert(owner.uid.clone(), waiting);
    }

    fn forget(&self, owner: &Meta) {
        self.state.lock().owners.remove(&owner.uid);
    }

    fn rival_wrote(&self, owner: &Meta, rival: &StatusWriter) {
        self.state.lock().last_write = Some(Instant::now());
        self.latest.send_replace(Some(Sign::Status {
            owner: owner.key.clone(),
            writer: rival.clone(),
        }));
    }

    /// Upstream writes a status only after all of a sync's pods, which at its request limit can take 25 s.
    fn saw(&self, owner: &Meta, seen: SeenWrite) {
        let mut state = self.state.lock();
        let is_wanted = |waiting: &Waiting| {
            waiting.forecast.wanted.contains_key(&seen.write) || waiting.forecast.accepted.contains(&seen.write)
        };
        let is_create = seen.write.action == Action::Create;
        if is_create || state.owners.get(&owner.uid).is_some_and(is_wanted) {
            state.last_write = Some(Instant::now());
        }
        if is_create && let Some((kind, child)) = seen.child {
            self.latest.send_replace(Some(Sign::Create { kind, child: child.key }));
        }
    }
}
