//! A plan: what one sync writes, in which order, and the status that follows.

use std::fmt::Display;
use std::sync::Arc;

use super::event::Event;
use super::failure::Failure;
use super::write::Write;
use crate::cache::Watched;
use crate::controller::runtime::forecast::{Action, Forecast, WriteKey};
use crate::object::Time;

/// The most children that one sync should create or delete.
pub const BURST: usize = 500;

/// All that one sync of one owner does, as data. `D` is whatever else the workload has decided, and wants to read again
/// in its `fold` or `explain`.
#[non_exhaustive]
#[must_use]
pub struct Plan<S, D = ()> {
    /// In the order of sending. Unless one of them stores the status, that comes last.
    pub stages: Vec<Stage>,
    /// It is written only if it differs from the stored one.
    pub status: S,
    /// Set, or removed for `None`, along with the status. Only the built-in kinds accept that.
    pub annotations: Vec<(&'static str, Option<String>)>,
    /// What `ReplicaFailure` is to say, unless a write fails. See [`conditions`](crate::controller::Workload::conditions).
    pub failure: Option<Failure>,
    /// Recorded before the next stage.
    pub events: Vec<Event>,
    /// Why the controller is holding back. It is logged whenever it changes, and becomes a `Waiting` event if it lasts.
    pub hold: Option<String>,
    /// When to plan again, if no event comes first.
    pub wake_at: Option<Time>,
    /// The workload's own.
    pub decision: D,
}

/// A part of a plan. Each begins once the one before it has ended.
#[non_exhaustive]
pub enum Stage {
    /// Many of these go out at once. Creates under generated names start slowly: one, and two more for each success.
    /// Once a create is refused, the sync creates no more of that kind.
    Send {
        /// They must not depend on each other.
        writes: Vec<Write>,
        /// What follows if any of them fails.
        on_failure: OnFailure,
    },
    /// If this fails, the sync ends.
    StoreStatus,
}

/// What a failed write means for the later stages. In any case the sync is retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFailure {
    /// Nothing.
    GoOn,
    /// They delete nothing, until the status has been stored. Like writes of the same stage are not started either.
    SkipDeletes,
    /// The plan is in doubt. No more is sent, and the stored status only gains a condition.
    GiveUp,
}

impl<S> Plan<S> {
    /// A plan with no writes.
    pub fn new(status: S) -> Self {
        Self {
            stages: Vec::new(),
            status,
            annotations: Vec::new(),
            failure: None,
            events: Vec::new(),
            hold: None,
            wake_at: None,
            decision: (),
        }
    }

    /// The same plan, carrying a decision.
    pub fn with_decision<D>(self, decision: D) -> Plan<S, D> {
        let Self {
            stages,
            status,
            annotations,
            failure,
            events,
            hold,
            wake_at,
            decision: (),
        } = self;
        Plan {
            stages,
            status,
            annotations,
            failure,
            events,
            hold,
            wake_at,
            decision,
        }
    }
}

impl<S, D> Plan<S, D> {
    /// Adds a stage, whose failure holds nothing back.
    pub fn send(&mut self, writes: impl IntoIterator<Item = Write>) {
        self.send_or(OnFailure::GoOn, writes);
    }

    /// Adds a stage.
    pub fn send_or(&mut self, on_failure: OnFailure, writes: impl IntoIterator<Item = Write>) {
        let writes: Vec<_> = writes.into_iter().collect();
        if !writes.is_empty() {
            self.stages.push(Stage::Send { writes, on_failure });
        }
    }

    /// Stores the status at this point, for later writes that rely on it.
    pub fn store_status(&mut self) {
        self.stages.push(Stage::StoreStatus);
    }

    /// Sets the [`hold`](Self::hold).
    pub fn holding(&mut self, reason: Option<impl Display>) {
        self.hold = reason.map(|reason| reason.to_string());
    }

    /// Brings [`wake_at`](Self::wake_at) forward to `time`, if that is sooner.
    pub fn wake_no_later_than(&mut self, time: impl Into<Option<Time>>) {
        self.wake_at = self.wake_at.into_iter().chain(time.into()).min();
    }

    /// Every write, in the order of the stages.
    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.stages.iter().flat_map(Stage::writes)
    }

    pub(crate) fn for_each_write(&mut self, mut visit: impl FnMut(&mut Write)) {
        for stage in &mut self.stages {
            let Stage::Send { writes, .. } = stage else { continue };
            for first in writes {
                let mut next = Some(first);
                while let Some(write) = next {
                    visit(write);
                    next = write.next.as_deref_mut();
                }
            }
        }
    }

    pub(crate) fn is_adopting(&self) -> bool {
        self.writes().any(|write| write.action == Action::Adopt)
    }

    /// The writes to children that this sync would make. A name that `caches` show as taken is refused to any controller.
    pub(crate) fn forecast(&self, caches: &[Arc<dyn Watched>]) -> Forecast {
        let mut forecast = Forecast::default();
        for stage in &self.stages {
            for write in stage.writes().filter(|write| !write.has_taken_name(caches)) {
                if let Some(kind) = write.kind() {
                    let which = write.known_as.as_deref().or(write.name()).unwrap_or_default();
                    forecast.add(WriteKey::to_child(write.action, kind, which), write.upstream);
                }
            }
            if stage.ends_sync() {
                return forecast;
            }
        }
        forecast.wake_at = self.wake_at;
        forecast
    }
}

impl Stage {
    pub(crate) fn writes(&self) -> impl Iterator<Item = &Write> {
        let writes = match self {
            Self::Send { writes, .. } => &writes[..],
            Self::StoreStatus => &[],
        };
        writes.iter().flat_map(Write::sequence)
    }

    /// An adoption can fail, and a dry run has an answer. So nothing else is done until the next plan has seen those.
    pub(crate) fn ends_sync(&self) -> bool {
        self.writes()
            .any(|write| matches!(write.action, Action::Adopt | Action::DryRun))
    }
}
