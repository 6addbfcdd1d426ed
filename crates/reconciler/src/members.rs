//! Creates, updates and deletes the children that one step keeps.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube_core::ObjectMeta;
use oarsman_core::object::drop_nulls;
use oarsman_core::{ApiClient, ApiError, EventType, ObjectKey, Propagation, Request, ResourceType};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::drift::{self, FIELDS_ANNOTATION};
use crate::step::Watch;
use crate::{Context, Error, Object, Parent, Requeue, add_parent_finalizer, clear_parent_finalizer};

/// The label in which a child holds its parent's UID. An object without it is never touched.
pub const PARENT_UID_LABEL: &str = "oarsman/parent-uid";
/// The label that says which of the parent's steps keeps a child.
pub const ROLE_LABEL: &str = "oarsman/role";

/// A child that is going wakes the parent when it has gone, unless it cannot be watched.
const RECHECK: Duration = Duration::from_secs(5);
/// Results of admission that are remembered. Forgetting one costs a patch that changes nothing.
const REMEMBERED: usize = 10_000;

#[derive(Debug)]
pub(crate) struct Members<C> {
    role: String,
    pub finalizer: Option<String>,
    pub namespace: Option<String>,
    /// By child UID, for the children that admission has changed.
    admitted: Mutex<HashMap<String, u64>>,
    /// By parent UID: until when a create that got no clear answer may still be stored.
    in_doubt: Mutex<HashMap<String, SystemTime>>,
    kind: PhantomData<fn(C)>,
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Create,
    Update,
    Delete,
}

/// Not decoded further, so that a child which `C` cannot read can still be deleted.
struct Found {
    meta: ObjectMeta,
    json: Value,
}

impl<C: Object> Members<C> {
    pub fn new(role: String) -> Self {
        Self {
            role,
            finalizer: None,
            namespace: None,
            admitted: Mutex::default(),
            in_doubt: Mutex::default(),
            kind: PhantomData,
        }
    }

    pub fn watch(&self) -> Watch {
        let resource = ResourceType::of::<C>();
        let everywhere = self.finalizer.as_ref().map(|_| String::new());
        Watch {
            client: None,
            namespace: if resource.is_namespaced() {
                self.namespace.clone().or(everywhere)
            } else {
                everywhere
            },
            resource,
        }
    }

    pub async fn finalize<P: Parent>(&self, cx: &Context, parent: &mut P) -> Result<Requeue, Error> {
        // `kubectl delete --cascade=orphan` asks for owned children to stay.
        if self.finalizer.is_none() && cx.has_finalizer("orphan") {
            return Ok(Requeue::Never);
        }
        self.converge(cx, parent, Vec::new(), &|_| String::new())
            .await
            .map(|(_, requeue)| requeue)
    }

    /// Returns the children as they now are, in the order of `desired`.
    pub async fn converge<P: Parent>(
        &self,
        cx: &Context,
        parent: &mut P,
        mut desired: Vec<C>,
        id: &(dyn Fn(&C) -> String + Sync),
    ) -> Result<(Vec<C>, Requeue), Error> {
        let mut surplus = self.list(cx).await?;
        let mut pairs = Vec::new();
        let mut ids = std::collections::HashSet::new();
        for wish in &mut desired {
            let (key, json) = self.dress(cx, wish)?;
            let own_id = id(wish);
            let mut position = None;
            for (at, found) in surplus
                .iter()
                .enumerate()
                .filter(|(_, found)| found.can_stand_for(&key))
            {
                if id(&C::deserialize(&found.json)?) == own_id {
                    position = Some(at);
                    break;
                }
            }
            let existing = position.map(|at| surplus.remove(at));
            pairs.push((key, json, existing));
            if !ids.insert(own_id.clone()) {
                return Err(Error::failed(format!("two desired children have the id {own_id:?}")));
            }
        }
        if let Some(finalizer) = &self.finalizer
            && !desired.is_empty()
        {
            add_parent_finalizer(cx, parent, finalizer).await?;
        }
        for found in surplus.iter().filter(|found| found.meta.deletion_timestamp.is_none()) {
            self.delete(cx, found).await?;
        }
        // Only a live read shows whether a deleted child has gone: it may have finalizers of its own.
        let lingering = if surplus.is_empty() {
            Vec::new()
        } else {
            self.list(cx).await?
        };
        let lingering: Vec<_> = lingering
            .iter()
            .filter(|found| desired.is_empty() || found.meta.deletion_timestamp.is_some())
            .collect();

        let mut children = Vec::new();
        for (key, json, existing) in pairs {
            match existing {
                Some(found) => children.push(self.update(cx, found, &json).await?),
                None if lingering.iter().any(|found| found.key() == key) => {}
                None => children.push(
                    self.write(
                        cx,
                        Action::Create,
                        Request::create(&ResourceType::of::<C>(), &key, json.to_string()),
                        &json,
                    )
                    .await?,
                ),
            }
        }
        let settled = lingering.is_empty() && !(desired.is_empty() && self.may_yet_appear(cx));
        if let Some(finalizer) = &self.finalizer
            && desired.is_empty()
            && settled
        {
            clear_parent_finalizer(cx, parent, finalizer).await?;
        }
        Ok((
            children,
            if settled {
                Requeue::Never
            } else {
                Requeue::After(RECHECK)
            },
        ))
    }

