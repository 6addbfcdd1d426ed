//! Leader election on a Lease: its settings. `standby` decides when the Lease may be claimed, `candidate` acts on that,
//! and `lease` reads and writes the object.

mod alone;
mod candidate;
mod hand_over;
mod lease;
mod readiness;
mod standby;

use std::time::Duration;

pub(crate) use candidate::{Candidate, ElectionMetrics};
pub(crate) use hand_over::LastVersions;
pub(crate) use lease::LeaseClient;
pub(crate) use readiness::Readiness;

use crate::api::Random;
use crate::object::{ObjectKey, seconds};

/// Settings for leader election. Each controller takes the Lease `<prefix>-<controller>`.
#[derive(Clone, Debug)]
#[must_use]
pub struct LeaderElection {
    identity: String,
    namespace: String,
    prefix: String,
    lease_duration: Duration,
    renew_deadline: Duration,
    retry_period: Duration,
    pub(crate) has_warm_standby: bool,
}

/// Timings under which two leaders could overlap, or one could not renew in time.
#[derive(Debug, thiserror::Error)]
#[error("must satisfy lease duration > renew deadline > 1.2 × retry period > 0")]
#[non_exhaustive]
pub struct InvalidTimings;

impl LeaderElection {
    /// Upstream's timings, with Leases `oarsman-…` in `kube-system`. No two processes may share an `identity`.
    /// A Lease with an empty holder is free, so an empty `identity` is replaced by a random one.
    pub fn new(identity: impl Into<String>) -> Self {
        let identity = identity.into();
        Self {
            identity: if identity.is_empty() {
                Random::from_entropy().uuid()
            } else {
                identity
            },
            namespace: "kube-system".into(),
            prefix: "oarsman".into(),
            lease_duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry_period: Duration::from_secs(2),
            has_warm_standby: false,
        }
    }

    /// Where the Leases live, and how their names begin.
    pub fn leases(self, namespace: impl Into<String>, prefix: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            prefix: prefix.into(),
            ..self
        }
    }

    /// Keeps a manager's caches current while it stands by, so that it need not list before it leads. A standby then takes
    /// as much memory as a leader.
    pub fn warm_standby(self) -> Self {
        Self {
            has_warm_standby: true,
            ..self
        }
    }

    /// How long others wait for a silent leader, how long it keeps working unrenewed, and how often all try.
    pub fn timings(
        self,
        lease_duration: Duration,
        renew_deadline: Duration,
        retry_period: Duration,
    ) -> Result<Self, InvalidTimings> {
        let ordered =
            lease_duration > renew_deadline && renew_deadline.as_secs_f64() > 1.2 * retry_period.as_secs_f64();
        if !ordered || retry_period.is_zero() || lease_duration >= seconds(i32::MAX) {
            return Err(InvalidTimings);
        }
        Ok(Self {
            lease_duration,
            renew_deadline,
            retry_period,
            ..self
        })
    }

    pub(crate) fn identity(&self) -> &str {
        &self.identity
    }

    /// The Lease of the controller with this [`lease_suffix`](crate::Controller::lease_suffix).
    pub fn lease_for(&self, suffix: &str) -> ObjectKey {
        ObjectKey::new(&*self.namespace, format!("{}-{suffix}", self.prefix))
    }
}
