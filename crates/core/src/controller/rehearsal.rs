//! Rehearsing: planning every owner as a term would, while another controller does the writing.
//!
//! The loop of a workload is an [`Understudy`]. It tells an [`Onlooker`] what it would do and what it sees done:
//! either the sentry that keeps a controller from running beside upstream, or `shadow`.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::forecast::{Forecast, Write};
use super::status_writer::StatusWriter;
use crate::cache::Waker;
use crate::object::{Meta, ObjectKey, ResourceType, Time};

pub(super) trait Understudy: Send + Sync {
    /// The kind of its owners.
    fn resource(&self) -> &ResourceType;

    /// The name of the controller of upstream's that it takes the place of.
    fn replaces(&self) -> Option<&str>;

    /// Call it once, before the first rehearsal.
    fn report_to(&self, onlooker: Arc<dyn Onlooker>);

    /// Plans each owner, and again after each change, until it is dropped. The caches must be running.
    fn rehearse(&self, pace: Pace) -> BoxFuture<'_, ()>;

    /// Whether every cache is following its watch.
    fn is_in_step(&self) -> bool;

    /// Whether the caches show every write that it has made. If not, `waker` is called when they may.
    fn has_seen_own_writes(&self, waker: &Waker) -> bool;

    /// See [`Workload::chores`](super::Workload::chores).
    fn chores(&self) -> Vec<ObjectKey>;

    /// The time of the newest status that upstream has written under a name that it is known by.
    fn last_upstream_status(&self) -> Option<Time>;
}

/// How often a busy owner is planned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    AsInATerm,
    AfterEveryChange,
}

pub(super) trait Onlooker: Send + Sync {
    /// This replaces the owner's last forecast.
    fn planned(&self, owner: &Meta, forecast: Forecast);

    /// The owner has gone, or is another controller's.
    fn forget(&self, owner: &Meta);

    /// Another controller has written the owner's status. This is also called during a term.
    fn rival_wrote(&self, owner: &Meta, rival: &StatusWriter);

    /// Someone has made a write that a forecast could have. During a term, only others' creates are reported.
    fn saw(&self, owner: &Meta, seen: Seen);
}

pub(super) struct Seen {
    pub write: Write,
    /// What was written, unless that is the owner.
    pub child: Option<(ResourceType, Meta)>,
    /// Who last wrote the owner's status.
    pub controller: Option<StatusWriter>,
}
