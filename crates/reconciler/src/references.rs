//! Objects that a pass reads and does not own. Their caches, and which parent has read what.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use oarsman_core::cache::{Cache, Cached, Change};
use oarsman_core::controller::{Environment, Narrowing, OwnerWaker, TrackedClient};
use oarsman_core::object::{Decoder, Meta, Selector, Str, Version};
use oarsman_core::{ApiClient, ApiError, Bytes, Client, ObjectKey, Request, ResourceType};
use parking_lot::Mutex;

use crate::Object;

/// A kind that steps read with [`Context::get`](crate::Context::get) or [`list`](crate::Context::list), and how much of it
/// is cached.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reads {
    resource: ResourceType,
    narrowing: Narrowing,
    depth: Depth,
}

#[derive(Clone, Copy, Debug)]
enum Depth {
    Whole,
    Metadata,
}

/// An object as it was served.
pub(crate) struct Raw {
    pub meta: Meta,
    pub json: Bytes,
}

/// Its cache asks the server for no more than this.
struct OnlyMeta(Meta);

pub(crate) struct ReferenceCache {
    pub reads: Reads,
    held: Held,
    readers: Arc<Mutex<Readers>>,
}

enum Held {
    Whole(Cache<Raw>),
    Metadata(Cache<OnlyMeta>),
}

#[derive(Default)]
struct Readers {
    /// The parents that have read each name, found or not.
    by_object: HashMap<ObjectKey, BTreeSet<ObjectKey>>,
    /// By the namespace listed, where the empty one stands for all, and then by parent.
    by_list: HashMap<String, BTreeMap<ObjectKey, Vec<Selector>>>,
    by_parent: HashMap<ObjectKey, Reading>,
    /// Whole objects that were fetched for a cache of metadata. Each is kept while some parent reads it.
    fetched: HashMap<ObjectKey, Fetched>,
}

/// What one parent has read in its last pass.
#[derive(Default)]
struct Reading {
    objects: BTreeSet<ObjectKey>,
    namespaces: BTreeSet<String>,
    /// What the pass before it read, until that is known to be no longer needed.
    earlier: BTreeSet<ObjectKey>,
}

struct Fetched {
    uid: Str,
    version: Version,
    json: Bytes,
}

impl Reads {
    /// Every `K` of the manager's namespace, whole.
    pub fn all<K: Object>() -> Self {
        Self {
            resource: ResourceType::of::<K>(),
            narrowing: Narrowing::default(),
            depth: Depth::Whole,
        }
    }

    /// Only those with these labels. A step finds no other.
    pub fn labelled(mut self, labels: Selector) -> Self {
        self.narrowing.labels = labels;
        self
    }

    /// Those of this namespace in place of the manager's. The empty one stands for all.
    pub fn in_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.narrowing.namespace = Some(namespace.into());
        self
    }

    /// Watches only their metadata. One that a step reads is fetched, and kept until it changes or is no longer read.
    pub fn by_metadata(self) -> Self {
        Self {
            depth: Depth::Metadata,
            ..self
        }
    }

    pub(crate) fn resource(&self) -> &ResourceType {
        &self.resource
    }

    /// As far as can be told without a manager, whose own namespace may be narrower.
    pub(crate) fn may_cover(&self, resource: &ResourceType, namespace: &str) -> bool {
        let declared = self.narrowing.namespace.as_deref().unwrap_or_default();
        self.resource == *resource && (!resource.is_namespaced() || ["", namespace].contains(&declared))
    }

    pub(crate) fn labels(&self) -> &Selector {
        &self.narrowing.labels
    }
}

