//! What happened, read off the fake server's writes.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use oarsman_backend_fake::Write;
use oarsman_core::{ObjectKey, ResourceType};
use serde::Serialize;
use serde_json::Value;

pub struct Entry {
    pub time: Duration,
    pub what: What,
    pub workload: Option<Named>,
    /// The pod or claim concerned.
    pub object: Option<Named>,
    pub message: String,
}

/// Scripts read these names.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum What {
    Applied,
    Created,
    Adopted,
    Pending,
    Rejected,
    Started,
    Ready,
    Restarted,
    Succeeded,
    Failed,
    Deleted,
    Stopped,
    Revision,
    Condition,
    Warning,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Named {
    pub kind: String,
    pub key: ObjectKey,
}

pub struct Timeline {
    pub start: SystemTime,
    pub entries: Vec<Entry>,
    pub pods_created: usize,
    pub pods_terminating: usize,
    /// Whether a Job's pod was created or restarted since this was last reset. That is progress that no counter shows.
    pub job_retried: bool,
    /// The latest state of each workload.
    pub workloads: BTreeMap<(ResourceType, ObjectKey), Value>,
    /// Workloads written since this was last emptied.
    pub changed: Vec<(ResourceType, ObjectKey)>,
}

impl Timeline {
    pub fn new(start: SystemTime) -> Self {
        Self {
            start,
            entries: Vec::new(),
            pods_created: 0,
            pods_terminating: 0,
            job_retried: false,
            workloads: BTreeMap::new(),
            changed: Vec::new(),
        }
    }

    pub fn observe(&mut self, write: &Write) {
        let (before, after) =
            (write.before.as_ref().unwrap_or(&Value::Null), write.after.as_ref().unwrap_or(&Value::Null));
        let (object, time) =
            (if after.is_null() { before } else { after }, write.time.duration_since(self.start).unwrap_or_default());
        let owner = &object["metadata"]["ownerReferences"][0];
        let itself = Named { kind: write.resource.kind().into(), key: write.key.clone() };
        let of = |reference: &Value| {
            let key = ObjectKey::new(write.key.namespace(), text(&reference["name"]));
            reference["kind"].as_str().map(|kind| Named { kind: kind.into(), key })
        };
        let mut add = |workload, object: Option<&Named>, (what, message)| {
            self.entries.push(Entry { time, what, workload, object: object.cloned(), message });
        };
        match write.resource.kind() {
            "Pod" => {
                pod_action(before, after).into_iter().for_each(|action| add(of(owner), Some(&itself), action));
                self.job_retried |= owner["kind"] == "Job" && before["status"] != after["status"];
                self.pods_created += usize::from(before.is_null());
                self.pods_terminating =
                    self.pods_terminating + usize::from(is_deleted(after)) - usize::from(is_deleted(before));
            }
            "PersistentVolumeClaim" if before.is_null() || after.is_null() => {
                let (what, message) =
                    if after.is_null() { (What::Deleted, "deleted") } else { (What::Created, "created") };
                add(None, Some(&itself), (what, message.into()));
            }
            "ControllerRevision" if !after.is_null() && before["revision"] != after["revision"] => {
                add(
                    of(owner),
                    None,
                    (What::Revision, format!("revision {} is {}", after["revision"], write.key.name())),
                );
            }
            "Event" if before.is_null() && after["type"] == "Warning" && is_news(text(&after["reason"])) => {
                add(
                    of(&after["involvedObject"]),
                    None,
                    (What::Warning, format!("warning: {}", text(&after["message"]))),
                );
            }
            "Job" | "StatefulSet" | "ReplicaSet" => {
                new_conditions(before, after)
                    .for_each(|message| add(Some(itself.clone()), None, (What::Condition, message)));
                let id = (write.resource.clone(), write.key.clone());
                self.workloads.insert(id.clone(), object.clone());
                self.changed.push(id);
            }
            _ => {}
        }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn true_conditions(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"]["conditions"].as_array().into_iter().flatten().filter(|condition| condition["status"] == "True")
}

/// Other warnings repeat what a condition says.
fn is_news(reason: &str) -> bool {
    ["InvalidAnnotation", "PendingTimeout", "ReplacedStuckPod", "ConflictingController", "GangSchedulingUnsupported"]
        .contains(&reason)
}

fn new_conditions<'a>(before: &'a Value, after: &'a Value) -> impl Iterator<Item = String> {
    let is_new = |new: &&Value| {
        !true_conditions(before).any(|old| (&old["type"], &old["reason"]) == (&new["type"], &new["reason"]))
    };
    // In a rollout, a set is available again for an instant after each pod.
    let rolling = after["status"]["currentRevision"] != after["status"]["updateRevision"];
    true_conditions(after)
        .filter(is_new)
        .filter(move |condition| !(rolling && condition["type"] == "Available"))
        .map(|condition| format!("{}: {}", text(&condition["type"]), text(&condition["message"])))
}

fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn pod_action(before: &Value, after: &Value) -> Option<(What, String)> {
    let say = |what, message: &str| Some((what, message.to_owned()));
    let restarts = |pod: &Value| pod["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or(0);
    let owners = |pod: &Value| pod["metadata"]["ownerReferences"].as_array().map_or(0, Vec::len);
    let (phase, container) = (text(&after["status"]["phase"]), &after["status"]["containerStatuses"][0]);
    let (code, ready) = (&container["state"]["terminated"]["exitCode"], container["ready"] == true);
    match phase {
        _ if before.is_null() => say(What::Created, "created"),
        _ if is_deleted(before) => {
            say(What::Stopped, "stopped").filter(|_| before["status"]["phase"] == "Running" && phase != "Running")
        }
        _ if after.is_null() || is_deleted(after) => say(What::Deleted, "deleted"),
        _ if owners(before) < owners(after) => say(What::Adopted, "adopted"),
        _ if before["status"] == after["status"] => None,
        "Succeeded" => say(What::Succeeded, "succeeded"),
        "Failed" if code.is_null() => say(What::Rejected, "rejected by the kubelet"),
        "Failed" => say(What::Failed, &format!("failed with exit code {code}")),
        "Running" if restarts(after) > restarts(before) => say(What::Restarted, "restarted"),
        "Running" if ready && after["spec"]["restartPolicy"] == "Always" => say(What::Ready, "ready"),
        // A Job's pod is not there to be ready.
        "Running" if ready => say(What::Started, "started"),
        "Pending" if !container.is_null() => say(What::Pending, "waiting for an image that cannot be pulled"),
        _ => None,
    }
}
