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
