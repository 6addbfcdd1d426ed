//! What each verb does to the store.

use std::sync::Arc;

use bytes::Bytes;
use oarsman_core::object::drop_nulls;
use oarsman_core::object::seconds;
use oarsman_core::{ApiError, ObjectKey, PatchKind, Propagation, Request, ResourceType, Subresource, Verb};
use serde::Deserialize;
use serde_json::{Value, json};

use super::collector::{FOREGROUND, ORPHAN};
use super::definitions::establish;
use super::field_owners;
use super::store::Id;
use super::{SERVER_SET, State, Write, unsupported_patch};
use crate::json::{items, number, set, strategic_merge, text};
use crate::rules;

impl State {
    pub(super) fn handle(&mut self, user: &Arc<str>, request: &Request) -> Result<Bytes, ApiError> {
        let id = (request.resource.clone(), request.key.clone());
        match (&request.verb, request.subresource) {
            (Verb::List(options), _) => return self.store.list(&id.0, id.1.namespace(), options),
            (Verb::Create, None) => return self.create(user, request),
            (_, Some(Subresource::Status)) if rules::is_custom(&id.0) && !self.has_status(&id.0) => {
                return Err(failure(404, "NotFound", &id, "not found"));
            }
            (Verb::Patch(PatchKind::Apply | PatchKind::ForcedApply), _) if request.field_manager.is_none() => {
                return Err(failure(
                    422,
                    "Invalid",
                    &id,
                    "cannot be applied without a field manager",
                ));
            }
            (Verb::Patch(PatchKind::Apply | PatchKind::ForcedApply), None) if self.store.get(&id).is_none() => {
                return self.create(user, request);
            }
            _ => {}
        }
        let stored = self
            .store
            .get(&id)
            .ok_or_else(|| failure(404, "NotFound", &id, "not found"))?;
        if request.verb == Verb::Get && request.subresource != Some(Subresource::Scale) {
            return Ok(stored.json.clone());
        }
        let old = stored.value();
        let before = match request.subresource {
            Some(Subresource::Scale) => scale_of(&old),
            _ => old.clone(),
        };
        let mut new = match request.verb {
            Verb::Get => return Ok(before.to_string().into()),
            Verb::Delete => return self.delete(user, request, old),
            Verb::Patch(PatchKind::Apply | PatchKind::ForcedApply) => {
                field_owners::apply(request, &before, &self.applied_part(request)?)?
            }
            Verb::Patch(kind) => patched(before, kind, request)?,
            _ => body(request)?,
        };
        check_preconditions(&id, &old, &new["metadata"], &request.verb)?;
        match request.subresource {
            Some(Subresource::Scale) => new = with(&old, &["spec", "replicas"], json!(number(&new, "/spec/replicas"))),
            Some(Subresource::Binding) if !text(&old, "/spec/nodeName").is_empty() => {
                return Err(failure(409, "Conflict", &id, "is already assigned to a node"));
            }
            Some(Subresource::Binding) => new = with(&old, &["spec", "nodeName"], new["target"]["name"].clone()),
            Some(Subresource::Resize) => new = rules::resized(&old, &new),
            Some(_) => {
                let annotations = new["metadata"]["annotations"].clone();
                let labels = new["metadata"]["labels"].clone();
                new = with(&old, &["status"], new["status"].take());
                if !rules::is_custom(&id.0) {
                    set(&mut new, &["metadata", "annotations"], annotations);
                }
                if [ResourceType::JOB, ResourceType::REPLICA_SET, ResourceType::DAEMON_SET].contains(&id.0) {
                    set(&mut new, &["metadata", "labels"], labels);
                }
            }
            None if self.has_status(&id.0) => set(&mut new, &["status"], old["status"].clone()),
            None => {}
        }
        self.update(user, request, old, new)
    }

