//! The requests in flight, and whether a namespace may add one. A plain state machine: time is an argument.
//!
//! A request that has had no reply for a moment is taken to be parked at a webhook, where it costs the server little.
//! So few requests may be recent, and many more parked. Part of both is kept for namespaces that have almost none.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use oarsman_core::object::Str;
use tokio::time::Instant;

const RECENT: Duration = Duration::from_millis(250);
const MOST_RECENT: usize = 64;
const SHARED_RECENT: usize = 48;
/// Each is a connection, so this stays well below the usual limit of 1,024 open files.
const MOST: usize = 512;
const SHARED: usize = 384;
/// A namespace with fewer in flight may go beyond what is shared.
const FEW: usize = 4;
/// What one namespace may have until slow requests of its own succeed, each of which earns another. It is less than
/// the slots that the server's flow control gives a controller by default, since a hanging request keeps its slot.
const FIRST_SHARE: usize = 64;
const EXTRA_SLOTS_LAST: Duration = Duration::from_secs(15);
const NARROWEST: usize = 4;
const RECOVERY_PER_SECOND: usize = 4;

#[derive(Default)]
pub(super) struct Window {
    in_flight: usize,
    /// Only namespaces with a request in flight are in it.
    by_namespace: HashMap<Str, usize>,
    /// When each was sent, by its number.
    recent: BTreeMap<u64, Instant>,
    sent: u64,
    extra_slots: HashMap<Str, ExtraSlots>,
    narrowing: Option<Narrowing>,
}

/// One request in flight.
pub(super) struct Slot {
    namespace: Str,
    number: u64,
}

/// How a request ended, as far as the window cares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Success,
    Timeout,
    /// The server itself answered 429.
    Overload,
    Other,
}

struct ExtraSlots {
    slots: usize,
    last: Instant,
}

struct Narrowing {
    limit: usize,
    at: Instant,
    /// Requests up to this number were sent before it, so their 429s are no news.
    last_sent: u64,
}

impl Window {
    /// Call this before asking for room.
    pub fn advance_to(&mut self, now: Instant) {
        while let Some(oldest) = self.recent.first_entry()
            && now - *oldest.get() >= RECENT
        {
            oldest.remove();
        }
    }

    /// When room may appear without any reply.
    pub fn next_change(&self) -> Option<Instant> {
        self.recent.values().next().map(|sent| *sent + RECENT)
    }

    /// Whether there is room for a namespace's only request.
    pub fn has_any_room(&self, now: Instant) -> bool {
        self.in_flight < MOST && self.recent.len() < MOST_RECENT.min(self.limit(now))
    }

    pub fn has_room_for(&self, namespace: &str, now: Instant) -> bool {
        let Some(own) = self.by_namespace.get(namespace).copied() else {
            return self.has_any_room(now);
        };
        if !self.has_any_room(now) || self.in_flight >= self.limit(now) {
            return false;
        }
        let extra_slots = self
            .extra_slots
            .get(namespace)
            .filter(|extra_slots| extra_slots.last_at(now));
        let share = FIRST_SHARE + extra_slots.map_or(0, |extra_slots| extra_slots.slots);
        own < FEW || own < share && self.in_flight < SHARED && self.recent.len() < SHARED_RECENT
    }

    pub fn begin(&mut self, namespace: Str, now: Instant) -> Slot {
        self.sent += 1;
        self.in_flight += 1;
        self.recent.insert(self.sent, now);
        *self.by_namespace.entry(namespace.clone()).or_default() += 1;
        Slot {
            namespace,
            number: self.sent,
        }
    }

    pub fn end(&mut self, slot: Slot, ending: Ending, now: Instant) {
        self.advance_to(now);
        let was_parked = self.recent.remove(&slot.number).is_none();
        match ending {
            Ending::Success if was_parked => self.earn(&slot.namespace, now),
            Ending::Timeout => drop(self.extra_slots.remove(&slot.namespace)),
            Ending::Overload => self.narrow(&slot, now),
            Ending::Success | Ending::Other => {}
        }
        self.in_flight -= 1;
        if let Some(own) = self.by_namespace.get_mut(&slot.namespace) {
            *own -= 1;
            if *own == 0 {
                self.by_namespace.remove(&slot.namespace);
            }
        }
    }

