//! Why a ReplicaSet is not moving. Logs, events and `oarsman explain` all show this.

use std::fmt;
use std::sync::Arc;

use oarsman_core::pods::{Damping, Pod, name_some};

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Deleted,
    Damped(Damping),
    MinReady(Vec<Arc<Pod>>),
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleted => f.write_str("waiting for the garbage collector, since the ReplicaSet is being deleted"),
            Self::Damped(damping) => damping.fmt(f),
            Self::MinReady(pods) => write!(f, "waiting for {} to stay ready for minReadySeconds", name_some(pods)),
        }
    }
}
