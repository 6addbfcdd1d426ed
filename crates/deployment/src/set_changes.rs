//! What a sync changes in sets, and the JSON for that.

use std::sync::Arc;

use oarsman_core::object::merge_diff;
use oarsman_core::{Request, ResourceType};
use serde_json::{Map, Value, json};

use crate::annotations::{
    self, ALTERED, Annotations, DESIRED_REPLICAS, MAX_REPLICAS, REVISION, REVISION_HISTORY, ROLLBACK_TO, history_with,
};
use crate::conditions::Progress;
use crate::deployment::Deployment;
use crate::set::{ReplicaSet, revision};
use crate::sets::{Sets, SizedSet};
use crate::template::{HASH_LABEL, Identity, without_hash};
use crate::{history, labels};

pub struct NewSet {
    pub name: String,
    pub hash: String,
    pub template: Identity,
    pub size: i64,
    pub revision: i64,
}

/// All that one sync changes in one set.
pub struct SetUpdate {
    pub set: Arc<ReplicaSet>,
    pub size: Option<i64>,
    pub min_ready_seconds: Option<i32>,
    /// Those that are new or differ. None is ever removed.
    pub annotations: Annotations,
    /// They go along with any other change.
    pub labels: Vec<(&'static str, String)>,
    /// A pause overwrites the condition that says that the set has worked, so then they are a write of their own.
    is_due_for_labels: bool,
}

/// The updates that give the sets their planned sizes, and keep the new one in step with the Deployment.
pub fn updates(deployment: &Deployment, sets: &Sets) -> Vec<SetUpdate> {
    let mut updates = Vec::new();
    if let Some(new) = &sets.new {
        let mut update = SetUpdate::for_size(deployment, new);
        update.follow(deployment, sets, new);
        updates.push(update);
    }
    updates.extend(sets.old.iter().map(|old| SetUpdate::for_size(deployment, old)));
    updates.retain_mut(|update| {
        let stored = &update.set.annotations;
        update.annotations.retain(|name, value| stored.get(name) != Some(value));
        let changes_spec = update.size.is_some() || update.min_ready_seconds.is_some();
        changes_spec || !update.annotations.is_empty() || update.is_due_for_labels
    });
    updates
}

/// A pause starts no rollout, so the highest revision stays with the set that ran last.
pub fn is_rolled_to(deployment: &Deployment, new: &SizedSet) -> bool {
    !deployment.spec.paused || new.is_active()
}

/// From these a later sync can tell that the Deployment has been scaled, and what share the set had.
fn bounds_as_annotations(deployment: &Deployment) -> Annotations {
    let bounds = deployment.spec.bounds();
    Annotations::from([
        (DESIRED_REPLICAS.into(), bounds.wanted.to_string()),
        (MAX_REPLICAS.into(), bounds.most.to_string()),
    ])
}

impl NewSet {
    /// All but its owner reference.
    pub fn body(&self, deployment: &Deployment) -> Result<Value, serde_json::Error> {
        let spec = &deployment.spec;
        let mut labels = spec.template.labels();
        labels.insert(HASH_LABEL.into(), self.hash.clone());
        let mut selector = spec.selector.clone();
        selector.match_labels.insert(HASH_LABEL.into(), self.hash.clone());
        let mut template: Map<String, Value> = serde_json::from_str(spec.template.json())?;
        let mut metadata: Map<String, Value> =
            serde_json::from_value(template.remove("metadata").unwrap_or_else(|| json!({})))?;
        metadata.insert("labels".into(), json!(labels));
        template.insert("metadata".into(), metadata.into());

        labels.insert(labels::TEMPLATE.into(), labels::template_label(self.template, 0));
        let mut annotations = annotations::copied(&deployment.annotations);
        annotations.extend(bounds_as_annotations(deployment));
        annotations.insert(REVISION.into(), self.revision.to_string());
        let set = json!({
            "apiVersion": "apps/v1", "kind": "ReplicaSet",
            "metadata": {"name": self.name, "labels": labels, "annotations": annotations},
            "spec": {
                "replicas": self.size, "minReadySeconds": spec.min_ready_seconds,
                "selector": selector, "template": template,
            },
        });
        Ok(set)
    }
}

impl SetUpdate {
    fn for_size(deployment: &Deployment, one: &SizedSet) -> Self {
        let mut annotations = Annotations::new();
        if one.records_bounds {
            annotations = bounds_as_annotations(deployment);
        }
        let template = labels::template_label(one.template, one.set.meta.generation);
        let mut labels = vec![(labels::TEMPLATE, template)];
        let has_completed = Progress::about(&deployment.status.conditions, one.name()) == Some(Progress::Complete);
        let worked = history::worked_as(deployment, one);
        labels.extend(worked.map(|revision| (labels::WORKED, revision.to_string())));
        Self {
            set: one.set.clone(),
            size: (one.size() != i64::from(one.set.spec.replicas)).then_some(one.size()),
            min_ready_seconds: None,
            annotations,
            labels,
            is_due_for_labels: deployment.spec.paused && has_completed && worked != labels::worked_as(&one.set),
        }
    }

