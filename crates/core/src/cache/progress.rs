//! How far a cache has got, and who waits for it to get further. The ledger asks; the reflector advances.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;

use crate::object::{Meta, ObjectKey, Str, Version};

/// Called when what its holder waits for may have happened.
pub(crate) type Waker = Arc<dyn Fn() + Send + Sync>;

/// What a cache will show once it has seen some write. Each, once true, stays true.
#[derive(Clone, Debug)]
pub(crate) enum Expectation {
    Version(Version),
    /// The object with this name and UID is gone, or in this state.
    Object(ObjectKey, Str, ObjectState),
    /// The refresh with this number has ended.
    Refresh(u64),
}

#[derive(Clone, Debug)]
pub(crate) enum ObjectState {
    Terminating,
    /// Only for a terminating object, which can never get the finalizer back.
    WithoutFinalizer(Str),
    Gone,
}

#[derive(Default)]
pub(super) struct Progress {
    version: Version,
    /// That of the last event or list. Bookmarks are left out, since another watch gets none at the same version.
    pub last_change: Version,
    /// Lists are numbered from 1 as they begin.
    pub lists_begun: u64,
    last_list_ended: u64,
    /// Refreshes are numbered from 1 as they are asked for.
    pub refreshes_wanted: u64,
    pub refreshes_done: u64,
    awaiting_version: BTreeMap<Version, Vec<Waker>>,
    awaiting_object: BTreeMap<ObjectKey, Vec<Waker>>,
    awaiting_refresh: Vec<Waker>,
    connection: Connection,
    /// Until the next list begins: no watch may make the cache current.
    pub is_list_wanted: bool,
    /// From a failure until the end of the next list. Only for a cache whose readers can do without it.
    pub is_failing: bool,
}

#[derive(Default)]
enum Connection {
    #[default]
    InStep,
    /// The cache may have lost its place in the server's history.
    CutOff {
        /// The refresh that ends this. An earlier one may have asked the server before the gap.
        until_refresh: u64,
        waiting: BTreeMap<ObjectKey, Vec<Waker>>,
    },
}

/// The methods that return wakers leave it to the caller to call them, once it holds no lock.
impl Progress {
    /// Ready if `expected` is shown, or a list numbered above `after_list` has ended. If not, `waker` is enlisted.
    /// `cached` looks an object up.
    pub fn poll_shown(
        &mut self,
        expected: &Expectation,
        after_list: u64,
        cached: impl FnOnce(&ObjectKey) -> Option<Meta>,
        waker: &Waker,
    ) -> Poll<()> {
        if self.is_failing {
            return Poll::Ready(());
        }
        if self.last_list_ended > after_list && !matches!(expected, Expectation::Refresh(_)) {
            return Poll::Ready(());
        }
        let wakers = match expected {
            Expectation::Version(version) => {
                if self.version >= *version {
                    return Poll::Ready(());
                }
                self.awaiting_version.entry(*version).or_default()
            }
            Expectation::Refresh(number) => {
                if self.refreshes_done >= *number {
                    return Poll::Ready(());
                }
                // Thousands can wait for one refresh, and a second wake-up does no harm.
                self.awaiting_refresh.push(waker.clone());
                return Poll::Pending;
            }
            Expectation::Object(key, uid, state) => {
                if cached(key).is_none_or(|meta| meta.uid != *uid || state.holds_for(&meta)) {
                    return Poll::Ready(());
                }
                self.awaiting_object.entry(key.clone()).or_default()
            }
        };
        enlist(wakers, waker);
        Poll::Pending
    }

    pub fn poll_connected(&mut self, waiter: &ObjectKey, waker: &Waker) -> Poll<()> {
        match &mut self.connection {
            Connection::CutOff { waiting, .. } if !self.is_failing => {
                enlist(waiting.entry(waiter.clone()).or_default(), waker);
                Poll::Pending
            }
            _ => Poll::Ready(()),
        }
    }

    pub fn is_current(&self) -> bool {
        matches!(self.connection, Connection::InStep)
    }

    pub fn is_in_step(&self) -> bool {
        self.is_current() && self.last_list_ended == self.lists_begun
    }

    pub fn poll_reached(&mut self, version: Version, waker: &Waker) -> Poll<()> {
        if self.version < version {
            enlist(self.awaiting_version.entry(version).or_default(), waker);
            return Poll::Pending;
        }
        if self.is_in_step() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    /// Until the latest refresh that was asked for has ended.
    pub fn cut_off(&mut self) {
        let waiting = match std::mem::take(&mut self.connection) {
            Connection::InStep => BTreeMap::new(),
            Connection::CutOff { waiting, .. } => waiting,
        };
        self.connection = Connection::CutOff {
            until_refresh: self.refreshes_wanted,
            waiting,
        };
    }

    pub fn end_refresh(&mut self, number: u64) -> Vec<Waker> {
        self.refreshes_done = number;
        let mut wakers = std::mem::take(&mut self.awaiting_refresh);
        if let Connection::CutOff { until_refresh, waiting } = &mut self.connection
            && number >= *until_refresh
        {
            wakers.extend(std::mem::take(waiting).into_values().flatten());
            self.connection = Connection::InStep;
        }
        wakers
    }

    /// Nobody is to wait for it any longer.
    pub fn fail(&mut self) -> Vec<Waker> {
        self.is_failing = true;
        self.is_list_wanted = true;
        let mut wakers = self.take_awaiting_writes();
        wakers.append(&mut self.awaiting_refresh);
        if let Connection::CutOff { waiting, .. } = &mut self.connection {
            wakers.extend(std::mem::take(waiting).into_values().flatten());
        }
        wakers
    }

    pub fn object_changed(&mut self, key: &ObjectKey) -> Vec<Waker> {
        self.awaiting_object.remove(key).unwrap_or_default()
    }

    pub fn advance(&mut self, version: Version) -> Vec<Waker> {
        self.version = version;
        let reached = self.awaiting_version.extract_if(..=version, |_, _| true);
        reached.flat_map(|(_, wakers)| wakers).collect()
    }

    pub fn advance_by_change(&mut self, version: Version) -> Vec<Waker> {
        self.last_change = version;
        self.advance(version)
    }

    pub fn end_list(&mut self, list: u64, version: Version) -> Vec<Waker> {
        self.version = version;
        self.last_change = version;
        self.last_list_ended = list;
        self.is_failing = false;
        self.take_awaiting_writes()
    }

    fn take_awaiting_writes(&mut self) -> Vec<Waker> {
        let by_version = std::mem::take(&mut self.awaiting_version).into_values();
        let by_object = std::mem::take(&mut self.awaiting_object).into_values();
        by_version.chain(by_object).flatten().collect()
    }
}

impl ObjectState {
    fn holds_for(&self, object: &Meta) -> bool {
        match self {
            Self::Terminating => object.deleted.is_some(),
            Self::WithoutFinalizer(name) => !object.finalizers.contains(name),
            Self::Gone => false,
        }
    }
}

fn enlist(wakers: &mut Vec<Waker>, waker: &Waker) {
    if !wakers.iter().any(|other| Arc::ptr_eq(other, waker)) {
        wakers.push(waker.clone());
    }
}
