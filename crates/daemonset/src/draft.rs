//! From the set's template to the pod of one node.

use oarsman_core::pods::PodDraft;
use serde_json::{Map, Value, json};

use crate::set::{DaemonSet, GENERATION_LABEL, HASH_LABEL};
use crate::target::Target;

/// What the pods of all nodes have in common.
pub fn common(set: &DaemonSet, target: &Target) -> PodDraft {
    let template = &set.spec.template;
    let mut draft = PodDraft::new(&template.raw, &set.meta);
    draft.labels.insert(HASH_LABEL.into(), target.hash.clone());
    if let Some(generation) = &target.generation {
        draft.labels.insert(GENERATION_LABEL.into(), generation.clone());
    }
    let own = draft.spec.get("tolerations").and_then(Value::as_array);
    let mut tolerations = own.cloned().unwrap_or_default();
    for (key, effect) in template.placement.added_tolerations() {
        let added = json!({"key": key, "operator": "Exists", "effect": effect});
        // One of the template's own loses its `tolerationSeconds`.
        let is_same = |own: &&mut Value| {
            ["key", "operator", "value", "effect"]
                .iter()
                .all(|field| own[field] == added[field])
        };
        match tolerations.iter_mut().find(is_same) {
            Some(own) => *own = added,
            None => tolerations.push(added),
        }
    }
    draft.spec.insert("tolerations".into(), tolerations.into());
    draft
}

/// Makes the scheduler bind the pod to this node. That replaces the template's required node affinity.
pub fn pin(draft: &mut PodDraft, node: &str) {
    let mut affinity = take_object(&mut draft.spec, "affinity");
    let mut node_affinity = take_object(&mut affinity, "nodeAffinity");
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    node_affinity.insert(
        "requiredDuringSchedulingIgnoredDuringExecution".into(),
        json!({"nodeSelectorTerms": [term]}),
    );
    affinity.insert("nodeAffinity".into(), node_affinity.into());
    draft.spec.insert("affinity".into(), affinity.into());
}

fn take_object(parent: &mut Map<String, Value>, field: &str) -> Map<String, Value> {
    match parent.remove(field) {
        Some(Value::Object(fields)) => fields,
        _ => Map::new(),
    }
}
