//! The rules of one controller, as core's loop asks for them.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::context::SyncContext;
use super::explanation::Explanation;
use super::forecast::Forecast;
use super::owner::Owner;
use super::standing::Standing;
use super::synced::Synced;
use super::view::View;
use crate::object::{ObjectKey, ResourceType, Time};

/// The objects that `W` manages.
pub type OwnerOf<W> = Owner<<W as Workload>::Spec, <W as Workload>::Status>;

/// The rules for one kind of owner. A value of this type holds the caches that it reads.
///
/// A sync is `observe`, `plan` and `apply`, and `explain` is `observe`, `plan` and `explain`. No sync begins until the
/// caches show all that earlier ones wrote for that owner, and an owner has one sync at a time.
pub trait Workload: Send + Sync + Sized + 'static {
    /// The fields of the spec that it reads.
    type Spec: DeserializeOwned + Send + Sync + 'static;
    /// The fields of the status that it reads and writes. Others are left as they are.
    type Status: DeserializeOwned + Default + Send + Sync + 'static;
    /// All that a plan needs from the caches.
    type Snapshot;
    /// What one sync should do.
    type Plan: Send;
    /// What it remembers about one owner. A restart loses it, which may cost time but never correctness.
    type Memory: Default + Send + 'static;

    /// Whether a change to the spec can change which children are the owner's. If so, each such change has all the
    /// orphans of its namespace looked at anew. Set it to `false` if the server keeps the selector from changing.
    const SELECTOR_CAN_CHANGE: bool = true;

    /// Whether no other controller should write the owners' status. If one does, that is reported.
    const OWNS_STATUS: bool = true;

    /// Whether its owners wait in line when a ResourceQuota refuses a [create](SyncContext::create). That takes a watch.
    const WAITS_FOR_QUOTAS: bool = true;

    /// The opt-in annotations that it reads.
    const OPTIONS: &'static [&'static str] = &[];

    /// The kind of owner. It must have the status subresource.
    fn resource() -> ResourceType;

    /// Copies what the plan needs out of the caches.
    fn observe(&self, owner: &OwnerOf<Self>, view: &View) -> Self::Snapshot;

    /// Makes every decision, with no I/O and no clock.
    fn plan(owner: &OwnerOf<Self>, snapshot: &Self::Snapshot, memory: &mut Self::Memory, now: Time) -> Self::Plan;

    /// Sends the plan's writes, and folds their results into the status.
    fn apply(
        &self,
        context: &SyncContext,
        owner: &OwnerOf<Self>,
        plan: Self::Plan,
        memory: &mut Self::Memory,
    ) -> impl Future<Output = Synced> + Send;

    /// Puts a plan into words. It was made at `now`, with an empty memory.
    fn explain(owner: &OwnerOf<Self>, snapshot: &Self::Snapshot, plan: Self::Plan, now: Time) -> Explanation;

    /// Lists a plan's writes, for a controller that takes the place of one of kube-controller-manager's.
    fn forecast(&self, _owner: &OwnerOf<Self>, _snapshot: &Self::Snapshot, _plan: &Self::Plan, _now: Time) -> Forecast {
        Forecast::default()
    }

    /// The objects on which [other work](super::Watches::run_beside) is due. A controller that stands down takes over
    /// if upstream leaves one of them waiting.
    fn chores(&self) -> Vec<ObjectKey> {
        Vec::new()
    }

    /// What a status records that every controller must reach alike, whatever its timing, such as a final condition.
    fn milestones(_status: &Self::Status) -> Vec<String> {
        Vec::new()
    }

    /// Whether this change of an owner calls for a sync.
    fn is_news(&self, _old: &OwnerOf<Self>, _new: &OwnerOf<Self>) -> bool {
        true
    }

    /// Whether the owner is synced at all.
    fn standing(&self, _owner: &OwnerOf<Self>) -> Standing {
        Standing::Active
    }

    /// Called in place of a sync for a [finished](Standing::Finished) owner, once the caches show every write for it.
    fn finished(&self, _owner: &OwnerOf<Self>) {}

    /// The longest that changes to its children wait for each other when they come fast.
    fn longest_batch(_owner: &OwnerOf<Self>) -> Duration {
        Duration::ZERO
    }
}