    fn create(&mut self, user: &Arc<str>, request: &Request) -> Result<Bytes, ApiError> {
        let resource = &request.resource;
        let mut object = body(request)?;
        let name = match (text(&object, "/metadata/name"), text(&object, "/metadata/generateName")) {
            ("", prefix) if !prefix.is_empty() => self.random.name(prefix),
            (name, _) => name.to_owned(),
        };
        let id = (resource.clone(), ObjectKey::new(request.key.namespace(), name));
        if resource.is_namespaced() == id.1.namespace().is_empty() {
            return Err(ApiError::new(
                400,
                "BadRequest",
                "the namespace does not fit the resource's scope",
            ));
        }
        for field in &SERVER_SET {
            set(&mut object, &["metadata", field], Value::Null);
        }
        set(&mut object, &["metadata", "uid"], self.random.uuid().into());
        set(&mut object, &["metadata", "creationTimestamp"], json!(self.clock.now()));
        let has_status = self.has_status(resource);
        if has_status || rules::is_custom(resource) {
            set(&mut object, &["metadata", "generation"], 1.into());
        }
        if has_status {
            set(&mut object, &["status"], Value::Null);
        }
        establish(resource, &mut object);
        identify(&mut object, &id);
        self.admit_to_namespace(&id)?;
        rules::default_new(resource, &mut object);
        self.apply_limit_ranges(&id, &mut object);
        rules::validate(resource, None, &object, None)?;
        self.record_field_owners(request, &Value::Null, &mut object)?;
        self.admit_to_quota(&id, &object)?;
        if self.store.get(&id).is_some() {
            return Err(failure(409, "AlreadyExists", &id, "already exists"));
        }
        Ok(self.commit(user, request, &id, None, Some(object)))
    }

    fn update(&mut self, user: &Arc<str>, request: &Request, old: Value, mut new: Value) -> Result<Bytes, ApiError> {
        let id = (request.resource.clone(), request.key.clone());
        for field in &SERVER_SET {
            set(&mut new, &["metadata", field], old["metadata"][field].clone());
        }
        identify(&mut new, &id);
        rules::default_changed(&id.0, &old, &mut new);
        self.record_field_owners(request, &old, &mut new)?;
        if new == old {
            return Ok(old.to_string().into());
        }
        rules::validate(&id.0, Some(&old), &new, request.subresource)?;
        if id.0 == ResourceType::PERSISTENT_VOLUME_CLAIM && rules::is_grown(&old, &new) && !self.may_expand(&old) {
            let why = "is forbidden: only dynamically provisioned pvc can be resized and the storageclass that provisions \
                       the pvc must support resize";
            return Err(failure(403, "Forbidden", &id, why));
        }
        let fields = old
            .as_object()
            .into_iter()
            .chain(new.as_object())
            .flat_map(|fields| fields.keys());
        let is_status_content = rules::is_custom(&id.0) && !self.has_status(&id.0);
        let mut content = fields.filter(|field| *field != "metadata" && (*field != "status" || is_status_content));
        // A Deployment hands its annotations on to a set, so they count as its spec.
        let is_reannotated = id.0 == ResourceType::DEPLOYMENT
            && request.subresource.is_none()
            && old["metadata"]["annotations"] != new["metadata"]["annotations"];
        let has_new_content = is_reannotated || content.any(|field| old[field] != new[field]);
        if has_new_content && request.subresource != Some(Subresource::Binding) {
            next_generation(&mut new);
        }
        if request.subresource == Some(Subresource::Status) && self.managers.contains(user) {
            self.record_status_manager(user, &mut new);
        }
        if is_finalized(&new) {
            // Like the real server, this replies with the version that the object had before.
            self.commit(user, request, &id, Some(old), None);
            return Ok(new.to_string().into());
        }
        Ok(self.commit(user, request, &id, Some(old), Some(new)))
    }

    fn may_expand(&self, claim: &Value) -> bool {
        let classes = ResourceType::cluster_scoped("storage.k8s.io/v1", "StorageClass", "storageclasses");
        let class = self
            .store
            .get(&(classes, ObjectKey::new("", text(claim, "/spec/storageClassName"))));
        class.is_some_and(|class| class.value()["allowVolumeExpansion"] == true)
    }

    /// What an apply says of the part that it addresses.
    fn applied_part(&self, request: &Request) -> Result<Value, ApiError> {
        let mut object = body(request)?;
        drop_nulls(&mut object);
        if request.subresource == Some(Subresource::Status) {
            return Ok(json!({"status": object["status"]}));
        }
        if self.has_status(&request.resource) {
            set(&mut object, &["status"], Value::Null);
        }
        Ok(object)
    }

    fn record_field_owners(&self, request: &Request, old: &Value, new: &mut Value) -> Result<(), ApiError> {
        let mut applied = None;
        if matches!(request.verb, Verb::Patch(PatchKind::Apply | PatchKind::ForcedApply)) {
            applied = Some(self.applied_part(request)?);
        }
        field_owners::record(request, old, new, applied.as_ref(), self.clock.now());
        Ok(())
    }