    fn may_yet_appear(&self, cx: &Context) -> bool {
        let mut in_doubt = self.in_doubt.lock();
        in_doubt.retain(|_, until| cx.now() < *until);
        in_doubt.contains_key(&cx.pass.meta.lock().uid)
    }

    /// Live, so that a pass never misses what the one before it has created. Oldest first.
    async fn list(&self, cx: &Context) -> Result<Vec<Found>, Error> {
        let Watch {
            resource, namespace, ..
        } = self.watch();
        let uid = cx.pass.meta.lock().uid.clone();
        let namespace = namespace.unwrap_or(
            if resource.is_namespaced() {
                cx.pass.key.namespace()
            } else {
                ""
            }
            .into(),
        );
        let selector = format!("{PARENT_UID_LABEL}={uid},{ROLE_LABEL}={}", self.role);
        let items: Vec<Value> = match cx.client().list(&resource, &namespace, Some(&selector)).await {
            Err(error) if cx.is_terminating() && is_uninstalled(cx, &resource, &error).await => Vec::new(),
            other => other?,
        };
        let mut found = Vec::new();
        for mut json in items {
            // The items of a list of built-in objects do not name their kind.
            json_patch::merge(
                &mut json,
                &json!({"apiVersion": resource.api_version(), "kind": resource.kind()}),
            );
            found.push(Found {
                meta: ObjectMeta::deserialize(&json["metadata"])?,
                json,
            });
        }
        let owned = |child: &Found| {
            child
                .meta
                .owner_references
                .iter()
                .flatten()
                .any(|owner| owner.uid == uid)
        };
        found.retain(|found| self.finalizer.is_some() || owned(found));
        found.sort_by_key(|found| found.meta.creation_timestamp.clone());
        Ok(found)
    }

    /// The desired child as it is sent: placed, labelled, and owned unless a finalizer does that job. `wish` gets its
    /// namespace too, which its id may include.
    fn dress(&self, cx: &Context, wish: &mut C) -> Result<(ObjectKey, Value), Error> {
        let pass = &cx.pass;
        let uid = cx.pass.meta.lock().uid.clone();
        let meta = wish.meta();
        let namespace = if ResourceType::of::<C>().is_namespaced() {
            meta.namespace
                .as_deref()
                .or(self.namespace.as_deref())
                .unwrap_or(pass.key.namespace())
        } else {
            ""
        };
        let searched = self.watch().namespace.unwrap_or(pass.key.namespace().into());
        let ownable = self.finalizer.is_some() || ["", namespace].contains(&pass.key.namespace());
        if !ownable || !["", namespace].contains(&searched.as_str()) {
            return Err(Error::failed(format!(
                "a child in namespace {namespace:?} could not be found or cleaned up; it needs a finalizer, and that namespace"
            )));
        }
        let mut json = serde_json::to_value(&*wish)?;
        let mut metadata = json!({
            "namespace": Some(namespace).filter(|name| !name.is_empty()), "labels": {PARENT_UID_LABEL: uid, ROLE_LABEL: self.role},
            "uid": null, "resourceVersion": null, "creationTimestamp": null, "generation": null, "managedFields": null,
        });
        if self.finalizer.is_none() {
            let api_version = pass.resource.api_version();
            let kind = pass.resource.kind();
            let name = pass.key.name();
            metadata["ownerReferences"] = json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true, "blockOwnerDeletion": true}]);
        }
        json_patch::merge(&mut json, &json!({"metadata": metadata, "status": null}));
        drop_nulls(&mut json);
        fold_string_data(&mut json);
        let fields = json!({"metadata": {"annotations": {FIELDS_ANNOTATION: drift::shape(&json).to_string()}}});
        json_patch::merge(&mut json, &fields);
        let key = ObjectKey::new(namespace, meta.name.as_deref().unwrap_or_default());
        wish.meta_mut().namespace = json["metadata"]["namespace"].as_str().map(Into::into);
        Ok((key, json))
    }

    async fn update(&self, cx: &Context, found: Found, desired: &Value) -> Result<C, Error> {
        let admitted = found
            .meta
            .uid
            .as_ref()
            .and_then(|uid| self.admitted.lock().get(uid).copied());
        let patch = if admitted == drift::fingerprint(&found.json, desired) {
            None
        } else {
            drift::patch(&found.json, desired)
        };
        let Some(mut patch) = patch else {
            return Ok(C::deserialize(&found.json)?);
        };
        json_patch::merge(
            &mut patch,
            &json!({"metadata": {"resourceVersion": found.meta.resource_version}}),
        );
        self.write(
            cx,
            Action::Update,
            Request::merge_patch(&ResourceType::of::<C>(), &found.key(), &patch),
            desired,
        )
        .await
    }

    async fn write(&self, cx: &Context, action: Action, request: Request, desired: &Value) -> Result<C, Error> {
        let name = request.key.name().to_owned();
        let result: Result<Value, _> = cx.client().call(request).await;
        report::<C>(
            cx,
            action,
            result
                .as_ref()
                .ok()
                .and_then(|json| json["metadata"]["name"].as_str())
                .unwrap_or(&name),
            result.as_ref().err(),
        );
        if matches!((action, &result), (Action::Create, Err(error)) if error.may_have_applied()) {
            self.in_doubt
                .lock()
                .insert(cx.pass.meta.lock().uid.clone(), cx.now() + Request::WRITE_LIFETIME);
        }
        let json = result?;
        let child = C::deserialize(&json)?;
        if let Some(fingerprint) = drift::fingerprint(&json, desired) {
            let mut admitted = self.admitted.lock();
            if admitted.len() >= REMEMBERED {
                admitted.clear();
            }
            admitted.insert(child.meta().uid.clone().unwrap_or_default(), fingerprint);
        }
        Ok(child)
    }

    async fn delete(&self, cx: &Context, child: &Found) -> Result<(), Error> {
        let key = child.key();
        let result = cx.client().send(child.deletion(&ResourceType::of::<C>())).await;
        let error = result.err().filter(|error| !matches!(error, ApiError::NotFound(_)));
        report::<C>(cx, Action::Delete, key.name(), error.as_ref());
        error.map_or(Ok(()), |error| Err(error.into()))
    }
}

