//! What the steps of one pass share.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use oarsman_core::events::{Recorder, Subject};
use oarsman_core::{Client, Clock, EventType, ObjectKey, ResourceType};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use crate::{Error, Parent};

/// One pass over one parent.
#[derive(Clone)]
pub struct Context {
    client: Client,
    pub(crate) pass: Arc<Pass>,
}

pub(crate) struct Pass {
    /// The client that loaded the parent.
    pub client: Client,
    pub resource: ResourceType,
    pub key: ObjectKey,
    /// As the server last showed it. Steps may hold a view that lacks these fields.
    pub meta: Mutex<Stored>,
    recorder: Recorder,
    clock: Clock,
    stash: Mutex<HashMap<TypeId, Box<dyn Any + Send>>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Stored {
    pub uid: String,
    pub resource_version: String,
    pub finalizers: Vec<String>,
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
    ) -> Self {
        let recorder = recorder.clone();
        let key = key.clone();
        let meta = Mutex::new(meta);
        let pass = Pass {
            client: client.clone(),
            resource,
            key,
            meta,
            recorder,
            clock,
            stash: Mutex::default(),
        };
        Self {
            client: client.clone(),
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
    pub fn now(&self) -> SystemTime {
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

    pub(crate) fn with_client(&self, client: &Client) -> Self {
        Self {
            client: client.fenced_like(&self.pass.client),
            pass: self.pass.clone(),
        }
    }

    pub(crate) fn has_finalizer(&self, finalizer: &str) -> bool {
        self.pass.meta.lock().finalizers.iter().any(|held| held == finalizer)
    }

    /// Applies `changes` to the parent in hand, and brings its finalizers and version up to date.
    pub(crate) fn refresh<P: Parent>(&self, parent: &mut P, changes: &serde_json::Value) -> Result<(), Error> {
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