    /// Unlike a real server's, the entry claims the whole status.
    fn record_status_manager(&self, manager: &str, object: &mut Value) {
        let names = object["status"]
            .as_object()
            .into_iter()
            .flat_map(|status| status.keys());
        let fields: Value = names.map(|name| (format!("f:{name}"), json!({}))).collect();
        let mut entries = items(object, "/metadata/managedFields").to_vec();
        entries.retain(|entry| entry["manager"] != manager);
        entries.push(json!({
            "manager": manager, "operation": "Update", "subresource": "status", "time": self.clock.now(),
            "fieldsType": "FieldsV1", "fieldsV1": {"f:status": fields},
        }));
        set(object, &["metadata", "managedFields"], entries.into());
    }

    fn delete(&mut self, user: &Arc<str>, request: &Request, old: Value) -> Result<Bytes, ApiError> {
        let id = (request.resource.clone(), request.key.clone());
        let options = if request.body.is_empty() {
            json!({})
        } else {
            body(request)?
        };
        check_preconditions(&id, &old, &options["preconditions"], &request.verb)?;
        let mut new = old.clone();
        let default = (id.0 == ResourceType::JOB && old.pointer("/metadata/deletionTimestamp").is_none())
            .then_some(Propagation::Orphan);
        if let Some(policy) = Propagation::deserialize(&options["propagationPolicy"]).ok().or(default) {
            let mut finalizers = items(&old, "/metadata/finalizers").to_vec();
            finalizers.retain(|finalizer| finalizer != ORPHAN && finalizer != FOREGROUND);
            if policy == Propagation::Orphan {
                finalizers.push(ORPHAN.into());
            }
            if policy == Propagation::Foreground {
                finalizers.push(FOREGROUND.into());
            }
            set(&mut new, &["metadata", "finalizers"], finalizers.into());
        }
        let grace = grace_period(&id.0, &old, &options);
        let granted = old
            .pointer("/metadata/deletionGracePeriodSeconds")
            .and_then(Value::as_i64);
        if granted.is_none_or(|granted| grace < granted) {
            set(
                &mut new,
                &["metadata", "deletionTimestamp"],
                json!(self.clock.now() + seconds(grace)),
            );
            set(&mut new, &["metadata", "deletionGracePeriodSeconds"], grace.into());
        }
        if granted.is_none() {
            next_generation(&mut new);
        }
        rules::default(&id.0, &mut new);
        let is_namespace = id.0.plural() == "namespaces";
        let after = (!is_finalized(&new) || is_namespace && !self.contents(id.1.name()).is_empty()).then_some(new);
        if after.as_ref() == Some(&old) {
            return Ok(old.to_string().into());
        }
        Ok(self.commit(user, request, &id, Some(old), after))
    }

    pub(super) fn commit(
        &mut self,
        user: &Arc<str>,
        request: &Request,
        id: &Id,
        before: Option<Value>,
        mut after: Option<Value>,
    ) -> Bytes {
        if request.dry_run {
            return after.or(before).unwrap_or_default().to_string().into();
        }
        let stamp = json!((self.store.version() + 1).to_string());
        self.suspect_around(id);
        let json = if let Some(object) = &mut after {
            set(object, &["metadata", "resourceVersion"], stamp);
            self.store.put(id, object)
        } else {
            let last = with(
                before.as_ref().unwrap_or(&Value::Null),
                &["metadata", "resourceVersion"],
                stamp,
            );
            self.store.remove(id, &last);
            last.to_string().into()
        };
        let write = Write {
            user: user.clone(),
            verb: request.verb.clone(),
            resource: id.0.clone(),
            key: id.1.clone(),
            subresource: request.subresource,
            time: self.clock.now(),
            size: json.len(),
            before,
            after,
        };
        for observer in &mut self.observers {
            observer(&write);
        }
        self.account_for(&write);
        json
    }
}

pub(super) fn failure(code: u16, reason: &str, id: &Id, what: &str) -> ApiError {
    let group = if id.0.group().is_empty() {
        String::new()
    } else {
        format!(".{}", id.0.group())
    };
    let message = format!("{}{group} {:?} {what}", id.0.plural(), id.1.name());
    let mut status = oarsman_core::Status::new(code, reason, message);
    status.name = id.1.name().into();
    status.into()
}

