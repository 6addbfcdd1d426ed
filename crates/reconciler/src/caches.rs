//! The caches of a reconciler under a manager, and which of them one pass may read.

use std::collections::HashMap;
use std::sync::Arc;

use oarsman_core::cache::{Cache, Cached};
use oarsman_core::controller::{Environment, Narrowing, SyncContext, TrackedClient};
use oarsman_core::object::{Decoder, Meta, OwnerRef, Selector, Str};
use oarsman_core::{Bytes, Client, ResourceType};
use parking_lot::Mutex;

use crate::references::{Raw, ReferenceCache};
use crate::source::{Source, Watch};

/// The label in which a child holds its parent's UID. An object without it is never touched, unless it is adopted.
pub const PARENT_UID_LABEL: &str = "oarsman/parent-uid";

/// A child whose metadata names its parent as the controller, so that its cache finds it by that, owned or not.
pub(crate) struct RawChild(pub Raw);

pub(crate) struct Caches {
    pub children: Vec<ChildCache>,
    pub references: Vec<ReferenceCache>,
    /// By parent UID, the children that have gone since that parent's last good pass, as they last were.
    pub departed: Mutex<HashMap<Str, Vec<(ResourceType, Bytes)>>>,
}

pub(crate) struct ChildCache {
    pub watch: Watch,
    pub cache: Cache<RawChild>,
}

/// Each cache is read only if it worked when the pass began, and the pass has not written to its resource since.
pub(crate) struct PassCaches {
    pub all: Arc<Caches>,
    working_children: Vec<bool>,
    working_references: Vec<bool>,
    clients: Vec<(Source, TrackedClient)>,
    pub departed: Vec<(ResourceType, Bytes)>,
}

impl Cached for RawChild {
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        let mut raw = Raw::decode(json, decoder)?;
        let mut parent = OwnerRef::default();
        parent.uid = raw.meta.labels.get(PARENT_UID_LABEL).unwrap_or_default().into();
        raw.meta.controller = Some(Arc::new(parent));
        Ok(Self(raw))
    }

    fn meta(&self) -> &Meta {
        &self.0.meta
    }
}

impl ChildCache {
    pub fn install(watch: Watch, env: &mut Environment) -> Self {
        let mut narrowing = Narrowing::default();
        narrowing.namespace.clone_from(&watch.namespace);
        narrowing.labels = Selector::parse(PARENT_UID_LABEL).unwrap_or_default();
        if let Source::Fixed(client) = &watch.source {
            narrowing.client = Some(Client::clone(client));
        }
        Self {
            cache: env.narrow_cache(&watch.resource, narrowing),
            watch,
        }
    }
}

impl PassCaches {
    pub fn begin<P: Cached>(all: &Arc<Caches>, context: &SyncContext, parents: &Cache<P>, parent: &Meta) -> Self {
        let mut own = context.track(context.client());
        own.follow(parents);
        for reference in &all.references {
            reference.be_followed_by(&mut own);
        }
        let mut clients = vec![(Source::Parents, own)];
        for ChildCache { watch, cache } in &all.children {
            if let Some((_, client)) = clients.iter_mut().find(|(source, _)| source.is(&watch.source)) {
                client.follow(cache);
            } else if let Source::Fixed(other) = &watch.source {
                let mut client = context.track(other);
                client.follow(cache);
                clients.push((watch.source.clone(), client));
            }
        }
        Self {
            working_children: all.children.iter().map(|one| !one.cache.is_failing()).collect(),
            working_references: all.references.iter().map(|one| !one.is_failing()).collect(),
            departed: all.departed.lock().get(&parent.uid).cloned().unwrap_or_default(),
            all: all.clone(),
            clients,
        }
    }

    /// The client whose writes the caches of `source` are known to show before the next pass.
    pub fn client(&self, source: &Source) -> Option<Client> {
        self.tracked(source).map(TrackedClient::client)
    }

    /// `None` if the server must be asked.
    pub fn children(&self, wanted: &Watch, namespace: &str, parent_uid: &str) -> Option<Vec<Arc<RawChild>>> {
        if self.tracked(&wanted.source)?.has_written(&wanted.resource) {
            return None;
        }
        let mut caches = self.all.children.iter().zip(&self.working_children);
        let (found, _) = caches.find(|(one, is_working)| {
            **is_working
                && one.watch.source.is(&wanted.source)
                && one.watch.resource == wanted.resource
                && one.cache.reaches(namespace)
        })?;
        let mut children = found.cache.owned_by(&parent_uid.into());
        children.retain(|child| namespace.is_empty() || child.meta().key.namespace() == namespace);
        Some(children)
    }

    /// The caches that were declared for such objects, each with whether it may be read.
    pub fn references(&self, resource: &ResourceType, namespace: &str) -> Vec<(&ReferenceCache, bool)> {
        let is_written = self
            .tracked(&Source::Parents)
            .is_none_or(|client| client.has_written(resource));
        let caches = self.all.references.iter().zip(&self.working_references);
        caches
            .filter(|(one, _)| one.reads.resource() == resource && one.reaches(namespace))
            .map(|(cache, is_working)| (cache, *is_working && !is_written))
            .collect()
    }

    fn tracked(&self, wanted: &Source) -> Option<&TrackedClient> {
        let found = self.clients.iter().find(|(source, _)| source.is(wanted));
        found.map(|(_, client)| client)
    }
}
