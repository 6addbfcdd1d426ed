//! What upstream does and leaves undone, gathered from one controller's loop.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::controller::forecast::{Forecast, Upstream};
use crate::controller::rehearsal::Onlooker;
use crate::controller::status_writer::StatusWriter;
use crate::object::{Meta, ObjectKey, Str};

pub(super) struct Evidence {
    /// The latest status write by another controller.
    writes: watch::Sender<Option<RivalWrite>>,
    /// By the owner's UID. Only owners with work are in it.
    waiting: Mutex<HashMap<Str, Waiting>>,
}

#[derive(Clone)]
pub(super) struct RivalWrite {
    pub owner: ObjectKey,
    pub manager: Str,
    pub seen: Instant,
}

struct Waiting {
    owner: ObjectKey,
    /// Since when its status has been stale.
    for_status: Option<Instant>,
    /// Since when it has had work that upstream would try, and might have been refused.
    for_attempt: Option<Instant>,
}

/// Which undone work shows that upstream is off.
#[derive(Clone, Copy)]
pub(super) enum Telling {
    StaleStatusOnly,
    AnyWork,
}

impl Evidence {
    pub fn new() -> Self {
        Self {
            writes: watch::Sender::new(None),
            waiting: Mutex::default(),
        }
    }

    /// Its first change is the next write.
    pub fn writes(&self) -> watch::Receiver<Option<RivalWrite>> {
        self.writes.subscribe()
    }

    pub fn forget_waiting(&self) {
        self.waiting.lock().clear();
    }

    /// The owner that has waited longest since upstream's last write, and from when.
    pub fn longest_wait(&self, telling: Telling) -> Option<(Instant, ObjectKey)> {
        let last_write = self.writes.borrow().as_ref().map(|write| write.seen);
        let since = |waiting: &Waiting| {
            let for_status = waiting.for_status.map(|since| since.max(last_write.unwrap_or(since)));
            let for_attempt = match telling {
                Telling::StaleStatusOnly => None,
                // Work that was there when upstream last wrote is work that it cannot do.
                Telling::AnyWork => waiting.for_attempt.filter(|since| Some(*since) > last_write),
            };
            for_status.into_iter().chain(for_attempt).min()
        };
        let waiting = self.waiting.lock();
        let waits = waiting.values().filter_map(|one| Some((since(one)?, &one.owner)));
        waits.min().map(|(since, owner)| (since, owner.clone()))
    }
}

impl Onlooker for Evidence {
    fn planned(&self, owner: &Meta, forecast: Forecast) {
        let is_tried = |upstream: Upstream| matches!(upstream, Upstream::Tries | Upstream::Unless(_));
        let has_attempts = forecast.wanted.values().any(|wanted| is_tried(wanted.upstream));
        let now = Instant::now();
        let mut waiting = self.waiting.lock();
        let before = waiting.remove(&owner.uid);
        let mut after = Waiting {
            owner: owner.key.clone(),
            for_status: None,
            for_attempt: None,
        };
        if forecast.finds_status_stale() {
            after.for_status = before.as_ref().and_then(|before| before.for_status).or(Some(now));
        }
        if has_attempts {
            after.for_attempt = before.as_ref().and_then(|before| before.for_attempt).or(Some(now));
        }
        if after.for_status.is_some() || after.for_attempt.is_some() {
            waiting.insert(owner.uid.clone(), after);
        }
    }

    fn forget(&self, owner: &Meta) {
        self.waiting.lock().remove(&owner.uid);
    }

    fn rival_wrote(&self, owner: &Meta, rival: &StatusWriter) {
        self.writes.send_replace(Some(RivalWrite {
            owner: owner.key.clone(),
            manager: rival.manager.clone(),
            seen: Instant::now(),
        }));
    }
}
