//! Keeps a controller from running beside upstream's. It goes by upstream's flags, by its status writes, and by work that
//! it leaves undone.

mod controller_guard;
mod evidence;
mod follower;
mod notice;
mod patience;
mod verdict;

use std::sync::Arc;

use oarsman_core::controller::{Guard, Guarded, Service};
use oarsman_core::{BoxFuture, Client, Clock, LeaderElection, Registry};
use tokio::sync::watch;

use self::controller_guard::ControllerGuard;
use self::follower::Follower;
use self::notice::StandingDown;
use self::verdict::VerdictStore;
pub use self::verdict::{Switch, Verdict};
use crate::survey::Survey;

/// Settings for [`stand_down`](crate::BesideUpstream::stand_down).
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
}

/// What the guards of one manager's controllers share.
pub(crate) struct UpstreamGuard {
    settings: StandDown,
    /// `None` until the first survey, and while one of a new leader is being taken.
    surveys: watch::Sender<Option<Survey>>,
    gauge: StandingDown,
}

impl UpstreamGuard {
    pub fn new(settings: StandDown) -> Self {
        Self {
            settings,
            surveys: watch::Sender::new(None),
            gauge: StandingDown::default(),
        }
    }
}

impl Guard for UpstreamGuard {
    fn start(
        &mut self,
        client: &Client,
        clock: Clock,
        namespace: &str,
        registry: &mut Registry,
    ) -> BoxFuture<'static, ()> {
        self.gauge.register(registry);
        let follower = Follower {
            client: client.clone(),
            clock,
            namespace: namespace.into(),
            surveys: self.surveys.clone(),
        };
        Box::pin(follower.run())
    }

    fn guard(&mut self, controller: Guarded) -> Arc<dyn Service> {
        let chosen = self
            .settings
            .leases
            .as_ref()
            .map(|leases| leases.lease_for(&controller.lease_suffix));
        let verdict = VerdictStore::new(controller.fenced_client.clone(), chosen.or(controller.lease.clone()));
        Arc::new(ControllerGuard::new(
            controller,
            self.surveys.subscribe(),
            verdict,
            self.gauge.clone(),
        ))
    }
}
