//! Why a StatefulSet is not moving. Logs and `oarsman explain` both show this.

use std::fmt;
use std::sync::Arc;

use oarsman_core::pods::{Damping, Pod, name_some};

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Deleted,
    Terminating(Arc<Pod>),
    NotReady(Arc<Pod>),
    /// Not ready and out of date: correcting the template does not replace it.
    Stuck(Arc<Pod>),
    MinReady(Arc<Pod>),
    /// Outside the range, so nothing replaces it, and it blocks an ordered scale-down from below.
    Ended(Arc<Pod>),
    Damped(Damping),
    OldClaim(String),
    OnDelete(Vec<Arc<Pod>>),
    Recreating(Vec<Arc<Pod>>),
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleted => f.write_str("waiting for the garbage collector, since the StatefulSet is being deleted"),
            Self::Terminating(pod) => write!(f, "waiting for pod {} to terminate", pod.name()),
            Self::NotReady(pod) => write_not_ready(f, pod),
            Self::Stuck(pod) => {
                write_not_ready(f, pod)?;
                f.write_str("; it is on an old revision, so if it never will, delete it")
            }
            Self::MinReady(pod) => write!(f, "waiting for pod {} to stay ready for minReadySeconds", pod.name()),
            Self::Ended(pod) => {
                write!(
                    f,
                    "waiting for someone to delete pod {}, which has ended and blocks the scale-down",
                    pod.name()
                )
            }
            Self::Damped(damping) => damping.fmt(f),
            Self::OldClaim(claim) => write!(f, "waiting for the old claim {claim} to be deleted"),
            Self::OnDelete(pods) => {
                write!(
                    f,
                    "waiting for someone to delete the outdated {}, as OnDelete asks",
                    name_some(pods)
                )
            }
            Self::Recreating(pods) => {
                write!(
                    f,
                    "waiting for the outdated {} to go before any is recreated",
                    name_some(pods)
                )
            }
        }
    }
}

fn write_not_ready(f: &mut fmt::Formatter<'_>, pod: &Pod) -> fmt::Result {
    write!(f, "waiting for pod {} to become ready", pod.name())?;
    if let Some(why) = &pod.explanation {
        write!(f, " ({why})")?;
    }
    Ok(())
}
