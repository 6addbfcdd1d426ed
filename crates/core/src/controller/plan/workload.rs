//! The rules of one controller, as core asks for them.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::event::Event;
use super::owner::Owner;
use super::sent::{Sent, SyncSummary};
use super::stages::Plan;
use super::view::View;
use crate::api::ApiError;
use crate::controller::runtime::explanation::Explanation;
use crate::controller::runtime::forecast::Forecast;
use crate::controller::runtime::standing::Standing;
use crate::controller::runtime::trouble::Trouble;
use crate::object::{Conditions, ResourceType, Template, Time};

/// The usual reason for which an option has no effect under a manager that only assists.
pub const NOT_IN_CHARGE: &str = "it needs oarsman in charge of this workload, and here oarsman only assists";

/// The objects that `W` manages.
pub type OwnerOf<W> = Owner<<W as Workload>::Spec, <W as Workload>::Status>;

/// What `W` plans.
pub type PlanOf<W> = Plan<<W as Workload>::Status, <W as Workload>::Decision>;

/// The rules for one kind of owner. A value of this type holds the caches that it reads.
///
/// A sync is `observe` and `plan`, and core sends the plan's writes. No sync begins until the caches show all that
/// earlier ones wrote for that owner, and an owner has one sync at a time. No method here does any I/O.
pub trait Workload: Send + Sync + Sized + 'static {
    /// The fields of the spec that it reads.
    type Spec: DeserializeOwned + Send + Sync + 'static;
    /// The fields of the status that it reads and writes. Others are left as they are.
    type Status: Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static;
    /// All that a plan needs from the caches.
    type Snapshot;
    /// What a plan carries besides its writes, for the other methods to read. `()` if they need nothing.
    type Decision: Send + Sync;
    /// What it remembers about one owner. A restart loses it, which may cost time but never correctness.
    type Memory: Default + Send + Sync + 'static;

    /// Whether a change to the spec can change which children are the owner's. If so, each such change has all the
    /// orphans of its namespace looked at anew. Set it to `false` if the server keeps the selector from changing.
    const SELECTOR_CAN_CHANGE: bool = true;
    /// The opt-in annotations that it reads.
    const OPTIONS: &'static [&'static str] = &[];

    /// Whether no owner finishes while a pod of its runs. One that then turns up with a followed finalizer was created
    /// late, and is deleted.
    const FINISHES_AFTER_ITS_PODS: bool = false;

    /// The label that keeps the names of its pods from coming back. Only a built-in kind can have one, since it is written
    /// through the status. Without it a name is used again once its pod has gone, as a StatefulSet's is.
    const NAME_FLOOR: Option<&'static str> = None;

    /// The kind of owner. It must have the status subresource.
    fn resource() -> ResourceType;

    /// Copies what the plan needs out of the caches.
    fn observe(&self, owner: &OwnerOf<Self>, view: &View) -> Self::Snapshot;

    /// Makes every decision, with no I/O and no clock.
    fn plan(owner: &OwnerOf<Self>, snapshot: &Self::Snapshot, memory: &mut Self::Memory, now: Time) -> PlanOf<Self>;

    /// Says where the owner stands, given a plan that was made at `now` with an empty memory. Core adds the plan's writes,
    /// its hold, its wake-up and its lasting warnings.
    fn explain(_owner: &OwnerOf<Self>, _snapshot: &Self::Snapshot, _plan: &PlanOf<Self>, _now: Time) -> Explanation {
        Explanation::default()
    }

    /// What keeps the owner from getting further, besides refused writes. It is asked in every sync, for the `Waiting` event
    /// and the metric, and by `explain`. See [`pods::troubles`](crate::pods::troubles).
    fn troubles(_owner: &OwnerOf<Self>, _snapshot: &Self::Snapshot, _plan: &PlanOf<Self>, _now: Time) -> Vec<Trouble> {
        Vec::new()
    }

    /// Whether it has pods that will end by themselves, so that a full quota only slows it.
    fn will_make_room(_plan: &PlanOf<Self>) -> bool {
        false
    }

    /// Whether this option of the owner's can have its effect through writes that [assist](super::write::Write::assists), and
    /// otherwise why not.
    fn assists_with(_owner: &OwnerOf<Self>, _option: &str) -> Result<(), &'static str> {
        Err(NOT_IN_CHARGE)
    }

    /// Folds what became of one stage's writes into the plan's status, or into the memory.
    fn fold(
        _owner: &OwnerOf<Self>,
        _plan: &mut PlanOf<Self>,
        _sent: &mut [Sent],
        _memory: &mut Self::Memory,
        _now: Time,
    ) {
    }

    /// Where core is to keep the condition `ReplicaFailure`, which tells of a refused write or of the plan's failure.
    fn conditions(_status: &mut Self::Status) -> Option<&mut Conditions> {
        None
    }

    /// The events for a status that has just been stored in place of the one `before`.
    fn announce(_owner: &OwnerOf<Self>, _plan: &PlanOf<Self>, _before: &Self::Status) -> Vec<Event> {
        Vec::new()
    }

    /// Whether nobody acts on this change of the status, so that a later write can carry it if there is much to do.
    fn is_mere_progress(_owner: &OwnerOf<Self>, _stored: &Self::Status, _new: &Self::Status) -> bool {
        false
    }

    /// Learns from a status that the server has refused. If the next plan's will differ, that is no failure.
    fn adapts_to(_refusal: &ApiError, _memory: &mut Self::Memory) -> bool {
        false
    }

    /// Whether the children that this sync has created so far show that more would be wasted. The rest are then left to
    /// the next plan. See [`pods::are_wasted`](crate::pods::are_wasted).
    fn is_wasting(&self, _owner: &OwnerOf<Self>, _decision: &Self::Decision, _view: &View) -> bool {
        false
    }

    /// Updates the workload's metrics at the end of a sync.
    fn measure(
        &self,
        _owner: &OwnerOf<Self>,
        _plan: &PlanOf<Self>,
        _sync: &SyncSummary<Self::Status>,
        _memory: &mut Self::Memory,
    ) {
    }

    /// For a controller that takes the place of another. The `forecast` has the plan's writes, and this adds its status,
    /// and where the other would act otherwise.
    fn compare(
        _owner: &OwnerOf<Self>,
        _snapshot: &Self::Snapshot,
        _plan: &PlanOf<Self>,
        _forecast: &mut Forecast,
        _now: Time,
    ) {
    }

    /// What a status records that every controller must reach alike, whatever its timing, such as a final condition.
    fn milestones(_status: &Self::Status) -> Vec<String> {
        Vec::new()
    }

    /// The template on which an [option](Self::OPTIONS) may have been put by mistake. `explain` warns of that, and of typos.
    fn template(_spec: &Self::Spec) -> Option<&Template> {
        None
    }

    /// Whether this change of an owner calls for a sync.
    fn is_news(&self, _old: &OwnerOf<Self>, _new: &OwnerOf<Self>) -> bool {
        true
    }

    /// Whether the owner is synced at all.
    fn standing(&self, _owner: &OwnerOf<Self>) -> Standing {
        Standing::Active
    }

    /// The longest that changes to its children wait for each other when they come fast.
    fn longest_batch(_owner: &OwnerOf<Self>) -> Duration {
        Duration::ZERO
    }
}
