//! Pods that stay Terminating after their deletion time, as they do on a lost node.

use std::sync::Arc;
use std::time::Duration;

use super::pod::Pod;
use crate::controller::Event;
use crate::object::{Time, name_some};

/// How long after its deletion time a kubelet may need to report that a pod has stopped.
const SLACK: Duration = Duration::from_secs(15);
const NAMED: usize = 5;

/// Of the pods that an owner waits for, those that should have stopped by now.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Overdue {
    /// One for each of the first few.
    pub warnings: Vec<Event>,
    /// When the next will be overdue.
    pub next: Option<Time>,
}

impl Overdue {
    /// Looks among `pods` for those that are terminating.
    pub fn among(pods: &[Arc<Pod>], now: Time) -> Self {
        let mut late = Vec::new();
        let mut next = None;
        for pod in pods {
            let Some(deleted) = pod.meta.deleted else { continue };
            if deleted + SLACK <= now {
                late.push(pod);
            } else {
                next = next.into_iter().chain([deleted + SLACK]).min();
            }
        }
        late.sort_by_key(|pod| (pod.meta.deleted, pod.name()));
        let warnings = late
            .into_iter()
            .take(NAMED)
            .map(|pod| Event::warning_once("PodStuckTerminating", describe(pod)))
            .collect();
        Self { warnings, next }
    }
}

fn describe(pod: &Pod) -> String {
    let finalizers: Vec<_> = pod.meta.finalizers.iter().collect();
    let why = match &pod.node {
        Some(node) if !pod.is_terminal() => format!("its node {node} may be lost"),
        _ if !finalizers.is_empty() => format!("it is held by the {}", name_some("finalizer", finalizers)),
        Some(node) => format!("it has ended, and its node {node} has yet to remove it"),
        None => "nothing holds it, so delete it again".into(),
    };
    format!("Pod {} is still terminating after its deletion time; {why}", pod.name())
}
