//! Living beside kube-controller-manager ("upstream").
//!
//! Nothing in the API says which of its controllers are on. A [`Survey`] reads its Lease and the flags of its pods. A
//! manager that is told to [stand down](BesideUpstream::stand_down) writes only while upstream's controller leaves its
//! [`Probe`] alone. A [`Shadow`] never writes, and compares its plans with what upstream does.
//!
//! ```
//! use oarsman_backend_fake::FakeServer;
//! use oarsman_core::{Manager, Registry};
//! use oarsman_job::JobController;
//! use oarsman_upstream::{BesideUpstream, StandDown};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let manager = Manager::new(FakeServer::new()).controller(JobController::new()).stand_down(StandDown::new());
//! let runtime = manager.build(&mut Registry::default());
//! assert_eq!(runtime.health().unready(), ["job-controller has not started"]);
//! # }
//! ```

mod assist;
mod creator;
mod flag;
mod guard;
mod probe;
mod shadow;
mod survey;

pub use assist::permissions_to_assist;
pub use flag::ControllersFlag;
pub use guard::StandDown;
use oarsman_core::{Manager, Registry};
pub use probe::{Probe, ProbeState, Switch};
pub use shadow::{Finding, Findings, Report, Shadow};
pub use survey::{FlagEvidence, Leader, PodHealth, Survey, UpstreamPod};

/// What this crate adds to a [`Manager`].
pub trait BesideUpstream {
    /// Lets a controller that takes the place of one of upstream's write only while that one leaves its [`Probe`]
    /// alone.
    fn stand_down(self, settings: StandDown) -> Manager;

    /// Wires the controllers up to plan and compare, in place of running them. It takes no Lease, and can write nothing.
    fn shadow(self, registry: &mut Registry) -> Shadow;
}

impl BesideUpstream for Manager {
    fn stand_down(self, settings: StandDown) -> Manager {
        self.guard(guard::UpstreamGuard::new(settings))
    }

    fn shadow(self, registry: &mut Registry) -> Shadow {
        Shadow::new(self.build_dry(), registry)
    }
}
