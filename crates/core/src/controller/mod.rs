//! Running controllers.
//!
//! Most controllers are a [`Workload`]: rules for one kind of owner, which core's loop runs as
//!
//! ```text
//! watch -> cache -> queue -> observe -> plan -> apply -> ApiClient
//! ```
//!
//! A [`WorkloadController`] makes a [`Controller`] of one, for a [`Manager`]. `docs/writing-a-controller.md` builds
//! an example step by step. A controller that needs a loop of its own implements [`Controller`] directly.

mod batch;
mod caches_in_use;
mod concurrently;
mod context;
mod contract;
mod dispatcher;
mod environment;
mod explanation;
mod forecast;
mod generated_names;
mod hand_back;
mod health;
mod ledger;
mod manager;
mod options;
mod owner;
mod owner_state;
mod ownership;
mod pacing;
mod permission;
mod quota;
mod read_caches;
mod rehearsal;
mod rival;
mod runner;
pub mod shadow;
mod silence;
mod standing;
mod status;
mod status_writer;
mod sync_loop;
mod synced;
mod term;
mod tracked_client;
pub mod upstream;
mod view;
mod watches;
mod worker;
mod workload;
mod workload_controller;

pub use batch::{BURST, Started};
pub use concurrently::concurrently;
pub use context::SyncContext;
pub use contract::{Controller, Explanations, ToExplain};
pub use dispatcher::Dispatcher;
pub use environment::{Environment, Narrowing};
pub use explanation::Explanation;
pub use forecast::{Action, Difference, Forecast, Upstream, Write};
pub use hand_back::tidy_conditions;
pub use health::Health;
pub use manager::{Manager, Runtime};
pub use owner::Owner;
pub use ownership::{Candidates, Membership, Ownership, OwnershipPatches};
pub use pacing::batch_for;
pub use permission::Permission;
pub use standing::Standing;
pub use status::Urgency;
pub use status_writer::StatusWriter;
pub use sync_loop::RESYNC;
pub use synced::{SyncError, Synced};
pub use term::{Service, Term};
pub use tracked_client::TrackedClient;
pub use view::{Settled, View};
pub use watches::{OwnerWaker, Watches};
pub use worker::{Outcome, run_dispatched, run_workers};
pub use workload::{OwnerOf, Workload};
pub use workload_controller::WorkloadController;