    /// What only the new set gets.
    fn follow(&mut self, deployment: &Deployment, sets: &Sets, new: &SizedSet) {
        let stored = &self.set.annotations;
        self.annotations.extend(annotations::copied(&deployment.annotations));
        if is_rolled_to(deployment, new) && sets.new_revision() != revision(&self.set) {
            self.annotations
                .insert(REVISION.into(), sets.new_revision().to_string());
            if let Some(former) = stored.get(REVISION) {
                let history = history_with(stored.get(REVISION_HISTORY), former);
                self.annotations.insert(REVISION_HISTORY.into(), history);
            }
        }
        if sets.alteration.is_some() {
            self.annotations.insert(ALTERED.into(), "true".into());
        }
        if self.set.spec.min_ready_seconds != deployment.spec.min_ready_seconds {
            self.min_ready_seconds = Some(deployment.spec.min_ready_seconds);
        }
    }

    /// A set may give up pods because its status says that they are down.
    fn rests_on_status(&self) -> bool {
        let stored = self.set.spec.replicas;
        self.size.is_some_and(|size| size < stored.into()) && self.set.status.available_replicas < stored
    }

    /// It is locked by what it rests on. A lock by version clashes with every write of the set's status.
    pub fn request(&self) -> Request {
        let meta = &self.set.meta;
        let mut operations = vec![
            json!({"op": "test", "path": "/metadata/uid", "value": meta.uid}),
            json!({"op": "test", "path": "/metadata/generation", "value": meta.generation}),
        ];
        if self.rests_on_status() {
            operations
                .push(json!({"op": "test", "path": "/metadata/resourceVersion", "value": meta.version.to_string()}));
        }
        let stored = self.set.annotations.iter();
        let mut annotations: Annotations = stored.map(|(name, value)| (name.into(), value.into())).collect();
        if !annotations.is_empty() {
            operations.push(json!({"op": "test", "path": "/metadata/annotations", "value": annotations}));
        }
        let mut add = |path: &str, value: Value| operations.push(json!({"op": "add", "path": path, "value": value}));
        if let Some(size) = self.size {
            add("/spec/replicas", size.into());
        }
        if let Some(seconds) = self.min_ready_seconds {
            add("/spec/minReadySeconds", seconds.into());
        }
        // As a whole, since the server limits the number of operations.
        annotations.extend(self.annotations.clone());
        add("/metadata/annotations", json!(annotations));
        if meta.labels.iter().next().is_none() {
            add("/metadata/labels", json!({}));
        }
        for (name, value) in &self.labels {
            add(&format!("/metadata/labels/{}", name.replace('/', "~1")), json!(value));
        }
        Request::json_patch(&ResourceType::REPLICA_SET, &meta.key, &operations.into())
    }
}

/// The merge patch of a Deployment that ends a rollback, and gives it the template and annotations of `target`.
pub fn rollback_patch(
    deployment: &Deployment,
    target: Option<&ReplicaSet>,
) -> Result<Map<String, Value>, serde_json::Error> {
    let mut patch = json!({"metadata": {"annotations": {}}});
    if let Some(set) = target {
        let state =
            |annotations, template| json!({"metadata": {"annotations": annotations}, "spec": {"template": template}});
        let present: Value = serde_json::from_str(deployment.spec.template.json())?;
        patch = merge_diff(
            &state(annotations::copied(&deployment.annotations), present),
            &state(annotations::copied(&set.annotations), without_hash(&set.spec.template)),
        );
    }
    patch["metadata"]["annotations"][ROLLBACK_TO] = Value::Null;
    serde_json::from_value(patch)
}
