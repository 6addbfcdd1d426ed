//! Why a Job is not moving. Logs and `oarsman explain` both show this.

use std::fmt;
use std::sync::Arc;

use oarsman_core::object::{Time, plural};
use oarsman_core::pods::{Damping, Pod, name_some};

use crate::outcome::Outcome;

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Suspended,
    NoParallelism,
    Deleted,
    BackOff {
        failures: u32,
        until: Time,
    },
    IndexBackOff {
        index: u32,
        until: Time,
    },
    Damped {
        damping: Damping,
        until: Time,
    },
    /// Under `podReplacementPolicy: Failed`.
    Replacing(Vec<Arc<Pod>>),
    Stopping(Outcome, Vec<Arc<Pod>>),
    FinalizerRefused {
        pod: Arc<Pod>,
        until: Time,
    },
}

impl Hold {
    pub fn until(&self) -> Option<Time> {
        match self {
            Self::BackOff { until, .. }
            | Self::IndexBackOff { until, .. }
            | Self::Damped { until, .. }
            | Self::FinalizerRefused { until, .. } => Some(*until),
            _ => None,
        }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Suspended => f.write_str("waiting for spec.suspend to be turned off"),
            Self::NoParallelism => f.write_str("waiting for spec.parallelism to be raised from 0"),
            Self::Deleted => f.write_str("waiting for the garbage collector, since the Job is being deleted"),
            Self::BackOff { failures, .. } => {
                write!(
                    f,
                    "waiting out the back-off after {}",
                    plural(*failures as usize, "failed pod")
                )
            }
            Self::IndexBackOff { index, .. } => write!(f, "waiting out the back-off of index {index}"),
            Self::Damped { damping, .. } => damping.fmt(f),
            Self::Replacing(pods) => write!(
                f,
                "waiting for {} to stop before starting replacements",
                name_some(pods)
            ),
            Self::Stopping(outcome, pods) => {
                write!(
                    f,
                    "waiting for {} to stop before the Job is marked {}",
                    name_some(pods),
                    outcome.terminal()
                )
            }
            Self::FinalizerRefused { pod, .. } => {
                write!(f, "waiting to try again to remove the finalizer of pod {}", pod.name())
            }
        }
    }
}
