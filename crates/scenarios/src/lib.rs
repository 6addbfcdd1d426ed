//! Black-box scenarios, written once against `ApiClient`. `cargo test` runs them on the fake in paused time, and
//! `cargo xtask integration` against the real binaries, or upstream, on a real API server.
#![allow(missing_docs)]

/// Lists scenario functions, each with optional marks: `scenarios![plain, marked.slow()]`.
macro_rules! scenarios {
    ($($name:ident $(.$mark:ident($($argument:expr),*))*),* $(,)?) => {
        pub fn all() -> Vec<crate::Scenario> {
            vec![$(crate::Scenario::new(module_path!(), stringify!($name), |world| Box::pin($name(world)))$(.$mark($($argument),*))*),*]
        }
    };
}

mod assist;
mod causes;
mod contract;
mod cron_job;
mod daemon_set;
mod damping;
mod defaults;
mod deployment;
mod explaining;
mod fake_stage;
mod hand_over;
mod job;
mod late_writes;
pub mod neighbourhood;
pub mod objects;
mod operator;
mod reconciler;
mod replicaset;
mod scenario;
pub mod simulation;
pub mod sizes;
mod stale_views;
mod stalls;
mod stand_in;
mod statefulset;
pub mod tenants;
mod view;
mod webhook;
mod world;

pub use fake_stage::FakeStage;
pub use scenario::{Launch, Need, Process, Program, Scenario, Stage};
pub use view::{Object, View};
pub use world::World;

pub fn all() -> Vec<Scenario> {
    [
        contract::all(),
        contract::applications::all(),
        contract::sizes::all(),
        contract::through_kube::all(),
        job::all(),
        replicaset::all(),
        statefulset::all(),
        deployment::all(),
        cron_job::all(),
        daemon_set::all(),
        sizes::all(),
        assist::all(),
        defaults::all(),
        causes::all(),
        damping::all(),
        stalls::all(),
        late_writes::all(),
        stale_views::all(),
        hand_over::all(),
        reconciler::all(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// What every scenario file uses.
mod prelude {
    pub use anyhow::{Result, ensure};
    pub use oarsman_backend_fake::{Exchange, Fate, Fault, FaultHandle, PodState};
    pub use oarsman_core::{ApiError, Propagation, Request, ResourceType, Verb};
    pub use serde_json::{Value, json};

    pub use crate::objects::*;
    pub use crate::{Need, Object, View, World};

    pub const POD: &ResourceType = &ResourceType::POD;
    pub const CLAIM: &ResourceType = &ResourceType::PERSISTENT_VOLUME_CLAIM;
    pub const REVISION: &ResourceType = &ResourceType::CONTROLLER_REVISION;
}
