//! Why a Deployment is not moving. Logs, events and `oarsman explain` all show this.

use std::fmt;
use std::sync::Arc;

use oarsman_core::pods::{Pod, first_reason, name_some};

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Deleted,
    /// With a rollout still to do.
    Paused,
    /// Under `Recreate`.
    OldPods(Vec<Arc<Pod>>),
    /// The set cannot have its pods, for this cause.
    SetFails {
        set: String,
        cause: String,
    },
    Unready {
        set: String,
        pods: Vec<Arc<Pod>>,
    },
    /// Its pods are ready.
    MinReady(String),
    /// It has yet to get as many pods as its size.
    SetIsBehind(String),
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleted => f.write_str("waiting for the garbage collector, since the Deployment is being deleted"),
            Self::Paused => f.write_str("waiting for spec.paused to be turned off"),
            Self::OldPods(pods) => write!(f, "waiting for the old {} to stop, as Recreate asks", name_some(pods)),
            Self::SetFails { set, cause } => write!(f, "waiting for ReplicaSet {set}, which fails: {cause}"),
            Self::Unready { set, pods } => write!(
                f,
                "waiting for {} of ReplicaSet {set} to become ready{}",
                name_some(pods),
                first_reason(pods)
            ),
            Self::MinReady(set) => write!(
                f,
                "waiting for the pods of ReplicaSet {set} to stay ready for minReadySeconds"
            ),
            Self::SetIsBehind(set) => write!(
                f,
                "waiting for the controller of ReplicaSet {set} to bring it to its size"
            ),
        }
    }
}
