//! What a node is waiting for. Logs, events and `oarsman explain` all show this.

use std::fmt;
use std::sync::Arc;

use oarsman_core::object::Str;
use oarsman_core::pods::{Damping, Pod};

#[derive(Clone)]
pub struct Wait {
    pub node: Str,
    pub is_down: bool,
    pub cause: Cause,
}

#[derive(Clone)]
pub enum Cause {
    Damped(Damping),
    /// A pod of an earlier set of this name.
    Predecessor,
    Terminating(Arc<Pod>),
    NotReady(Arc<Pod>),
    MinReady(Arc<Pod>),
}

impl Wait {
    /// Whether time alone is unlikely to end it.
    pub fn is_stuck(&self) -> bool {
        match &self.cause {
            Cause::Damped(_) => true,
            Cause::NotReady(pod) if pod.is_stuck() => true,
            _ => self.is_down,
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let node = format!(
            "node {}{}",
            self.node,
            if self.is_down { ", which is down," } else { "" }
        );
        match &self.cause {
            Cause::Damped(damping) => write!(f, "on {node} {damping}"),
            Cause::Predecessor => write!(
                f,
                "waiting for {node} to lose the pod of an earlier DaemonSet of this name"
            ),
            Cause::Terminating(pod) => write!(f, "waiting for pod {} on {node} to terminate", pod.name()),
            Cause::MinReady(pod) => write!(
                f,
                "waiting for pod {} on {node} to stay ready for minReadySeconds",
                pod.name()
            ),
            Cause::NotReady(pod) => {
                write!(f, "waiting for pod {} on {node} to become ready", pod.name())?;
                pod.explanation.as_ref().map_or(Ok(()), |why| write!(f, " ({why})"))
            }
        }
    }
}
