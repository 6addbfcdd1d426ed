//! What a write means for a pod.

use oarsman_core::pods::Phase;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::run::What;
use crate::script::RestartPolicy;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    owner_references: Vec<IgnoredAny>,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    metadata: Metadata,
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    restart_policy: RestartPolicy,
    containers: Vec<ContainerSpec>,
    init_containers: Vec<ContainerSpec>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct ContainerSpec {
    resources: serde_json::Value,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: Phase,
    conditions: Vec<Condition>,
    container_statuses: Vec<Container>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    restart_count: u32,
    state: ContainerState,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct ContainerState {
    terminated: Option<Exit>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Exit {
    exit_code: i32,
}

impl Pod {
    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }

    pub fn is_ready(&self) -> bool {
        let says_so = |condition: &Condition| condition.r#type == "Ready" && condition.status == "True";
        !self.is_deleted() && self.status.conditions.iter().any(says_so)
    }

    pub fn has_status_of(&self, other: &Self) -> bool {
        self.status == other.status
    }

    pub fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn restarts(&self) -> u32 {
        self.status
            .container_statuses
            .first()
            .map_or(0, |container| container.restart_count)
    }
}

pub fn pod_news(before: Option<&Pod>, after: Option<&Pod>) -> Option<(What, String)> {
    let Some(before) = before else {
        return Some((What::Created, "created".into()));
    };
    if before.is_deleted() {
        let is_running = |pod: &Pod| pod.status.phase == Phase::Running;
        return (is_running(before) && !after.is_some_and(is_running)).then(|| (What::Stopped, "stopped".into()));
    }
    let Some(after) = after.filter(|after| !after.is_deleted()) else {
        return Some((What::Deleted, "deleted".into()));
    };
    if before.metadata.owner_references.len() < after.metadata.owner_references.len() {
        return Some((What::Adopted, "adopted".into()));
    }
    if before.spec.containers != after.spec.containers || before.spec.init_containers != after.spec.init_containers {
        return Some((What::Resized, "resized in place".into()));
    }
    let (old, new) = (&before.status, &after.status);
    if old.phase == new.phase
        && old.container_statuses == new.container_statuses
        && before.is_ready() == after.is_ready()
    {
        return None;
    }
    status_news(before, after)
}

fn status_news(before: &Pod, after: &Pod) -> Option<(What, String)> {
    let container = after.status.container_statuses.first();
    let is_ready = after.is_ready();
    let (what, message) = match after.status.phase {
        Phase::Succeeded => (What::Succeeded, "succeeded"),
        Phase::Failed => match container.and_then(|container| container.state.terminated.as_ref()) {
            Some(exit) => return Some((What::Failed, format!("failed with exit code {}", exit.exit_code))),
            None => (What::Rejected, "rejected by the kubelet"),
        },
        Phase::Running if after.restarts() > before.restarts() => (What::Restarted, "restarted"),
        Phase::Running if is_ready && after.spec.restart_policy == RestartPolicy::Always => (What::Ready, "ready"),
        // A Job's pod is not there to be ready.
        Phase::Running if is_ready => (What::Started, "started"),
        Phase::Pending if container.is_some() => (What::Pending, "waiting for an image that cannot be pulled"),
        _ => return None,
    };
    Some((what, message.into()))
}
