//! The objects of a scenario's namespace, as watches have shown them.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use crate::objects::INDEX;

#[derive(Default)]
pub struct View {
    /// By kind and name.
    pub(crate) objects: BTreeMap<(String, String), Value>,
    /// Every state that a pod has been seen in, in order.
    pub pod_history: Vec<Value>,
    /// Likewise for the workload `w`.
    pub history: Vec<Value>,
    /// Likewise for the ReplicaSets of other names.
    pub set_history: Vec<Value>,
}

/// Questions about an object in JSON.
pub trait Object {
    fn text(&self, pointer: &str) -> &str;
    fn items(&self, pointer: &str) -> &[Value];
    /// A counter of the status; 0 if omitted.
    fn count(&self, field: &str) -> i64;
    /// Without those that oarsman's controllers keep on it.
    fn own_labels(&self) -> Value;

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    fn image(&self) -> &str {
        self.text("/spec/containers/0/image")
    }

    fn index(&self) -> Option<u32> {
        self.text(&format!("/metadata/annotations/{}", INDEX.replace('/', "~1")))
            .parse()
            .ok()
    }

    /// The condition of this type, if it is true.
    fn condition(&self, kind: &str) -> Option<&Value> {
        self.items("/status/conditions")
            .iter()
            .find(|condition| condition["type"] == kind && condition["status"] == "True")
    }

    fn has(&self, kind: &str) -> bool {
        self.condition(kind).is_some()
    }

    fn controller(&self) -> Option<&Value> {
        self.items("/metadata/ownerReferences")
            .iter()
            .find(|owner| owner["controller"] == true)
    }

    fn is_tracked(&self) -> bool {
        self.items("/metadata/finalizers")
            .iter()
            .any(|finalizer| finalizer == "batch.kubernetes.io/job-tracking")
    }

    fn is_deleted(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn has_ended(&self) -> bool {
        ["Succeeded", "Failed"].contains(&self.text("/status/phase"))
    }

    fn is_active(&self) -> bool {
        !self.is_deleted() && !self.has_ended()
    }
}

impl Object for Value {
    fn own_labels(&self) -> Value {
        let mut labels = self["metadata"]["labels"].clone();
        if let Some(labels) = labels.as_object_mut() {
            labels.retain(|name, _| !name.starts_with("oarsman/"));
        }
        labels
    }

    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }

    fn count(&self, field: &str) -> i64 {
        self["status"][field].as_i64().unwrap_or(0)
    }
}

impl View {
    /// In the order of their names.
    pub fn all(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.objects
            .iter()
            .filter(move |(id, _)| id.0 == kind)
            .map(|(_, object)| object)
    }

    /// `null` if there is none.
    pub fn get(&self, kind: &str, name: &str) -> &Value {
        self.objects
            .get(&(kind.to_owned(), name.to_owned()))
            .unwrap_or(&Value::Null)
    }

    /// The workload under test.
    pub fn w(&self) -> &Value {
        let mut found = ["Job", "StatefulSet", "ReplicaSet", "Deployment", "CronJob", "DaemonSet"]
            .into_iter()
            .map(|kind| self.get(kind, "w"));
        found.find(|object| !object.is_null()).unwrap_or(&Value::Null)
    }

    pub fn pod(&self, name: &str) -> &Value {
        self.get("Pod", name)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Value> {
        self.all("Pod")
    }

    pub fn active(&self) -> impl Iterator<Item = &Value> {
        self.pods().filter(|pod| pod.is_active())
    }

    pub fn names(&self, kind: &'static str) -> Vec<&str> {
        self.all(kind).map(Object::name).collect()
    }

    /// Every pod there has been, as first seen.
    pub fn created(&self) -> Vec<&Value> {
        let mut seen = std::collections::HashSet::new();
        self.pod_history.iter().filter(|pod| seen.insert(pod.uid())).collect()
    }

    /// The names of the pods that were deleted, in order.
    pub fn deleted(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        self.pod_history
            .iter()
            .filter(|pod| pod.is_deleted() && seen.insert(pod.uid()))
            .map(Object::name)
            .collect()
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  status: {}", self.w()["status"])?;
        for pod in self.pods().take(12) {
            let marks = [
                (pod.has("Ready"), " ready"),
                (pod.is_deleted(), " deleted"),
                (pod.is_tracked(), " tracked"),
            ];
            let marks: String = marks.iter().filter(|mark| mark.0).map(|mark| mark.1).collect();
            writeln!(
                f,
                "  pod {} {} {}{marks}",
                pod.name(),
                pod.image(),
                pod.text("/status/phase")
            )?;
        }
        write!(
            f,
            "  created {}, claims {:?}, revisions {:?}",
            self.created().len(),
            self.names("PersistentVolumeClaim"),
            self.names("ControllerRevision")
        )
    }
}
