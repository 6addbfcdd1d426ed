//! The permission to write, which ends at a deadline. The election opens and closes a fence, and backends check it just
//! before they send.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Says whether a leader may still send a write. It closes by itself when the Lease's deadline passes, so a process
/// that was frozen finds it closed on waking.
#[derive(Clone, Debug)]
pub struct Fence(Arc<Mutex<State>>);

#[derive(Debug)]
enum State {
    Open,
    OpenUntil(Instant),
    Closed,
    /// Closed for good.
    Sealed,
}

impl Fence {
    /// Whether a write may start now.
    pub fn is_open(&self) -> bool {
        match *self.0.lock() {
            State::Open => true,
            State::OpenUntil(deadline) => Instant::now() < deadline,
            State::Closed | State::Sealed => false,
        }
    }

    pub(crate) fn closed() -> Self {
        Self(Arc::new(Mutex::new(State::Closed)))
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

    fn set(&self, next: State) {
        let mut state = self.0.lock();
        if !matches!(*state, State::Sealed) {
            *state = next;
        }
    }
}
