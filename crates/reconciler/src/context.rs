//! What the steps of one pass share.

mod confirming;
mod reading;

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use oarsman_core::events::{Recorder, Subject};
use oarsman_core::object::{ConditionStatus, Time};
use oarsman_core::{ApiError, Client, Clock, EventType, ObjectKey, Request, ResourceType, Subresource};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use self::confirming::CachedRead;
use crate::caches::PassCaches;
use crate::conditions::Stamp;
use crate::source::Source;
use crate::{Error, Parent, Reads};

/// One pass over one parent.
#[derive(Clone)]
pub struct Context {
    client: Client,
    pub(crate) source: Source,
    pub(crate) pass: Arc<Pass>,
}

pub(crate) struct Pass {
    /// The client that loaded the parent.
    pub client: Client,
    pub resource: ResourceType,
    pub key: ObjectKey,
    /// As the server last showed it. Steps may hold a view that lacks these fields.
    pub meta: Mutex<Stored>,
    reading: Reading,
    /// The reason and message that a step has first given for not being ready.
    pub waiting: Mutex<Option<(String, String)>>,
    cached_reads: Mutex<Vec<CachedRead>>,
    recorder: Recorder,
    clock: Clock,
    stash: Mutex<HashMap<TypeId, Box<dyn Any + Send>>>,
}

/// Where a pass finds children, and the objects that its reconciler has declared.
pub(crate) enum Reading {
    Cached(PassCaches),
    /// Without a manager.
    Live(Vec<Reads>),
}

impl Pass {
    pub fn caches(&self) -> Option<&PassCaches> {
        match &self.reading {
            Reading::Cached(caches) => Some(caches),
            Reading::Live(_) => None,
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Stored {
    pub uid: String,
    pub resource_version: String,
    pub generation: Option<i64>,
    pub finalizers: Vec<String>,
    pub annotations: BTreeMap<String, String>,
    pub deletion_timestamp: Option<String>,
}

impl Context {
    pub(crate) fn new(
        client: &Client,
        recorder: &Recorder,
        clock: Clock,
        resource: ResourceType,
        key: &ObjectKey,
        meta: Stored,
        reading: Reading,
    ) -> Self {
        let recorder = recorder.clone();
        let key = key.clone();
        let meta = Mutex::new(meta);
        let pass = Pass {
            client: client.clone(),
            resource,
            key,
            meta,
            reading,
            waiting: Mutex::default(),
            cached_reads: Mutex::default(),
            recorder,
            clock,
            stash: Mutex::default(),
        };
        Self {
            client: client.clone(),
            source: Source::Parents,
            pass: Arc::new(pass),
        }
    }

    /// The step's client: the parent's, unless a [`WithClient`](crate::WithClient) surrounds the step.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Whether the parent is being deleted.
    pub fn is_terminating(&self) -> bool {
        self.pass.meta.lock().deletion_timestamp.is_some()
    }

    /// The time, by the manager's clock.
    pub fn now(&self) -> Time {
        self.pass.clock.now()
    }

    /// Records an event on the parent.
    pub fn event(&self, kind: EventType, reason: &str, message: impl Into<String>) {
        let Stored {
            uid,
            resource_version: version,
            ..
        } = self.pass.meta.lock().clone();
        let subject = Subject::from_parts(&self.pass.resource, &self.pass.key, &uid, &version);
        self.pass.recorder.record(subject, kind, reason, message);
    }

    /// Keeps a value for the later steps of this pass, replacing any other of its type.
    pub fn stash<T: Send + 'static>(&self, value: T) {
        self.pass.stash.lock().insert(TypeId::of::<T>(), Box::new(value));
    }

    /// The value of this type that an earlier step has stashed.
    pub fn stashed<T: Clone + 'static>(&self) -> Option<T> {
        self.pass.stash.lock().get(&TypeId::of::<T>())?.downcast_ref().cloned()
    }

    /// Says that the parent is not ready yet, although the pass goes on. `reason` is one word in CamelCase. It shows in
    /// the [conditions](crate::ParentReconciler::with_conditions), and in a `Waiting` event if it lasts.
    pub fn waiting(&self, reason: &str, message: impl Into<String>) {
        self.pass.waiting.lock().get_or_insert((reason.into(), message.into()));
    }

    /// Adds a condition of your own to `conditions`, or rewrites it. It gets the parent's generation, and its transition
    /// time moves only with its status.
    pub fn set_condition(
        &self,
        conditions: &mut Vec<Condition>,
        kind: &str,
        status: &ConditionStatus,
        reason: &str,
        message: &str,
    ) {
        self.stamp().set(conditions, kind, status, reason, message);
    }

    pub(crate) fn stamp(&self) -> Stamp {
        Stamp {
            generation: self.pass.meta.lock().generation,
            now: self.pass.clock.now(),
        }
    }

    pub(crate) fn with_client(&self, client: &Client, source: &Source) -> Self {
        let tracked = self.pass.caches().and_then(|caches| caches.client(source));
        Self {
            client: tracked.unwrap_or_else(|| client.fenced_like(&self.pass.client)),
            source: source.clone(),
            pass: self.pass.clone(),
        }
    }

    /// Changes the parent's metadata or status by a merge patch, locked by its version.
    pub(crate) async fn patch_parent(&self, mut patch: Value, part: Option<Subresource>) -> Result<Stored, ApiError> {
        #[derive(Deserialize)]
        struct Reply {
            metadata: Stored,
        }

        let pass = &self.pass;
        patch["metadata"]["resourceVersion"] = pass.meta.lock().resource_version.clone().into();
        let mut request = Request::merge_patch(&pass.resource, &pass.key, &patch).metadata_only();
        request.subresource = part;
        let Reply { metadata } = pass.client.call(request).await?;
        Ok(metadata)
    }

    pub(crate) fn has_finalizer(&self, finalizer: &str) -> bool {
        self.pass.meta.lock().finalizers.iter().any(|held| held == finalizer)
    }

    /// Applies `changes` to the parent in hand, and brings its finalizers and version up to date.
    pub(crate) fn refresh<P: Parent>(&self, parent: &mut P, changes: &Value) -> Result<(), Error> {
        let mut object = serde_json::to_value(&*parent)?;
        let meta = self.pass.meta.lock().clone();
        json_patch::merge(&mut object, changes);
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": meta.finalizers}}),
        );
        *parent = serde_json::from_value(object)?;
        Ok(())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("parent", &self.pass.key)
            .finish_non_exhaustive()
    }
}
