//! What can be known of kube-controller-manager ("upstream"), and keeping a controller from running beside it.
//!
//! Nothing in the API says which of its controllers are on. A [`Survey`] reads its Lease and the flags of its pods. A
//! manager that is told to [`StandDown`] also watches for its status writes, and for work that it leaves undone.

mod evidence;
mod flag;
mod follower;
mod notice;
mod patience;
mod sentry;
mod survey;
mod verdict;

pub use flag::ControllersFlag;
pub(super) use follower::Follower;
pub(super) use notice::StandingDown;
pub(super) use sentry::{Post, Sentry};
pub use survey::{FlagEvidence, Leader, PodHealth, Survey, UpstreamPod};
pub(super) use verdict::VerdictStore;
pub use verdict::{Switch, Verdict};

use crate::election::LeaderElection;
use crate::object::ObjectKey;

/// Settings for [`Manager::stand_down`](crate::Manager::stand_down).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct StandDown {
    /// Only its Leases' names are used.
    leases: Option<LeaderElection>,
}

impl StandDown {
    /// Keeps each controller's [`Verdict`] on the Lease of its election. Without one, a restart forgets the verdict.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the verdicts on the Leases `<prefix>-<controller>`, with or without an election.
    pub fn leases(self, namespace: impl Into<String>, prefix: impl Into<String>) -> Self {
        Self {
            leases: Some(LeaderElection::new("unused").leases(namespace, prefix)),
        }
    }

    pub(super) fn lease_for(&self, suffix: &str, election: Option<&LeaderElection>) -> Option<ObjectKey> {
        Some(self.leases.as_ref().or(election)?.lease_for(suffix))
    }
}
