//! Keeps a controller from running beside upstream's. It goes by upstream's flags, and by a probe.
//!
//! | Evidence | The controller |
//! |---|---|
//! | The flags of upstream's pod leave it on | Stands down for as long as they do |
//! | Upstream corrects the probe, whatever the flags say | Stands down until upstream has a new leader. If upstream has no Lease, it asks again every 2 s |
//! | The probe is untouched 3 s after the control was answered, or 1 s if the flags say off | Takes over |
//! | Neither is answered in 10 s, and the flags say off or upstream has no live leader | Takes over |
//! | A new process holds the Lease `kube-system/kube-controller-manager` | Stops at once, and asks again |
//! | The probe is touched under the leader that had left it alone | Stops at once, and asks again. Unless the flags say off, it then waits 60 s for the answer |
//! | Admission refuses the probe | Goes by the flags if they say off. Otherwise it stays down, and logs the refusal |
//!
//! Upstream's pods are those of `kube-system` with the label `component=kube-controller-manager`. The one on the leader's
//! node decides. If that cannot be told, those that run decide if they agree. A pod that cannot start does not count.

mod controller_guard;
mod follower;
mod notice;
mod silence;

use std::sync::Arc;

use oarsman_core::controller::{Guard, Guarded, Service};
use oarsman_core::{BoxFuture, Client, Clock, LeaderElection, Registry};
use tokio::sync::watch;

use self::controller_guard::ControllerGuard;
use self::follower::Follower;
use self::notice::{Notice, StandingDown};
use crate::probe::Probe;
use crate::survey::Survey;

/// Settings for [`stand_down`](crate::BesideUpstream::stand_down).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct StandDown {
    /// Only its Leases' names are used.
    leases: Option<LeaderElection>,
}

impl StandDown {
    /// Keeps each controller's [`Probe`] beside the Lease of its election or, without one, in `kube-system`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the probes beside the Leases `<prefix>-<controller>`, with or without an election.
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
    fn start(&mut self, client: &Client, clock: Clock, registry: &mut Registry) -> BoxFuture<'static, ()> {
        self.gauge.register(registry);
        let follower = Follower {
            client: client.clone(),
            clock,
            surveys: self.surveys.clone(),
        };
        Box::pin(follower.run())
    }

    fn guard(&mut self, controller: Guarded) -> Arc<dyn Service> {
        let lease_of = |leases: &LeaderElection| leases.lease_for(&controller.lease_suffix);
        let chosen = self.settings.leases.as_ref().map(lease_of).or(controller.lease.clone());
        let lease = chosen.unwrap_or_else(|| lease_of(&LeaderElection::new("unused")));
        Arc::new(ControllerGuard {
            probe: Probe::of(&controller.resource, &lease),
            surveys: self.surveys.subscribe(),
            notice: Notice::new(controller.replaces.clone(), self.gauge.clone()),
            controller,
        })
    }
}
