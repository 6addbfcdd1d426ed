//! A desired child as it is sent: placed, labelled and marked.

use base64::prelude::{BASE64_STANDARD, Engine};
use oarsman_core::object::{drop_nulls, fnv1};
use oarsman_core::{ObjectKey, ResourceType};
use serde_json::{Value, json};

use super::{Members, ROLE_LABEL, Updates};
use crate::drift::{self, FIELDS_ANNOTATION};
use crate::{Context, Error, Object, PARENT_UID_LABEL};

/// The annotation with the namespace and name that a child was given, or its `generateName` and a `*`. A copy has it too.
pub(super) const MADE_AS: &str = "oarsman/made-as";
/// The annotation with a hash of the desired child, or only of which fields it has.
pub(super) const INPUT: &str = "oarsman/input";

pub(super) struct Desired {
    /// The name is empty if the child has only a `generateName`.
    pub key: ObjectKey,
    /// What tells it from the step's other children.
    pub id: String,
    pub json: Value,
    pub input: String,
}

impl<C: Object> Members<C> {
    /// Gives `child` its namespace, which its id may include.
    pub(super) fn place(&self, cx: &Context, child: &mut C) -> Result<ObjectKey, Error> {
        let parents = cx.pass.key.namespace();
        let mut namespace = "";
        if ResourceType::of::<C>().is_namespaced() {
            let asked = child.meta().namespace.as_deref();
            namespace = asked.or(self.namespace.as_deref()).unwrap_or(parents);
        }
        let searched = self.watch(cx.source.clone()).namespace.unwrap_or(parents.into());
        let is_ownable = self.finalizer.is_some() || ["", namespace].contains(&parents);
        if !is_ownable || !["", namespace].contains(&searched.as_str()) {
            return Err(Error::failed(format!(
                "a child in namespace {namespace:?} could not be found or cleaned up; it needs a finalizer, and that namespace"
            )));
        }
        let key = ObjectKey::new(namespace, child.meta().name.as_deref().unwrap_or_default());
        child.meta_mut().namespace = Some(key.namespace().to_owned()).filter(|name| !name.is_empty());
        Ok(key)
    }

    /// It is owned, unless a finalizer does that job.
    pub(super) fn label_and_own(&self, cx: &Context, child: &C, key: ObjectKey) -> Result<Desired, Error> {
        let mut json = serde_json::to_value(child)?;
        let unset = json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "generation": null, "managedFields": null});
        json_patch::merge(&mut json, &json!({"metadata": unset, "status": null}));
        drop_nulls(&mut json);
        fold_string_data(&mut json);
        json.sort_all_objects();
        let input = hash(&json);

        let uid = cx.pass.meta.lock().uid.clone();
        let mut metadata = json!({"labels": {PARENT_UID_LABEL: uid, ROLE_LABEL: self.role}});
        if self.finalizer.is_none() {
            let parent = &cx.pass.resource;
            metadata["ownerReferences"] = json!([{
                "apiVersion": parent.api_version(), "kind": parent.kind(), "name": cx.pass.key.name(), "uid": uid,
                "controller": true, "blockOwnerDeletion": true,
            }]);
        }
        json_patch::merge(&mut json, &json!({"metadata": metadata}));
        let marks = match self.updates {
            Updates::Patch | Updates::PatchOrReplace => json!({FIELDS_ANNOTATION: drift::shape(&json).to_string()}),
            // A field that is no longer desired shows only in this. The values are left out, since they may be secret.
            Updates::Apply(_) => json!({INPUT: hash(&drift::shape(&json))}),
            Updates::OncePerInput => json!({INPUT: input}),
            Updates::Never => json!({}),
        };
        json_patch::merge(&mut json, &json!({"metadata": {"annotations": marks}}));
        Ok(Desired {
            key,
            id: String::new(),
            json,
            input,
        })
    }
}

impl Desired {
    /// `body` with the mark that tells a child of this name from its copies. The mark goes only with writes that are made
    /// anyway, so a child from before there was one causes none.
    pub fn marked(&self, mut body: Value, key: &ObjectKey) -> Value {
        let prefix = self.json["metadata"]["generateName"].as_str().unwrap_or_default();
        let made_as = match key.name() {
            "" => format!("{}/{prefix}*", key.namespace()),
            name => format!("{}/{name}", key.namespace()),
        };
        json_patch::merge(&mut body, &json!({"metadata": {"annotations": {MADE_AS: made_as}}}));
        body
    }
}

fn hash(json: &Value) -> String {
    format!("{:08x}", fnv1(json.to_string().into_bytes()))
}

/// The server would do this and forget `stringData`, so that a key no longer desired would stay.
fn fold_string_data(child: &mut Value) {
    let is_secret = child["apiVersion"] == "v1" && child["kind"] == "Secret";
    let strings = if is_secret {
        child.as_object_mut().and_then(|fields| fields.remove("stringData"))
    } else {
        None
    };
    for (key, text) in strings.iter().filter_map(Value::as_object).flatten() {
        json_patch::merge(
            child,
            &json!({"data": {key: text.as_str().map(|text| BASE64_STANDARD.encode(text))}}),
        );
    }
}
