//! The statuses that a kubelet reports.

use oarsman_core::object::Time;
use oarsman_core::{ObjectKey, Request, ResourceType, Subresource};
use serde_json::{Value, json};

use crate::json::{fill, items, text};

/// A pod's status, in the forms that matter to controllers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodState {
    /// Pending: the kubelet has taken it, but cannot pull its image.
    PullingImage,
    /// Running, and not ready.
    Unready,
    /// Running, and ready.
    Ready,
    /// Running, and not ready, with containers that have restarted this often.
    Restarted(u32),
    /// Its containers exited with 0.
    Succeeded,
    /// Its containers exited with this code.
    Failed(i32),
    /// Failed at the kubelet's admission, before any container started.
    Rejected,
    /// Failed with exit code 137 and the condition `DisruptionTarget`.
    Evicted,
}

impl PodState {
    /// The request that puts `pod`, given as JSON, into this state at `now`.
    pub fn request(self, pod: &Value, now: Time) -> Request {
        Target::of(pod).report(self, now)
    }

    pub(crate) fn is_terminal(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed(_) | Self::Rejected | Self::Evicted)
    }
}

/// What a status report needs to know of its pod.
pub(crate) struct Target {
    pub key: ObjectKey,
    pub uid: String,
    /// Reported in every state but `Restarted`, which has its own count.
    pub restarts: u32,
    /// What each one's status says in every state.
    containers: Vec<Value>,
    started: Option<Time>,
}

impl Target {
    pub fn of(pod: &Value) -> Self {
        let specs = items(pod, "/spec/containers");
        let is_sized = specs.iter().any(|spec| spec["resources"] != json!({}));
        let container = |(position, spec): (usize, &Value)| {
            let mut status = json!({"name": spec["name"], "image": spec["image"], "imageID": ""});
            let applied = pod["status"]["containerStatuses"][position].get("resources");
            if is_sized {
                status["resources"] = applied.unwrap_or(&spec["resources"]).clone();
            }
            status
        };
        Self {
            key: ObjectKey::new(text(pod, "/metadata/namespace"), text(pod, "/metadata/name")),
            uid: text(pod, "/metadata/uid").to_owned(),
            restarts: 0,
            containers: specs.iter().enumerate().map(container).collect(),
            started: serde::Deserialize::deserialize(&pod["status"]["startTime"]).ok(),
        }
    }

    pub fn report(&mut self, state: PodState, now: Time) -> Request {
        let started = *self.started.get_or_insert(now);
        let ended = |code: i32| json!({"terminated": {"exitCode": code, "startedAt": started, "finishedAt": now}});
        let (phase, container) = match state {
            PodState::PullingImage => (
                "Pending",
                json!({"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}}),
            ),
            PodState::Unready | PodState::Ready | PodState::Restarted(_) => {
                ("Running", json!({"running": {"startedAt": started}}))
            }
            PodState::Succeeded => ("Succeeded", ended(0)),
            PodState::Failed(code) => ("Failed", ended(code)),
            PodState::Evicted => ("Failed", ended(137)),
            PodState::Rejected => ("Failed", Value::Null),
        };
        let ready = state == PodState::Ready;
        let restarts = if let PodState::Restarted(count) = state {
            count
        } else {
            self.restarts
        };
        let reported = if container.is_null() { &[] } else { &self.containers[..] };
        let containers = reported.iter().cloned().map(|mut status| {
            fill(
                &mut status,
                json!({"ready": ready, "restartCount": restarts, "state": container}),
            );
            status
        });
        let condition = |kind, holds| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now});
        let mut conditions = vec![condition("Ready", ready)];
        if state == PodState::Evicted {
            conditions.push(condition("DisruptionTarget", true));
        }
        let (reason, message) = match state {
            PodState::Rejected => (
                Some("OutOfcpu"),
                Some("Pod was rejected: Node didn't have enough resource: cpu"),
            ),
            PodState::Evicted => (Some("Evicted"), Some("The node was low on resource: memory.")),
            _ => (None, None),
        };
        let status = json!({
            "phase": phase, "reason": reason, "message": message, "startTime": started,
            "conditions": conditions, "containerStatuses": containers.collect::<Value>(),
        });
        let patch = json!({"metadata": {"uid": self.uid}, "status": status});
        Request::merge_patch(&ResourceType::POD, &self.key, &patch)
            .on(Subresource::Status)
            .metadata_only()
    }
}
