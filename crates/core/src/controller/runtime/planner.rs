//! Planning every owner as a term would, while another controller does the writing.
//!
//! The loop of a workload is a [`Planner`]. It tells a [`PlanObserver`] what it would do, and what it sees done. A
//! shadow is built on that.

use std::sync::Arc;
use std::task::Poll;

use futures::future::BoxFuture;

use super::forecast::{Forecast, WriteKey};
use super::status_writer::StatusWriter;
use crate::cache::Waker;
use crate::object::{Meta, ResourceType};

/// A controller that can plan without writing.
pub trait Planner: Send + Sync {
    /// The kind of its owners.
    fn resource(&self) -> &ResourceType;

    /// The name of the controller that it [takes the place of](crate::controller::WorkloadController::replaces).
    fn replaces(&self) -> Option<&str>;

    /// Call it once, before the first dry run.
    fn report_to(&self, observer: Arc<dyn PlanObserver>);

    /// Plans each owner, and again after each change, until it is dropped. The caches must be running.
    fn dry_run(&self) -> BoxFuture<'_, ()>;

    /// Whether every cache is following its watch.
    fn is_in_step(&self) -> bool;

    /// Ready if the caches show every write that it has made. Otherwise `waker` is called when they may.
    fn poll_own_writes_seen(&self, waker: &Waker) -> Poll<()>;
}

/// Is told what a [`Planner`] would do, and what others do.
pub trait PlanObserver: Send + Sync {
    /// This replaces the owner's last forecast.
    fn planned(&self, owner: &Meta, forecast: Forecast);

    /// The owner has gone, or is another controller's.
    fn forget(&self, owner: &Meta);

    /// Someone has written the owner's status.
    fn status_changed(&self, owner: &Meta);

    /// Someone has made a write that a forecast could have.
    fn saw(&self, owner: &Meta, seen: SeenWrite);
}

/// A write that a watch has shown.
#[non_exhaustive]
pub struct SeenWrite {
    /// As a forecast would have it.
    pub write: WriteKey,
    /// What was written, unless that is the owner.
    pub child: Option<(ResourceType, Meta)>,
    /// Who last wrote the owner's status.
    pub controller: Option<StatusWriter>,
}
