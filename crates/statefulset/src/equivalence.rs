//! Whether a revision holds the set's template, although their bytes differ.
//!
//! An upgraded API server fills new defaults into a set's template, but not into the revisions stored earlier. Taking
//! that for an edit would restart every pod. No list of defaults is ever complete, so the server is asked: by dry runs
//! or, without the permission for those, by reading a pod of the revision, into which it fills the same defaults.

use oarsman_core::object::drop_nulls;
use oarsman_core::pods::Pod;
use oarsman_core::{ApiError, Client, Request, ResourceType};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::set::StatefulSet;

/// The name in dry runs. Nothing of this name is stored.
const DRY_RUN_NAME: &str = "oarsman-dry-run";

/// These can be set on one pod and not on the next, so what one pod has says nothing about the rest.
const PER_POD_FIELDS: [&str; 7] = [
    "nodeName",
    "hostname",
    "resources",
    "activeDeadlineSeconds",
    "nodeSelector",
    "affinity",
    "tolerations",
];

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

    /// Whether the server makes the same of both. `pod` was made from the stored one.
    pub async fn is_same(&self, client: &Client, set: &StatefulSet, pod: &Pod) -> Result<bool, ApiError> {
        let dry_runs =
            async { Ok(defaulted(client, set, &self.stored).await? == defaulted(client, set, &self.wanted).await?) };
        match dry_runs.await {
            // No answer is no reason to restart anything.
            Err(error @ ApiError::Throttled(_)) => Err(error),
            Err(error) if error.is_outage() => Err(error),
            Err(_) => self.is_same_in(client, pod).await,
            same => same,
        }
    }

    /// Whether `pod` already has all that the wanted template adds, as it would have a default.
    async fn is_same_in(&self, client: &Client, pod: &Pod) -> Result<bool, ApiError> {
        #[derive(Deserialize)]
        struct Live {
            spec: Value,
        }

        let live: Live = client.call(Request::get(&ResourceType::POD, &pod.meta.key)).await?;
        Ok(differs_only_by_defaults(&self.stored, &self.wanted, &live.spec))
    }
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

/// Whether `wanted` only adds to `stored` what could be a default, and `live` has each addition too.
fn differs_only_by_defaults(stored: &Value, wanted: &Value, live: &Value) -> bool {
    if stored == wanted {
        return true;
    }
    match (stored, wanted) {
        (Value::Object(old), Value::Object(new)) => old.keys().chain(new.keys()).all(|field| {
            stored[field] == wanted[field]
                || !PER_POD_FIELDS.contains(&field.as_str())
                    && differs_only_by_defaults(&stored[field], &wanted[field], &live[field])
        }),
        (Value::Array(old), Value::Array(new)) => old.iter().zip(new).enumerate().all(|(position, (old, new))| {
            // Claims and admission add items to a pod's lists.
            let namesake = live
                .as_array()
                .into_iter()
                .flatten()
                .find(|item| item["name"] == new["name"]);
            let counterpart = if new["name"].is_string() {
                namesake
            } else {
                live.get(position)
            };
            differs_only_by_defaults(old, new, counterpart.unwrap_or(&Value::Null))
        }),
        (Value::Null, Value::Array(_)) => false,
        (Value::Null, _) => live == wanted,
        _ => false,
    }
}

/// What the server makes of a pod spec. A PodTemplate gets the defaults that a set's template does, and unlike a pod
/// it meets no quota and no sidecar injector.
async fn defaulted(client: &Client, set: &StatefulSet, spec: &Value) -> Result<Value, ApiError> {
    let key = set.meta.key.sibling(DRY_RUN_NAME);
    let object = json!({
        "apiVersion": "v1", "kind": "PodTemplate",
        "metadata": {"name": key.name(), "namespace": key.namespace()},
        "template": {"spec": with_claim_volumes(set, spec.clone())},
    });
    let request = Request::create(&ResourceType::POD_TEMPLATE, &key, object.to_string()).as_dry_run();
    let mut reply: Value = client.call(request).await?;
    let spec = reply.pointer_mut("/template/spec").map(Value::take);
    spec.ok_or_else(|| ApiError::Undecodable("the dry run's reply has no template".into()))
}

/// The server refuses a mount without its volume.
fn with_claim_volumes(set: &StatefulSet, mut spec: Value) -> Value {
    let mut volumes = spec["volumes"].as_array().cloned().unwrap_or_default();
    for template in &set.spec.volume_claim_templates {
        let name = template.volume();
        if volumes.iter().all(|volume| volume["name"] != name) {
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

    #[test]
    fn a_pod_shows_a_default_but_not_an_edit() {
        let stored = json!({"volumes": [{"name": "a", "iscsi": {}}]});
        let wanted = json!({"volumes": [{"name": "a", "iscsi": {"interface": "default"}}]});
        for (live, same) in [
            (
                json!({"volumes": [{"name": "claim"}, {"name": "a", "iscsi": {"interface": "default"}}]}),
                true,
            ),
            (
                json!({"volumes": [{"name": "a", "iscsi": {"interface": "other"}}]}),
                false,
            ),
        ] {
            assert_eq!(differs_only_by_defaults(&stored, &wanted, &live), same, "{live}");
        }
    }

    #[test]
    fn one_pod_cannot_vouch_for_a_dropped_field_or_for_one_of_its_own() {
        let nothing = json!({});
        assert!(!differs_only_by_defaults(
            &json!({"schedulingGates": [{"name": "a"}]}),
            &nothing,
            &nothing
        ));
        for own in [json!({"nodeName": "a"}), json!({"resources": {"limits": {"cpu": "1"}}})] {
            assert!(!differs_only_by_defaults(&nothing, &own, &own), "{own}");
        }
    }
}
