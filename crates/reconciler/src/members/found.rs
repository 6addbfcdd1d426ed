//! Finding a step's children, and telling them from what only looks like one.

use kube_core::ObjectMeta;
use oarsman_core::object::Names;
use oarsman_core::{ApiClient, ApiError, ObjectKey, Propagation, Request, ResourceType};
use serde::Deserialize;
use serde_json::{Value, json};

use super::desired::{INPUT, MADE_AS};
use super::{Members, ROLE_LABEL};
use crate::caches::RawChild;
use crate::{Context, Error, Object, PARENT_UID_LABEL};

const RANDOM_SUFFIX: usize = 5;

/// Not decoded further, so that a child which `C` cannot read can still be deleted.
pub(super) struct Found {
    pub meta: ObjectMeta,
    pub json: Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Freshness {
    /// If there is a cache. It shows all that earlier passes have written.
    Cached,
    Live,
}

impl<C: Object> Members<C> {
    /// Oldest first.
    pub(super) async fn list(&self, cx: &Context, freshness: Freshness) -> Result<Vec<Found>, Error> {
        let watch = self.watch(cx.source.clone());
        let resource = &watch.resource;
        let uid = cx.pass.meta.lock().uid.clone();
        let parents_namespace = if resource.is_namespaced() {
            cx.pass.key.namespace()
        } else {
            ""
        };
        let namespace = watch.namespace.as_deref().unwrap_or(parents_namespace);
        let cached = match (cx.pass.caches(), freshness) {
            (Some(caches), Freshness::Cached) => caches.children(&watch, namespace, &uid),
            _ => None,
        };
        let mut objects = Vec::new();
        if let Some(children) = cached {
            for RawChild(raw) in children.iter().map(|child| &**child) {
                if raw.meta.labels.get(ROLE_LABEL) == Some(&self.role) {
                    objects.push(serde_json::from_slice(&raw.json)?);
                }
            }
        } else {
            let selector = format!("{PARENT_UID_LABEL}={uid},{ROLE_LABEL}={}", self.role);
            match cx.client().list(resource, namespace, Some(&selector)).await {
                Err(error) if cx.is_terminating() && is_uninstalled(cx, resource, &error).await => {}
                listed => objects = listed?,
            }
        }
        let found = objects.into_iter().map(|json| Found::of(resource, json));
        let mut found = found.collect::<Result<Vec<_>, _>>()?;
        found.retain(|child| (self.finalizer.is_some() || child.is_owned_by(&uid)) && !child.is_a_copy());
        found.sort_by_key(|child| (child.meta.creation_timestamp.clone(), child.key()));
        Ok(found)
    }

    /// The object that has a desired child's name, if it is nobody else's.
    pub(super) async fn find_to_adopt(&self, cx: &Context, key: &ObjectKey) -> Result<Option<Found>, Error> {
        if key.name().is_empty() {
            return Ok(None);
        }
        let resource = ResourceType::of::<C>();
        let Some(json) = cx.client().get(&resource, key).await? else {
            return Ok(None);
        };
        let found = Found::of(&resource, json)?;
        let uid = cx.pass.meta.lock().uid.clone();
        let mut owners = found.meta.owner_references.iter().flatten();
        // This step's children have owner references, so one with its label and none has been orphaned.
        let is_owned_by_label = self.finalizer.is_some() || found.label(ROLE_LABEL).is_none();
        let is_anothers = owners.any(|owner| owner.controller == Some(true) && owner.uid != uid)
            || is_owned_by_label && found.label(PARENT_UID_LABEL).is_some_and(|other| other != uid)
            || found.label(ROLE_LABEL).is_some_and(|other| other != self.role);
        if is_anothers {
            let kind = resource.kind();
            return Err(Error::failed(format!(
                "cannot adopt {kind} {key}, which belongs to another owner or step"
            )));
        }
        Ok((!found.is_terminating()).then_some(found))
    }
}

impl Found {
    pub fn of(resource: &ResourceType, mut json: Value) -> Result<Self, serde_json::Error> {
        // The items of a list of built-in objects do not name their kind.
        json_patch::merge(
            &mut json,
            &json!({"apiVersion": resource.api_version(), "kind": resource.kind()}),
        );
        Ok(Self {
            meta: ObjectMeta::deserialize(&json["metadata"])?,
            json,
        })
    }

    pub fn is_terminating(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.meta.labels.as_ref()?.get(name).map(String::as_str)
    }

    /// The hash of the desired child that it was made from, if its step records that.
    pub fn input(&self) -> Option<&str> {
        self.annotation(INPUT)
    }

    pub fn is_owned_by(&self, uid: &str) -> bool {
        self.meta
            .owner_references
            .iter()
            .flatten()
            .any(|owner| owner.uid == uid)
    }

    fn annotation(&self, name: &str) -> Option<&str> {
        self.meta.annotations.as_ref()?.get(name).map(String::as_str)
    }

    /// Whether someone has made it from a child, labels and all, under another name.
    fn is_a_copy(&self) -> bool {
        let Some((namespace, made_as)) = self.annotation(MADE_AS).and_then(|mark| mark.split_once('/')) else {
            return false;
        };
        let key = self.key();
        let has_that_name = match made_as.strip_suffix('*') {
            Some(prefix) => {
                let suffix = key
                    .name()
                    .strip_prefix(&prefix[..prefix.floor_char_boundary(Names::LONGEST_PREFIX)]);
                suffix.is_some_and(|suffix| suffix.len() == RANDOM_SUFFIX)
            }
            None => key.name() == made_as,
        };
        key.namespace() != namespace || !has_that_name
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(
            self.meta.namespace.as_deref().unwrap_or_default(),
            self.meta.name.as_deref().unwrap_or_default(),
        )
    }

    /// Names no policy, so that a finalizer by which someone chose one decides. Without either, the server would
    /// orphan the pods of a Job or a ReplicationController.
    pub fn deletion(&self, resource: &ResourceType) -> Request {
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
    pub fn can_stand_for(&self, desired: &ObjectKey) -> bool {
        let key = self.key();
        let placed = key.namespace() == desired.namespace() && ["", key.name()].contains(&desired.name());
        placed && !self.is_terminating()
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