fn body(request: &Request) -> Result<Value, ApiError> {
    let parsed = serde_json::from_slice(&request.body).map(Value::Object);
    parsed.map_err(|error| ApiError::new(400, "BadRequest", format!("the body is not a JSON object: {error}")))
}

fn patched(mut object: Value, kind: PatchKind, request: &Request) -> Result<Value, ApiError> {
    match kind {
        PatchKind::Merge => json_patch::merge(&mut object, &body(request)?),
        PatchKind::Json => {
            let operations: json_patch::Patch = serde_json::from_slice(&request.body)
                .map_err(|error| ApiError::new(400, "BadRequest", format!("the body is not a JSON patch: {error}")))?;
            for operation in operations.iter() {
                // Unlike RFC 6902, a real server takes a missing field for null. kube's `finalizer` relies on that.
                if let json_patch::PatchOperation::Test(test) = operation
                    && test.value.is_null()
                    && object.pointer(test.path.as_str()).is_none()
                {
                    continue;
                }
                json_patch::patch(&mut object, std::slice::from_ref(operation))
                    .map_err(|error| ApiError::new(422, "Invalid", error.to_string()))?;
            }
            if !object.is_object() {
                return Err(ApiError::new(422, "Invalid", "the patch leaves no object"));
            }
        }
        PatchKind::Strategic if !rules::is_custom(&request.resource) => strategic_merge(&mut object, &body(request)?),
        _ => return Err(unsupported_patch()),
    }
    Ok(object)
}

fn check_preconditions(id: &Id, old: &Value, given: &Value, verb: &Verb) -> Result<(), ApiError> {
    let differs = |field: &str| {
        given[field]
            .as_str()
            .is_some_and(|given| !given.is_empty() && old["metadata"][field] != given)
    };
    match (differs("resourceVersion"), differs("uid"), verb) {
        (true, _, _) => Err(failure(
            409,
            "Conflict",
            id,
            "cannot be changed: the object has been modified",
        )),
        (_, true, Verb::Patch(_)) => Err(failure(
            422,
            "Invalid",
            id,
            "is invalid: metadata.uid: field is immutable",
        )),
        (_, true, _) => Err(failure(409, "Conflict", id, "has another UID than the precondition")),
        _ => Ok(()),
    }
}

fn identify(object: &mut Value, (resource, key): &Id) {
    drop_nulls_outside_data(object);
    set(object, &["apiVersion"], resource.api_version().into());
    set(object, &["kind"], resource.kind().into());
    set(object, &["metadata", "name"], key.name().into());
    set(object, &["metadata", "namespace"], key.namespace().into());
}

/// A ControllerRevision's `data` is stored as it came.
fn drop_nulls_outside_data(object: &mut Value) {
    let data = object.get_mut("data").map(Value::take).unwrap_or_default();
    drop_nulls(object);
    set(object, &["data"], data);
}

fn with(object: &Value, path: &[&str], value: Value) -> Value {
    let mut object = object.clone();
    set(&mut object, path, value);
    object
}

fn scale_of(object: &Value) -> Value {
    let meta = &object["metadata"];
    let replicas = number(object, "/spec/replicas");
    json!({
        "apiVersion": "autoscaling/v1", "kind": "Scale",
        "metadata": {"name": meta["name"], "uid": meta["uid"], "resourceVersion": meta["resourceVersion"]},
        "spec": {"replicas": replicas}, "status": {"replicas": number(object, "/status/replicas")},
    })
}

fn next_generation(object: &mut Value) {
    if let generation @ 1.. = number(object, "/metadata/generation") {
        set(object, &["metadata", "generation"], (generation + 1).into());
    }
}

/// Only a pod that a kubelet may be running gets time to stop.
fn grace_period(resource: &ResourceType, object: &Value, options: &Value) -> i64 {
    let running = !text(object, "/spec/nodeName").is_empty() && !rules::is_terminal(object);
    let asked = options["gracePeriodSeconds"]
        .as_i64()
        .unwrap_or(number(object, "/spec/terminationGracePeriodSeconds"));
    if *resource == ResourceType::POD && running {
        asked.max(0)
    } else {
        0
    }
}

fn is_finalized(object: &Value) -> bool {
    object["metadata"]["deletionGracePeriodSeconds"] == 0 && items(object, "/metadata/finalizers").is_empty()
}
