//! Running controllers.
//!
//! Most controllers are a [`Workload`]: rules for one kind of owner, which core runs as
//!
//! ```text
//! watch -> cache -> queue -> observe -> plan -> executor -> ApiClient
//! ```
//!
//! A [`Plan`] is a list of [`Write`]s, and a [`WorkloadController`] makes a [`Controller`](crate::Controller) of the
//! rules. `docs/writing-a-controller.md` builds an example step by step.
//!
//! There are three folders, each of which uses only those before it: `runtime` has the manager, `sync` the loop under
//! every controller, and `plan` the workloads.
//!
//! Beyond that guide:
//!
//! | To | Use |
//! |---|---|
//! | Create pods that differ, such as one for each node | `Write::create` under a name that you derive, or `pods::create_adjusted` with a prefix for each. A generated name is used again once its pod has gone |
//! | Count every pod that ends, although anyone may delete it | Push a finalizer onto the draft's `finalizers`, and call `watches.follow_finalizer(&pods, name)`. Send `Write::remove_finalizer` after `plan.store_status()`. Core frees the pods of an owner that has gone |
//! | Slow down when new pods do not help | A `pods::Damper` in your `Memory`, and a `pods::Goal` that says which pods count |
//! | Own another kind | `watches.children::<Meta>(&resource, membership)`, or your own `Cached` type to read more than metadata. Adoption needs a kind that takes strategic merge patches, which custom resources do not |
//! | Be woken by a kind that you do not own, such as nodes | `watches.dependency(&resource)`. To wake fewer owners, and tell their plans what changed, `watches.follow` and `view.changed_keys` |
//! | Read what you may have no permission for | `watches.env.optional_cache(&permission)`, with `Permission::or_else` |
//! | Read an annotation of a pod | `cache.keep_annotations(&["example.com/name"])`, then `pod.annotations.get(…)` |
//! | Read an option from the owner's annotations | `owner.option(name, parse, &mut plan.events)`, which warns of a bad value. List it in `Workload::OPTIONS`, so that `explain` warns of typos |
//! | Let a Namespace set an option for all its owners | `WorkloadController::inherits_from(ResourceType::NAMESPACE)` |
//! | Say why an owner is stuck, in `explain`, an event and a metric | `fn troubles` in your `Workload`, most often with `pods::troubles(&members)` |
//! | Stop syncing a finished owner | `fn standing(&self, owner) -> Standing` in your `Workload`, returning `Standing::Finished` |
//! | Take the place of one of kube-controller-manager's controllers | `WorkloadController::replaces`, `Workload::compare` and `watches.compare_writes`. It can then stand down, and be shadowed |
//! | Add metrics | `watches.env.shared(\|env\| …)`, registering in `env.registry`, and `fn measure` |

mod plan;
pub(crate) mod runtime;
pub(crate) mod sync;

pub use plan::event::Event;
pub use plan::failure::{Failure, REPLICA_FAILURE};
pub use plan::hand_back::tidy_conditions;
pub use plan::options::is_option;
pub use plan::owner::Owner;
pub use plan::ownership::{Candidates, Membership, Ownership, OwnershipPatches};
pub use plan::sent::{Sent, SyncSummary};
pub use plan::settings::WorkloadSettings;
pub use plan::stages::{BURST, OnFailure, Plan, Stage};
pub use plan::view::{Settled, View};
pub use plan::watches::Watches;
pub use plan::workload::{NOT_IN_CHARGE, OwnerOf, PlanOf, Workload};
pub use plan::workload_controller::WorkloadController;
pub use plan::write::Write;
pub use runtime::concurrently::concurrently;
pub use runtime::dry_runtime::DryRuntime;
pub use runtime::environment::{Environment, Narrowing};
pub use runtime::explainer::{
    Choice, Explainer, ExplainerBuilder, ExplainerWatches, Explains, Explanations, ToExplain,
};
pub use runtime::explanation::{Explanation, Setting};
pub use runtime::forecast::{Action, Difference, Forecast, Upstream, Wanted, WriteKey};
pub use runtime::guard::{Guard, Guarded, PROBE_LABEL};
pub use runtime::permission::Permission;
pub use runtime::planner::{PlanObserver, Planner, SeenWrite};
pub use runtime::standing::Standing;
pub use runtime::status_writer::StatusWriter;
pub use runtime::term::{Service, Term};
pub use runtime::trouble::{StuckReason, Trouble};
pub use sync::context::SyncContext;
pub use sync::dispatcher::Dispatcher;
pub use sync::owner_queue::{OwnerQueue, OwnerWaker};
pub use sync::pacing::batch_for;
pub use sync::sync_loop::{RESYNC, SyncLoop};
pub use sync::synced::{SyncError, Synced};
pub use sync::syncer::Syncer;
pub use sync::tracked_client::TrackedClient;
pub use sync::worker::run_dispatched;
