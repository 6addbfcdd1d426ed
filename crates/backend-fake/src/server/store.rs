//! Objects, their history, and the lists and watches that read them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use oarsman_core::object::{Decoder, Labels, OwnerRef, Str};
use oarsman_core::{
    ApiError, EventStream, ListOptions, ObjectKey, ResourceType, WatchEvent, WatchEventKind, WatchRequest,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::filter::Filter;
use crate::json::{items, text};

/// Changes kept for resuming watches.
const HISTORY: usize = 20_000;
/// Paged lists that can be under way.
const SNAPSHOTS: usize = 16;

pub type Id = (ResourceType, ObjectKey);

/// Kept as bytes, which take a fraction of a parsed value's memory.
pub struct Stored {
    pub json: Bytes,
    pub uid: Str,
    pub owners: Vec<OwnerRef>,
    pub finalizers: Vec<String>,
    pub terminating: bool,
    labels: Labels,
}

#[derive(Default)]
pub struct Store {
    objects: BTreeMap<ResourceType, BTreeMap<ObjectKey, Arc<Stored>>>,
    by_uid: BTreeMap<Str, Id>,
    /// By the UID in an owner reference.
    dependents: BTreeMap<Str, BTreeSet<Id>>,
    writes: u64,
    /// History begins after this version.
    compacted: u64,
    history: VecDeque<Change>,
    watchers: Vec<Watcher>,
    /// What is left of each paged list, and its version.
    snapshots: BTreeMap<u64, (u64, VecDeque<Bytes>)>,
    next_snapshot: u64,
    decoder: Decoder,
}

struct Change {
    version: u64,
    id: Id,
    json: Bytes,
    before: Option<Labels>,
    after: Option<Labels>,
}

struct Watcher {
    request: WatchRequest,
    filter: Filter,
    events: UnboundedSender<Result<WatchEvent, ApiError>>,
}

impl Stored {
    pub fn value(&self) -> Value {
        serde_json::from_slice(&self.json).unwrap_or_default()
    }
}

impl Store {
    /// Starts at 1, since version 0 means "any" to a client.
    pub fn version(&self) -> u64 {
        self.writes + 1
    }

    pub fn get(&self, id: &Id) -> Option<&Arc<Stored>> {
        self.objects.get(&id.0)?.get(&id.1)
    }

    pub fn by_uid(&self, uid: &str) -> Option<&Id> {
        self.by_uid.get(uid)
    }

    pub fn dependents(&self, uid: &str) -> impl Iterator<Item = &Id> + use<'_> {
        self.dependents.get(uid).into_iter().flatten()
    }

    /// Every resource that has ever had an object.
    pub fn resources(&self) -> impl Iterator<Item = &ResourceType> {
        self.objects.keys()
    }

    pub fn scan<'a>(
        &'a self,
        resource: &ResourceType,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a ObjectKey, &'a Arc<Stored>)> + use<'a> {
        let from = self
            .objects
            .get(resource)
            .into_iter()
            .flat_map(move |all| all.range(ObjectKey::new(namespace, "")..));
        from.take_while(move |(key, _)| namespace.is_empty() || key.namespace() == namespace)
    }

    /// Stores `object` under the next version, which it must already carry.
    pub fn put(&mut self, id: &Id, object: &Value) -> Bytes {
        let labels = object
            .pointer("/metadata/labels")
            .and_then(Value::as_object)
            .into_iter()
            .flatten();
        let stored = Arc::new(Stored {
            json: Bytes::from(object.to_string().into_bytes().into_boxed_slice()),
            uid: text(object, "/metadata/uid").into(),
            owners: items(object, "/metadata/ownerReferences")
                .iter()
                .flat_map(OwnerRef::deserialize)
                .collect(),
            finalizers: items(object, "/metadata/finalizers")
                .iter()
                .flat_map(String::deserialize)
                .collect(),
            terminating: object.pointer("/metadata/deletionTimestamp").is_some(),
            labels: self
                .decoder
                .labels(labels.map(|(key, value)| (key.as_str(), value.as_str().unwrap_or_default()))),
        });
        let before = self.unlink(id);
        self.by_uid.insert(stored.uid.clone(), id.clone());
        for owner in &stored.owners {
            self.dependents.entry(owner.uid.clone()).or_default().insert(id.clone());
        }
        self.objects
            .entry(id.0.clone())
            .or_default()
            .insert(id.1.clone(), stored.clone());
        self.publish(id, stored.json.clone(), before, Some(stored.labels.clone()));
        stored.json.clone()
    }

    /// `last` is what watchers see, and must carry the next version.
    pub fn remove(&mut self, id: &Id, last: &Value) {
        let before = self.unlink(id);
        self.publish(id, last.to_string().into(), before, None);
    }

    fn unlink(&mut self, id: &Id) -> Option<Labels> {
        let old = self.objects.get_mut(&id.0)?.remove(&id.1)?;
        self.by_uid.remove(&old.uid);
        for owner in &old.owners {
            if self
                .dependents
                .get_mut(&owner.uid)
                .is_some_and(|all| all.remove(id) && all.is_empty())
            {
                self.dependents.remove(&owner.uid);
            }
        }
        Some(old.labels.clone())
    }

    fn publish(&mut self, id: &Id, json: Bytes, before: Option<Labels>, after: Option<Labels>) {
        self.writes += 1;
        let change = Change {
            version: self.version(),
            id: id.clone(),
            json,
            before,
            after,
        };
        self.watchers.retain(|watcher| !watcher.events.is_closed());
        for watcher in &self.watchers {
            watcher.offer(&change);
        }
        self.history.push_back(change);
        if self.history.len() > HISTORY {
            self.compacted = self.history.pop_front().map_or(self.compacted, |oldest| oldest.version);
        }
    }

    /// The objects and the version, with no history and no watch, as a server has them when it starts.
    pub fn restarted(&self) -> Self {
        Self {
            objects: self.objects.clone(),
            by_uid: self.by_uid.clone(),
            dependents: self.dependents.clone(),
            writes: self.writes,
            compacted: self.version(),
            ..Self::default()
        }
    }

    pub fn compact(&mut self) {
        self.compacted = self.version();
        self.history.clear();
        self.snapshots.clear();
    }

    pub fn bookmark(&mut self) {
        let object = self.bookmark_object();
        for watcher in &self.watchers {
            watcher.send(WatchEventKind::Bookmark, &object);
        }
    }

    fn bookmark_object(&self) -> Bytes {
        json!({"metadata": {"resourceVersion": self.version().to_string()}})
            .to_string()
            .into()
    }

    pub fn list(&mut self, resource: &ResourceType, namespace: &str, options: &ListOptions) -> Result<Bytes, ApiError> {
        let (version, mut rest) = if let Some(token) = &options.continue_token {
            (token.parse().ok().and_then(|token| self.snapshots.remove(&token)))
                .ok_or_else(|| ApiError::new(410, "Expired", "The provided continue parameter is too old"))?
        } else {
            let filter = Filter::parse(options.label_selector.as_deref(), options.field_selector.as_deref())?;
            let matching = self
                .scan(resource, namespace)
                .filter(|(key, stored)| filter.matches(key, &stored.labels, &stored.json));
            (
                self.version(),
                matching.map(|(_, stored)| stored.json.clone()).collect(),
            )
        };
        let limit = options
            .limit
            .filter(|limit| *limit > 0)
            .map_or(usize::MAX, |limit| limit as usize);
        let page: Vec<_> = rest.drain(..limit.min(rest.len())).collect();
        let mut metadata = json!({"resourceVersion": version.to_string()});
        if !rest.is_empty() {
            self.next_snapshot += 1;
            metadata["continue"] = self.next_snapshot.to_string().into();
            self.snapshots.insert(self.next_snapshot, (version, rest));
            if self.snapshots.len() > SNAPSHOTS {
                self.snapshots.pop_first();
            }
        }
        let kind = json!(format!("{}List", resource.kind()));
        let api_version = json!(resource.api_version());
        let head = format!(r#"{{"kind":{kind},"apiVersion":{api_version},"metadata":{metadata},"items":["#);
        Ok([head.as_bytes(), &page.join(&b','), b"]}"].concat().into())
    }

    pub fn watch(&mut self, request: WatchRequest) -> Result<EventStream, ApiError> {
        let (events, stream) = unbounded();
        let since = request
            .since
            .as_deref()
            .and_then(|since| since.parse::<u64>().ok())
            .filter(|since| *since > 0);
        let watcher = Watcher {
            filter: Filter::parse(request.label_selector.as_deref(), request.field_selector.as_deref())?,
            request,
            events,
        };
        match since {
            Some(since) if since < self.compacted => {
                let expired = ApiError::new(
                    410,
                    "Expired",
                    format!("too old resource version: {since} ({})", self.compacted),
                );
                return Ok(futures::stream::iter([Err(expired)]).boxed());
            }
            Some(since) => {
                let missed = self.history.partition_point(|change| change.version <= since);
                for change in self.history.range(missed..) {
                    watcher.offer(change);
                }
            }
            None => {
                for (key, stored) in self.scan(&watcher.request.resource, watcher.request.key.namespace()) {
                    if watcher.covers(key) && watcher.filter.matches(key, &stored.labels, &stored.json) {
                        watcher.send(WatchEventKind::Added, &stored.json);
                    }
                }
            }
        }
        if watcher.request.early_bookmark {
            watcher.send(WatchEventKind::Bookmark, &self.bookmark_object());
        }
        self.watchers.push(watcher);
        Ok(stream.boxed())
    }
}

impl Watcher {
    fn covers(&self, key: &ObjectKey) -> bool {
        let wanted = &self.request.key;
        ["", key.namespace()].contains(&wanted.namespace()) && ["", key.name()].contains(&wanted.name())
    }

    fn offer(&self, change: &Change) {
        if change.id.0 != self.request.resource || !self.covers(&change.id.1) {
            return;
        }
        let visible = |labels: &Option<Labels>| {
            labels
                .as_ref()
                .is_some_and(|labels| self.filter.matches(&change.id.1, labels, &change.json))
        };
        match (visible(&change.before), visible(&change.after)) {
            (false, true) => self.send(WatchEventKind::Added, &change.json),
            (true, true) => self.send(WatchEventKind::Modified, &change.json),
            (true, false) => self.send(WatchEventKind::Deleted, &change.json),
            (false, false) => {}
        }
    }

    fn send(&self, kind: WatchEventKind, object: &Bytes) {
        // A watch that has been dropped is removed at the next write.
        let _ = self.events.unbounded_send(Ok(WatchEvent {
            kind,
            object: object.clone(),
        }));
    }
}
