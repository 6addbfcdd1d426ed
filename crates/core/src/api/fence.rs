//! The permission to write, which ends at a deadline.
//!
//! The election opens and closes a fence, and backends check it just before they send. It also times the writes that
//! it lets through, since a slow one can land after the fence has closed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// How long a slow write is taken as a sign that the next will be slow too.
const SLOW_WRITE_MEMORY: Duration = Duration::from_secs(120);

/// Says whether a leader may still send a write. It closes by itself when the Lease's deadline passes, so a process
/// that was frozen finds it closed on waking.
#[derive(Clone, Debug)]
pub struct Fence(Arc<Shared>);

/// A write that has been sent and not yet answered. Drop it when the answer comes.
#[derive(Debug)]
#[must_use]
pub struct InFlight {
    fence: Fence,
    number: u64,
}

#[derive(Debug)]
struct Shared {
    state: Mutex<State>,
    writes: Mutex<WriteTimes>,
    /// A write that takes longer than this counts as slow.
    slow_after: Duration,
}

#[derive(Debug)]
enum State {
    Open,
    OpenUntil(Instant),
    Closed,
    /// Closed for good.
    Sealed,
}

#[derive(Debug, Default)]
struct WriteTimes {
    begun: u64,
    /// When each unanswered write was sent, oldest first.
    in_flight: BTreeMap<u64, Instant>,
    last_slow_ended: Option<Instant>,
}

impl Fence {
    /// Whether a write may start now.
    pub fn is_open(&self) -> bool {
        match *self.0.state.lock() {
            State::Open => true,
            State::OpenUntil(deadline) => Instant::now() < deadline,
            State::Closed | State::Sealed => false,
        }
    }

    pub(crate) fn closed(slow_after: Duration) -> Self {
        Self(Arc::new(Shared {
            state: Mutex::new(State::Closed),
            writes: Mutex::default(),
            slow_after,
        }))
    }

    /// Opens the fence until `deadline`, or without one for good.
    pub(crate) fn open(&self, deadline: Option<Instant>) {
        self.set(deadline.map_or(State::Open, State::OpenUntil));
    }

    pub(crate) fn close(&self) {
        self.set(State::Closed);
    }

    pub(crate) fn seal(&self) {
        self.set(State::Sealed);
    }

    pub(crate) fn time_write(&self) -> InFlight {
        let mut writes = self.0.writes.lock();
        writes.begun += 1;
        let number = writes.begun;
        writes.in_flight.insert(number, Instant::now());
        InFlight {
            fence: self.clone(),
            number,
        }
    }

    /// Whether a write is slow now, or was so lately.
    pub(crate) fn has_slow_writes(&self) -> bool {
        let writes = self.0.writes.lock();
        let oldest = writes.in_flight.values().next();
        oldest.is_some_and(|sent| sent.elapsed() > self.0.slow_after)
            || writes
                .last_slow_ended
                .is_some_and(|ended| ended.elapsed() < SLOW_WRITE_MEMORY)
    }

    fn set(&self, next: State) {
        let mut state = self.0.state.lock();
        if !matches!(*state, State::Sealed) {
            *state = next;
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut writes = self.fence.0.writes.lock();
        let sent = writes.in_flight.remove(&self.number);
        if sent.is_some_and(|sent| sent.elapsed() > self.fence.0.slow_after) {
            writes.last_slow_ended = Some(Instant::now());
        }
    }
}
