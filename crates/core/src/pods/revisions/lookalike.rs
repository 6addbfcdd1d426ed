//! Whether a revision holds its owner's template, although their bytes differ.
//!
//! An upgraded API server fills new defaults into an owner's template, but not into the revisions stored earlier. Taking
//! that for an edit would restart every pod. No list of defaults is ever complete, so the server is asked by dry runs.

use serde_json::{Value, json};

use crate::api::Request;
use crate::controller::{Sent, Write};
use crate::object::{Meta, ResourceType, drop_nulls};

/// The name in dry runs. Nothing of this name is stored.
const DRY_RUN_NAME: &str = "oarsman-dry-run";

/// The pod specs of two templates that differ only in which fields they have.
pub struct Lookalike {
    stored: Value,
    wanted: Value,
}

impl Lookalike {
    /// Compares the `data` of two revisions. `None` if they differ in more than defaults can explain.
    pub fn of(stored: &str, wanted: &str) -> Option<Self> {
        let mut stored = template_of(stored)?;
        let mut wanted = template_of(wanted)?;
        if stored.get("metadata") != wanted.get("metadata") {
            return None;
        }
        let stored = stored.get_mut("spec")?.take();
        let wanted = wanted.get_mut("spec")?.take();
        agree_where_both_are_set(&stored, &wanted).then_some(Self { stored, wanted })
    }

    /// The dry runs of the stored template and of the wanted one. They are the same if their [`defaulted_spec`]s are.
    /// `claims` are the volumes that the controller adds to each pod.
    pub fn dry_runs(&self, owner: &Meta, claims: &[&str]) -> [Write; 2] {
        [&self.stored, &self.wanted].map(|spec| dry_run(owner, with_volumes(spec.clone(), claims)))
    }
}

/// What the server has made of one of [`Lookalike::dry_runs`], unless it has refused.
pub fn defaulted_spec(dry_run: &Sent) -> Option<Value> {
    let mut answer: Value = serde_json::from_slice(&dry_run.answer).ok()?;
    answer.pointer_mut("/template/spec").map(Value::take)
}

fn template_of(data: &str) -> Option<Value> {
    let mut data: Value = serde_json::from_str(data).ok()?;
    drop_nulls(&mut data);
    data.pointer_mut("/spec/template").map(Value::take)
}

fn agree_where_both_are_set(stored: &Value, wanted: &Value) -> bool {
    match (stored, wanted) {
        (Value::Object(stored), Value::Object(wanted)) => stored.iter().all(|(field, value)| {
            wanted
                .get(field)
                .is_none_or(|other| agree_where_both_are_set(value, other))
        }),
        (Value::Array(stored), Value::Array(wanted)) => {
            stored.len() == wanted.len() && stored.iter().zip(wanted).all(|(a, b)| agree_where_both_are_set(a, b))
        }
        _ => stored == wanted,
    }
}

/// A PodTemplate gets the defaults that an owner's template does, and unlike a pod it meets no sidecar injector.
fn dry_run(owner: &Meta, spec: Value) -> Write {
    let key = owner.key.sibling(DRY_RUN_NAME);
    let mut object = json!({
        "apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": key.name(), "namespace": key.namespace()},
    });
    object["template"]["spec"] = spec;
    Write::dry_run(Request::create(&ResourceType::POD_TEMPLATE, &key, object.to_string()))
}

/// The server refuses a mount without its volume.
fn with_volumes(mut spec: Value, claims: &[&str]) -> Value {
    let mut volumes = spec["volumes"].as_array().cloned().unwrap_or_default();
    for name in claims {
        if volumes.iter().all(|volume| volume["name"] != *name) {
            volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        }
    }
    if let Some(fields) = spec.as_object_mut() {
        fields.insert("volumes".into(), volumes.into());
    }
    spec
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data(spec: &Value) -> String {
        json!({"spec": {"template": {"spec": spec}}}).to_string()
    }

    #[test]
    fn only_added_and_dropped_fields_can_be_defaults() {
        let stored = data(&json!({"containers": [{"image": "v1"}], "old": 1}));
        for (wanted, may_be_same) in [
            (json!({"containers": [{"image": "v1", "new": 1}]}), true),
            (json!({"containers": [{"image": "v2"}], "old": 1}), false),
            (
                json!({"containers": [{"image": "v1"}, {"image": "v1"}], "old": 1}),
                false,
            ),
        ] {
            assert_eq!(
                Lookalike::of(&stored, &data(&wanted)).is_some(),
                may_be_same,
                "{wanted}"
            );
        }
    }
}
