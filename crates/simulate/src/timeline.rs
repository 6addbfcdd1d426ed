//! What happened, read off the fake server's writes.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use oarsman_backend_fake::Write;
use oarsman_core::object::OwnerRef;
use oarsman_core::pods::Phase;
use oarsman_core::{EventType, ObjectKey, ResourceType};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::kind::Kind;
use crate::run::{Entry, Named, What};
use crate::script::RestartPolicy;
use crate::workload_state::WorkloadState;

/// The reasons of the warnings that are shown. Others repeat what a condition says.
const NEWSWORTHY: [&str; 5] = [
    "InvalidAnnotation",
    "PendingTimeout",
    "ReplacedStuckPod",
    "ConflictingController",
    "GangSchedulingUnsupported",
];

pub type WorkloadId = (Kind, ObjectKey);

#[derive(Default)]
pub struct Timeline {
    pub entries: Vec<Entry>,
    pub pods_created: usize,
    pub pods_terminating: usize,
    /// Whether a Job's pod was created or restarted since this was last reset. That is progress that no counter shows.
    pub job_retried: bool,
    /// The latest state of each workload.
    pub workloads: BTreeMap<WorkloadId, WorkloadState>,
    /// Workloads written since this was last emptied.
    pub changed: Vec<WorkloadId>,
}

/// An object before and after a write. A side is `None` where it did not exist.
struct Transition<T> {
    before: Option<T>,
    after: Option<T>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    owner_references: Vec<OwnerRef>,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    restart_policy: RestartPolicy,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: Phase,
    container_statuses: Vec<Container>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    ready: bool,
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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Revision {
    metadata: Metadata,
    revision: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    r#type: EventType,
    reason: String,
    message: String,
    involved_object: Involved,
}

#[derive(Deserialize)]
struct Involved {
    kind: String,
    name: String,
}

impl Timeline {
    pub fn observe(&mut self, write: &Write, start: SystemTime) {
        let time = write.time.duration_since(start).unwrap_or_default();
        if let Some(kind) = Kind::of(&write.resource) {
            self.observe_workload(kind, write, time);
        } else if write.resource == ResourceType::POD {
            self.observe_pod(write, time);
        } else if write.resource == ResourceType::PERSISTENT_VOLUME_CLAIM {
            self.entries.extend(claim_entry(write, time));
        } else if write.resource == ResourceType::CONTROLLER_REVISION {
            self.entries.extend(revision_entry(write, time));
        } else if write.resource == ResourceType::EVENT {
            self.entries.extend(warning_entry(write, time));
        }
    }

    fn observe_workload(&mut self, kind: Kind, write: &Write, time: Duration) {
        let Transition::<WorkloadState> {
            before,
            after: Some(after),
        } = Transition::of(write)
        else {
            return;
        };
        let before = before.unwrap_or_default();
        for condition in after.true_conditions() {
            let held_before = before
                .true_conditions()
                .any(|old| old.kind == condition.kind && old.reason == condition.reason);
            // In a rollout, a set is available again for an instant after each pod.
            let is_fleeting = after.is_rolling() && condition.kind == "Available";
            if !held_before && !is_fleeting {
                let message = format!("{}: {}", condition.kind, condition.message);
                self.entries.push(Entry {
                    time,
                    what: What::Condition,
                    workload: Some(written(write)),
                    object: None,
                    message,
                });
            }
        }
        self.workloads.insert((kind, write.key.clone()), after);
        self.changed.push((kind, write.key.clone()));
    }

    fn observe_pod(&mut self, write: &Write, time: Duration) {
        let Transition::<Pod> { before, after } = Transition::of(write);
        let before = before.as_ref();
        let after = after.as_ref();
        let owner = after.or(before).and_then(|pod| pod.metadata.owner(write));
        let is_of_job = owner.as_ref().is_some_and(|owner| owner.kind == "Job");
        self.job_retried |= is_of_job && before.map(|pod| &pod.status) != after.map(|pod| &pod.status);
        self.pods_created += usize::from(before.is_none());
        self.pods_terminating += usize::from(after.is_some_and(Pod::is_deleted));
        self.pods_terminating -= usize::from(before.is_some_and(Pod::is_deleted));
        if let Some((what, message)) = pod_news(before, after) {
            self.entries.push(Entry {
                time,
                what,
                workload: owner,
                object: Some(written(write)),
                message,
            });
        }
    }
}

impl<T: DeserializeOwned> Transition<T> {
    fn of(write: &Write) -> Self {
        Self {
            before: write.before.as_ref().and_then(|object| T::deserialize(object).ok()),
            after: write.after.as_ref().and_then(|object| T::deserialize(object).ok()),
        }
    }
}

impl Metadata {
    fn owner(&self, write: &Write) -> Option<Named> {
        let owner = self.owner_references.first()?;
        Some(Named {
            kind: owner.kind.to_string(),
            key: write.key.sibling(owner.name.clone()),
        })
    }
}

impl Pod {
    fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn restarts(&self) -> u32 {
        self.status
            .container_statuses
            .first()
            .map_or(0, |container| container.restart_count)
    }
}

fn written(write: &Write) -> Named {
    Named {
        kind: write.resource.kind().into(),
        key: write.key.clone(),
    }
}

fn claim_entry(write: &Write, time: Duration) -> Option<Entry> {
    let (what, message) = match (&write.before, &write.after) {
        (None, _) => (What::Created, "created"),
        (_, None) => (What::Deleted, "deleted"),
        _ => return None,
    };
    Some(Entry {
        time,
        what,
        workload: None,
        object: Some(written(write)),
        message: message.into(),
    })
}

fn revision_entry(write: &Write, time: Duration) -> Option<Entry> {
    let Transition::<Revision> { before, after } = Transition::of(write);
    let after = after?;
    if before.is_some_and(|before| before.revision == after.revision) {
        return None;
    }
    let message = format!("revision {} is {}", after.revision, write.key.name());
    Some(Entry {
        time,
        what: What::Revision,
        workload: after.metadata.owner(write),
        object: None,
        message,
    })
}

fn warning_entry(write: &Write, time: Duration) -> Option<Entry> {
    let Transition::<Event> {
        before: None,
        after: Some(event),
    } = Transition::of(write)
    else {
        return None;
    };
    if event.r#type != EventType::Warning || !NEWSWORTHY.contains(&event.reason.as_str()) {
        return None;
    }
    let workload = Named {
        kind: event.involved_object.kind,
        key: write.key.sibling(event.involved_object.name),
    };
    Some(Entry {
        time,
        what: What::Warning,
        workload: Some(workload),
        object: None,
        message: format!("warning: {}", event.message),
    })
}

fn pod_news(before: Option<&Pod>, after: Option<&Pod>) -> Option<(What, String)> {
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
    if before.status == after.status {
        return None;
    }
    status_news(before, after)
}

fn status_news(before: &Pod, after: &Pod) -> Option<(What, String)> {
    let container = after.status.container_statuses.first();
    let is_ready = container.is_some_and(|container| container.ready);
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