    fn limit(&self, now: Instant) -> usize {
        let Some(narrowing) = &self.narrowing else {
            return MOST;
        };
        let seconds = usize::try_from((now - narrowing.at).as_secs()).unwrap_or(MOST);
        MOST.min(narrowing.limit + seconds.min(MOST) * RECOVERY_PER_SECOND)
    }

    fn narrow(&mut self, refused: &Slot, now: Instant) {
        if self
            .narrowing
            .as_ref()
            .is_some_and(|last| refused.number <= last.last_sent)
        {
            return;
        }
        self.narrowing = Some(Narrowing {
            limit: NARROWEST.max(self.in_flight.min(self.limit(now)) / 2),
            at: now,
            last_sent: self.sent,
        });
    }

    fn earn(&mut self, namespace: &Str, now: Instant) {
        if let Some(extra_slots) = self.extra_slots.get_mut(namespace)
            && extra_slots.last_at(now)
        {
            extra_slots.slots = SHARED.min(extra_slots.slots + 1);
            extra_slots.last = now;
            return;
        }
        self.extra_slots.retain(|_, extra_slots| extra_slots.last_at(now));
        self.extra_slots
            .insert(namespace.clone(), ExtraSlots { slots: 1, last: now });
    }
}

impl ExtraSlots {
    fn last_at(&self, now: Instant) -> bool {
        now - self.last < EXTRA_SLOTS_LAST
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Bench {
        window: Window,
        now: Instant,
    }

    impl Bench {
        fn new() -> Self {
            Self {
                window: Window::default(),
                now: Instant::now(),
            }
        }

        fn fill_now(&mut self, namespace: &str) -> Vec<Slot> {
            let mut slots = Vec::new();
            while self.window.has_room_for(namespace, self.now) {
                slots.push(self.window.begin(namespace.into(), self.now));
            }
            slots
        }

        /// Sends all that the namespace may, and lets it get old.
        fn fill(&mut self, namespace: &str) -> Vec<Slot> {
            let mut slots = Vec::new();
            while self.window.has_room_for(namespace, self.now) {
                slots.extend(self.fill_now(namespace));
                self.now += RECENT;
                self.window.advance_to(self.now);
            }
            slots
        }

        fn end(&mut self, slots: Vec<Slot>, ending: Ending) {
            for slot in slots {
                self.window.end(slot, ending, self.now);
            }
        }
    }

    #[test]
    fn a_busy_namespace_leaves_young_requests_for_another() {
        let mut bench = Bench::new();
        assert_eq!([bench.fill_now("busy").len(), bench.fill_now("quiet").len()], [48, 4]);
    }

    #[test]
    fn thirty_hanging_namespaces_leave_room_for_another() {
        let mut bench = Bench::new();
        for sick in 0..30 {
            bench.fill(&sick.to_string());
        }
        assert_eq!(bench.fill_now("healthy").len(), 4);
    }

    #[test]
    fn slow_successes_widen_a_share_and_a_timeout_resets_it() {
        let mut bench = Bench::new();
        for (expected, ending) in [
            (64, Ending::Success),
            (128, Ending::Success),
            (256, Ending::Success),
            (384, Ending::Timeout),
            (64, Ending::Other),
        ] {
            let slots = bench.fill("slow");
            assert_eq!(slots.len(), expected);
            bench.end(slots, ending);
        }
    }

    #[test]
    fn a_wave_of_429s_halves_the_window_once_and_time_reopens_it() {
        let mut bench = Bench::new();
        for expected in [48, 24, 12, 6, 4, 4] {
            let slots = bench.fill_now("a");
            assert_eq!(slots.len(), expected);
            bench.end(slots, Ending::Overload);
        }
        bench.now += Duration::from_secs(11);
        assert_eq!(bench.fill_now("a").len(), 48);
    }
}