impl Found {
    fn key(&self) -> ObjectKey {
        ObjectKey::new(
            self.meta.namespace.as_deref().unwrap_or_default(),
            self.meta.name.as_deref().unwrap_or_default(),
        )
    }

    /// Names no policy, so that a finalizer by which someone chose one decides. Without either, the server would
    /// orphan the pods of a Job or a ReplicationController.
    fn deletion(&self, resource: &ResourceType) -> Request {
        let uid = self.meta.uid.as_deref().unwrap_or_default();
        let orphans_by_default = matches!(
            (resource.group(), resource.kind()),
            ("batch", "Job") | ("", "ReplicationController")
        );
        let chooses_policy = |finalizer: &String| finalizer == "orphan" || finalizer == "foregroundDeletion";
        if orphans_by_default && !self.meta.finalizers.iter().flatten().any(chooses_policy) {
            return Request::delete(resource, &self.key(), uid, Propagation::Background);
        }
        Request::delete_by_uid(resource, &self.key(), uid)
    }

    /// A desired child without a name takes any.
    fn can_stand_for(&self, desired: &ObjectKey) -> bool {
        let key = self.key();
        let placed = key.namespace() == desired.namespace() && ["", key.name()].contains(&desired.name());
        placed && self.meta.deletion_timestamp.is_none()
    }
}

/// Whether a list failed because the children's CRD has been deleted, and they with it.
async fn is_uninstalled(cx: &Context, resource: &ResourceType, error: &ApiError) -> bool {
    if !error.is_unserved_path() {
        return matches!(error, ApiError::NotFound(_));
    }
    // A proxy gives the same bare 404, and so does a version that is no longer served. Built-in kinds never had a CRD.
    if !resource.group().contains('.') || resource.group().ends_with(".k8s.io") {
        return false;
    }
    let kind = ResourceType::cluster_scoped(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
    );
    let key = ObjectKey::new("", format!("{}.{}", resource.plural(), resource.group()));
    matches!(
        cx.client().send(Request::get(&kind, &key)).await,
        Err(ApiError::NotFound(_))
    )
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

fn report<C: Object>(cx: &Context, action: Action, name: &str, error: Option<&ApiError>) {
    let kind = C::kind(&());
    match error {
        None => cx.event(
            EventType::Normal,
            &format!("{action:?}d"),
            format!("{action:?}d {kind} {name:?}"),
        ),
        Some(error) => cx.event(
            EventType::Warning,
            &format!("{action:?}Failed"),
            format!("{action:?} of {kind} {name:?} failed: {error}"),
        ),
    }
}