impl Cached for Raw {
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        Ok(Self {
            meta: decoder.meta(json)?,
            json: Bytes::copy_from_slice(json),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Cached for OnlyMeta {
    const READS_ONLY_METADATA: bool = true;

    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        decoder.meta(json).map(Self)
    }

    fn meta(&self) -> &Meta {
        &self.0
    }
}

impl ReferenceCache {
    pub fn install(reads: Reads, env: &mut Environment, waker: &OwnerWaker) -> Self {
        let readers = Arc::default();
        let held = match reads.depth {
            Depth::Whole => Held::Whole(follow(&reads, env, &readers, waker)),
            Depth::Metadata => Held::Metadata(follow(&reads, env, &readers, waker)),
        };
        Self { reads, held, readers }
    }

    pub fn is_failing(&self) -> bool {
        match &self.held {
            Held::Whole(cache) => cache.is_failing(),
            Held::Metadata(cache) => cache.is_failing(),
        }
    }

    pub fn reaches(&self, namespace: &str) -> bool {
        match &self.held {
            Held::Whole(cache) => cache.reaches(namespace),
            Held::Metadata(cache) => cache.reaches(namespace),
        }
    }

    pub fn be_followed_by(&self, client: &mut TrackedClient) {
        match &self.held {
            Held::Whole(cache) => client.follow(cache),
            Held::Metadata(cache) => client.follow(cache),
        }
    }

    /// From now on a change to this object wakes `parent`.
    pub fn note_get(&self, parent: &ObjectKey, object: &ObjectKey) {
        let readers = &mut *self.readers.lock();
        readers
            .by_object
            .entry(object.clone())
            .or_default()
            .insert(parent.clone());
        readers
            .by_parent
            .entry(parent.clone())
            .or_default()
            .objects
            .insert(object.clone());
    }

    pub fn note_list(&self, parent: &ObjectKey, namespace: &str, labels: &Selector) {
        let readers = &mut *self.readers.lock();
        let listers = readers.by_list.entry(namespace.into()).or_default();
        listers.entry(parent.clone()).or_default().push(labels.clone());
        readers
            .by_parent
            .entry(parent.clone())
            .or_default()
            .namespaces
            .insert(namespace.into());
    }

    /// A pass says anew what its parent reads.
    pub fn begin_pass(&self, parent: &ObjectKey) {
        let readers = &mut *self.readers.lock();
        let Some(reading) = readers.by_parent.get_mut(parent) else {
            return;
        };
        reading.earlier.append(&mut reading.objects);
        for namespace in std::mem::take(&mut reading.namespaces) {
            if let Some(listers) = readers.by_list.get_mut(&namespace) {
                listers.remove(parent);
                if listers.is_empty() {
                    readers.by_list.remove(&namespace);
                }
            }
        }
    }

    /// Forgets what `parent` has not read again.
    pub fn end_pass(&self, parent: &ObjectKey) {
        let readers = &mut *self.readers.lock();
        let Some(mut reading) = readers.by_parent.remove(parent) else {
            return;
        };
        for object in std::mem::take(&mut reading.earlier).difference(&reading.objects) {
            if let Some(parents) = readers.by_object.get_mut(object) {
                parents.remove(parent);
                if parents.is_empty() {
                    readers.by_object.remove(object);
                    readers.fetched.remove(object);
                }
            }
        }
        if !reading.objects.is_empty() || !reading.namespaces.is_empty() {
            readers.by_parent.insert(parent.clone(), reading);
        }
    }

    /// Call [`note_get`](Self::note_get) first.
    pub async fn get(&self, client: &Client, key: &ObjectKey) -> Result<Option<Bytes>, ApiError> {
        let cached = match &self.held {
            Held::Whole(cache) => return Ok(cache.get(key).map(|object| object.json.clone())),
            Held::Metadata(cache) => cache.get(key),
        };
        let Some(OnlyMeta(cached)) = cached.as_deref() else {
            return Ok(None);
        };
        if let Some(known) = self.readers.lock().fetched.get(key)
            && known.uid == cached.uid
            && known.version >= cached.version
        {
            return Ok(Some(known.json.clone()));
        }
        let json = match client.send(Request::get(&self.reads.resource, key)).await {
            Err(ApiError::NotFound(_)) => return Ok(None),
            other => other?,
        };
        let Meta { uid, version, .. } = Decoder::default().meta(&json)?;
        let fetched = Fetched {
            uid,
            version,
            json: json.clone(),
        };
        self.readers.lock().fetched.insert(key.clone(), fetched);
        Ok(Some(json))
    }

    /// By namespace and name.
    pub fn names(&self, namespace: &str, labels: &Selector) -> Vec<ObjectKey> {
        match &self.held {
            Held::Whole(cache) => names_in(cache, namespace, labels),
            Held::Metadata(cache) => names_in(cache, namespace, labels),
        }
    }
}

fn names_in<T: Cached>(cache: &Cache<T>, namespace: &str, labels: &Selector) -> Vec<ObjectKey> {
    let objects = if namespace.is_empty() {
        cache.all()
    } else {
        cache.with_prefix(namespace, "")
    };
    let matching = objects
        .iter()
        .map(|object| object.meta())
        .filter(|meta| labels.matches(&meta.labels));
    matching.map(|meta| meta.key.clone()).collect()
}

fn follow<T: Cached>(
    reads: &Reads,
    env: &mut Environment,
    readers: &Arc<Mutex<Readers>>,
    waker: &OwnerWaker,
) -> Cache<T> {
    let cache: Cache<T> = env.narrow_cache(&reads.resource, reads.narrowing.clone());
    let readers = readers.clone();
    let waker = waker.clone();
    cache.subscribe(move |change| {
        let readers = readers.lock();
        if let Change::Updated { old, .. } = change {
            readers.wake_for(old.meta(), &waker);
        }
        readers.wake_for(change.object().meta(), &waker);
    });
    cache
}

impl Readers {
    fn wake_for(&self, object: &Meta, waker: &OwnerWaker) {
        for parent in self.by_object.get(&object.key).into_iter().flatten() {
            waker.wake(parent);
        }
        let listers = ["", object.key.namespace()]
            .into_iter()
            .filter_map(|namespace| self.by_list.get(namespace));
        for (parent, selectors) in listers.flatten() {
            if selectors.iter().any(|selector| selector.matches(&object.labels)) {
                waker.wake(parent);
            }
        }
    }
}
