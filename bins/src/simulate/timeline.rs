//! What happened, read off the fake server's writes.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};

use oarsman_backend_fake::Write;
use oarsman_core::{ObjectKey, ResourceType};
use serde_json::Value;

/// A longer timeline is folded more and more coarsely.
const MOST_LINES: usize = 150;
/// Up to this many pods that do the same at once are named.
const NAMED: usize = 3;

#[derive(Clone)]
pub struct Entry {
    pub time: Duration,
    /// Such as `job/pi`; empty for the application of a file.
    pub workload: String,
    pub action: String,
    /// The pod or claim concerned, by kind and name.
    pub subject: Option<(&'static str, String)>,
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
        let label = |kind: &str, name: &str| match write.key.namespace() {
            "default" => format!("{}/{name}", kind.to_lowercase()),
            namespace => format!("{}/{name} ({namespace})", kind.to_lowercase()),
        };
        let of = |reference: &Value| {
            reference["kind"].as_str().map_or("-".into(), |kind| label(kind, text(&reference["name"])))
        };
        let mut add = |workload: String, action: String, noun: Option<&'static str>| {
            self.entries.push(Entry {
                time,
                workload,
                action,
                subject: noun.map(|noun| (noun, write.key.name().to_owned())),
            });
        };
        match write.resource.kind() {
            "Pod" => {
                pod_action(before, after).into_iter().for_each(|action| add(of(owner), action, Some("pod")));
                self.job_retried |= owner["kind"] == "Job" && before["status"] != after["status"];
                self.pods_created += usize::from(before.is_null());
                self.pods_terminating =
                    self.pods_terminating + usize::from(is_deleted(after)) - usize::from(is_deleted(before));
            }
            "PersistentVolumeClaim" if before.is_null() || after.is_null() => {
                add("-".into(), if after.is_null() { "deleted" } else { "created" }.into(), Some("claim"));
            }
            "ControllerRevision" if !after.is_null() && before["revision"] != after["revision"] => {
                add(of(owner), format!("revision {} is {}", after["revision"], write.key.name()), None);
            }
            "Event" if before.is_null() && after["type"] == "Warning" && is_news(text(&after["reason"])) => {
                add(of(&after["involvedObject"]), format!("warning: {}", text(&after["message"])), None);
            }
            kind @ ("Job" | "StatefulSet" | "ReplicaSet") => {
                new_conditions(before, after).for_each(|action| add(label(kind, write.key.name()), action, None));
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
    true_conditions(after)
        .filter(is_new)
        .map(|condition| format!("{}: {}", text(&condition["type"]), text(&condition["message"])))
}

fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn pod_action(before: &Value, after: &Value) -> Option<String> {
    let restarts = |pod: &Value| pod["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or(0);
    let runs = |pod: &Value| pod["status"]["phase"] == "Running";
    let state = |pod: &Value| {
        let container = &pod["status"]["containerStatuses"][0];
        match (text(&pod["status"]["phase"]), &container["state"]["terminated"]["exitCode"]) {
            ("Succeeded", _) => Some("succeeded".into()),
            ("Failed", Value::Null) => Some("rejected by the kubelet".into()),
            ("Failed", code) => Some(format!("failed with exit code {code}")),
            ("Running", _) if restarts(pod) > restarts(before) => Some("restarted".into()),
            // A Job's pod is not there to be ready.
            ("Running", _) if container["ready"] == true => {
                Some(if pod["spec"]["restartPolicy"] == "Always" { "ready" } else { "started" }.into())
            }
            ("Pending", _) if !container.is_null() => Some("waiting for an image that cannot be pulled".into()),
            _ => None,
        }
    };
    let owners = |pod: &Value| pod["metadata"]["ownerReferences"].as_array().map_or(0, Vec::len);
    match () {
        () if before.is_null() => Some("created".into()),
        () if is_deleted(before) => (runs(before) && !runs(after)).then(|| "stopped".into()),
        () if after.is_null() || is_deleted(after) => Some("deleted".into()),
        () if owners(before) < owners(after) => Some("adopted".into()),
        () => state(after).filter(|_| before["status"] != after["status"]),
    }
}

/// Lines of time, workload and words, in which pods that did the same in the same period are one line.
pub fn fold(entries: &[Entry]) -> Vec<(Duration, String, String)> {
    let workloads: std::collections::HashSet<_> = entries.iter().map(|entry| &entry.workload).collect();
    let periods = [1, 10, 60, 600, 3600, 6 * 3600, u64::MAX];
    let mut attempts =
        periods.into_iter().map(|period| fold_by(entries, period, workloads.len() > MOST_LINES / 5)).peekable();
    std::iter::from_fn(|| attempts.next().map(|lines| (attempts.peek().is_none(), lines)))
        .find(|(last, lines)| *last || lines.len() <= MOST_LINES)
        .map(|(_, lines)| lines)
        .unwrap_or_default()
}

fn fold_by(entries: &[Entry], seconds: u64, by_kind: bool) -> Vec<(Duration, String, String)> {
    let (mut groups, mut positions, mut file) = (Vec::<(String, Vec<&Entry>)>::new(), HashMap::new(), 0);
    for entry in entries {
        file += usize::from(entry.workload.is_empty());
        let kind = entry.workload.split_once('/').filter(|_| by_kind).map(|(kind, _)| format!("{kind}s"));
        let workload = kind.unwrap_or_else(|| entry.workload.clone());
        let key = (
            file,
            entry.time.as_secs() / seconds,
            workload.clone(),
            &entry.action,
            entry.subject.as_ref().map(|subject| subject.0),
        );
        let position = *positions.entry(key).or_insert(groups.len());
        groups.extend((position == groups.len()).then(|| (workload, Vec::new())));
        groups[position].1.push(entry);
    }
    let line = |(workload, group): (String, Vec<&Entry>)| {
        let (first, span) = (group[0], group[group.len() - 1].time.as_secs() - group[0].time.as_secs());
        let names: Vec<_> = group.iter().filter_map(|entry| Some(entry.subject.as_ref()?.1.as_str())).collect();
        let words = match (&first.subject, group.len()) {
            (None, 1) => first.action.clone(),
            (None, count) => format!("{} ({count} times)", first.action),
            (Some((noun, name)), 1) => format!("{noun} {name} {}", first.action),
            (Some((noun, _)), ..=NAMED) => format!("{noun}s {} {}", names.join(", "), first.action),
            (Some((noun, _)), count) => format!("{count} {noun}s {}", first.action),
        };
        let over = format!(", over {}", oarsman_core::internal::format_duration(Duration::from_secs(span)));
        (first.time, workload, if span > 0 { words + &over } else { words })
    };
    groups.into_iter().map(line).collect()
}
