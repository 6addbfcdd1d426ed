//! How far a kubelet has got with changing the size of a pod.

use std::fmt;

use crate::object::{Str, Time};

/// Why a pod's containers do not have the size that its spec gives them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Unapplied {
    /// With the kubelet's latest error. That can be empty.
    InProgress(Str),
    Deferred {
        since: Time,
        message: Str,
    },
    Infeasible(Str),
}

impl fmt::Display for Unapplied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verdict, message) = match self {
            Self::InProgress(message) => ("the kubelet has yet to apply the new size", message),
            Self::Deferred { message, .. } => ("the kubelet has deferred the new size", message),
            Self::Infeasible(message) => ("the kubelet finds the new size infeasible", message),
        };
        f.write_str(verdict)?;
        if !message.is_empty() {
            write!(f, " ({message})")?;
        }
        Ok(())
    }
}
