//! The line of owners that ResourceQuotas have refused, which all controllers of a manager share.
//!
//! The room that a quota shows is dealt out along the line, oldest first, passing over whoever does not fit. An owner
//! that gets a share is called, and woken. Until then its creates are not sent, and get the refusal that it had.

mod room;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) use self::room::Quota;
use self::room::{Need, Room};
use crate::api::ApiError;
use crate::cache::{Change, Waker};
use crate::object::{Meta, ResourceType, Str, Time, Version};

/// An owner that is not called tries anyway after this long: a LimitRange may have changed, or the watch be stalled.
pub(crate) const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Default)]
pub(crate) struct QuotaLines(Arc<Mutex<Lines>>);

#[derive(Default)]
struct Lines {
    /// Only namespaces with a quota or a waiting owner are in it.
    by_namespace: HashMap<Str, Line>,
    tickets: u64,
}

#[derive(Default)]
struct Line {
    /// By the quota's name.
    rooms: HashMap<String, Room>,
    waiters: BTreeMap<Rank, Waiter>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    since: Time,
    /// Creation times are in whole seconds, and this orders the owners of one second.
    version: Version,
    ticket: u64,
}

struct Waiter {
    need: Need,
    waker: Waker,
    call: Call,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Call {
    NotYet,
    /// And its quota has not changed since.
    Recent,
    Earlier,
}

/// One owner's dealings with quotas.
#[derive(Default)]
pub(crate) struct QuotaPlaces {
    /// At most one for each kind of child.
    places: Vec<Place>,
    /// An owner that has got a child goes to the back, or an old one that always wants more would starve the rest.
    last_admitted: Time,
}

/// A place in a line, which is given up when this is dropped.
struct Place {
    lines: QuotaLines,
    namespace: Str,
    rank: Rank,
    kind: ResourceType,
    refusal: ApiError,
    refused_at: Instant,
    generation: i64,
    /// Whether the sync in progress has wanted such a child.
    is_wanted: bool,
}

impl QuotaLines {
    pub fn observe(&self, change: &Change<Quota>) {
        let quota = change.object();
        let name = quota.meta.name();
        self.edit(&quota.meta.key.namespace, |line| {
            match change {
                Change::Removed(_) => line.rooms.remove(name),
                _ => line.rooms.insert(name.to_owned(), quota.room.clone()),
            };
            for waiter in line.waiters.values_mut() {
                if waiter.call == Call::Recent && waiter.need.quota == name {
                    waiter.call = Call::Earlier;
                }
            }
        });
    }

    /// Changes a line, and deals its room out anew.
    fn edit(&self, namespace: &Str, change: impl FnOnce(&mut Line)) {
        let mut lines = self.0.lock();
        let line = lines.by_namespace.entry(namespace.clone()).or_default();
        change(line);
        line.deal();
        if line.rooms.is_empty() && line.waiters.is_empty() {
            lines.by_namespace.remove(namespace);
        }
    }

    fn next_ticket(&self) -> u64 {
        let mut lines = self.0.lock();
        lines.tickets += 1;
        lines.tickets
    }
}

impl Line {
    fn deal(&mut self) {
        let mut rooms = self.rooms.clone();
        for waiter in self.waiters.values_mut() {
            // A quota that is gone, or that we may not read, holds nobody back.
            if let Some(room) = rooms.get_mut(&waiter.need.quota) {
                if !waiter.need.fits(room) {
                    waiter.call = Call::NotYet;
                    continue;
                }
                waiter.need.take_from(room);
            }
            if waiter.call == Call::NotYet {
                waiter.call = Call::Recent;
                (waiter.waker)();
            }
        }
    }
}

impl QuotaPlaces {
    /// The earlier refusal, if a create of this kind would only get it again.
    pub fn holds_back(&mut self, owner: &Meta, kind: &ResourceType) -> Option<ApiError> {
        let place = self.places.iter_mut().find(|place| place.kind == *kind)?;
        place.is_wanted = true;
        let still_holds = place.generation == owner.generation && place.refused_at.elapsed() < PATIENCE;
        (still_holds && !place.is_called()).then(|| place.refusal.clone())
    }

    /// A create has succeeded.
    pub fn admitted(&mut self, kind: &ResourceType, now: Time) {
        self.last_admitted = now;
        for place in self.places.extract_if(.., |place| place.kind == *kind) {
            place.use_share();
        }
    }

    /// A create has failed. If a quota refused it, the owner joins the line or keeps its place there.
    pub fn refused(&mut self, lines: &QuotaLines, owner: &Meta, kind: &ResourceType, error: &ApiError, waker: &Waker) {
        let Some(need) = Need::of(error) else {
            return self.places.retain(|place| place.kind != *kind);
        };
        let rank = if let Some(place) = self.places.iter_mut().find(|place| place.kind == *kind) {
            place.refusal = error.clone();
            place.refused_at = Instant::now();
            place.generation = owner.generation;
            place.rank
        } else {
            let rank = Rank {
                since: owner.created.max(self.last_admitted),
                version: owner.version,
                ticket: lines.next_ticket(),
            };
            self.places.push(Place {
                lines: lines.clone(),
                namespace: owner.key.namespace.clone(),
                rank,
                kind: kind.clone(),
                refusal: error.clone(),
                refused_at: Instant::now(),
                generation: owner.generation,
                is_wanted: true,
            });
            rank
        };
        // If the quota shows room all the same, it is retried after a delay like any failure, and so not woken now.
        let waiter = Waiter {
            need,
            waker: waker.clone(),
            call: Call::Earlier,
        };
        lines.edit(&owner.key.namespace, |line| drop(line.waiters.insert(rank, waiter)));
    }

    /// Gives up the places that this sync did not want.
    pub fn end_sync(&mut self) {
        self.places.retain_mut(|place| std::mem::take(&mut place.is_wanted));
    }

    /// If the owner stands in line and is not called, how long until it should try anyway.
    pub fn remaining_wait(&self) -> Option<Duration> {
        if self.places.iter().any(Place::is_called) {
            return None;
        }
        let waited = self.places.iter().map(|place| place.refused_at.elapsed()).max()?;
        Some(PATIENCE.saturating_sub(waited))
    }
}

impl Place {
    fn is_called(&self) -> bool {
        let lines = self.lines.0.lock();
        let line = lines.by_namespace.get(&self.namespace);
        line.and_then(|line| line.waiters.get(&self.rank))
            .is_none_or(|waiter| waiter.call != Call::NotYet)
    }

    /// Until the watch shows that the share is used, it must not be dealt to the next.
    fn use_share(self) {
        self.lines.edit(&self.namespace, |line| {
            if let Some(waiter) = line.waiters.remove(&self.rank)
                && waiter.call == Call::Recent
                && let Some(room) = line.rooms.get_mut(&waiter.need.quota)
            {
                waiter.need.take_from(room);
            }
        });
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.lines
            .edit(&self.namespace, |line| drop(line.waiters.remove(&self.rank)));
    }
}
