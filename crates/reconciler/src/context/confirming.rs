//! Asking the server whether what a pass has read from caches still holds, before a write that cannot be taken back.

use std::collections::BTreeMap;

use kube_core::ObjectMeta;
use oarsman_core::object::Selector;
use oarsman_core::{ApiError, Client, ObjectKey, ResourceType};
use serde::Deserialize;

use super::Context;
use crate::{Error, Requeue};

/// What a cache has told a pass. Each object is given by its `resourceVersion`.
#[derive(Clone)]
pub(crate) enum CachedRead {
    One {
        resource: ResourceType,
        key: ObjectKey,
        /// An object without these labels reads as absent.
        labels: Selector,
        version: Option<String>,
    },
    Matching {
        resource: ResourceType,
        namespace: String,
        /// That of the cache, and the step's.
        selectors: [Selector; 2],
        versions: BTreeMap<ObjectKey, Option<String>>,
    },
}

#[derive(Deserialize)]
struct Live {
    metadata: ObjectMeta,
}

impl Context {
    /// Asks the server whether the parent, and all that this pass has read with [`get`](Self::get) and
    /// [`list`](Self::list), are still as it saw them. If not, it [halts](Error::Halt) the pass, and the change starts
    /// another. Call it just before a write that cannot be taken back; deleting or adopting a child does so already.
    pub async fn confirm(&self) -> Result<(), Error> {
        let pass = &self.pass;
        let parent = CachedRead::One {
            resource: pass.resource.clone(),
            key: pass.key.clone(),
            labels: Selector::default(),
            version: Some(pass.meta.lock().resource_version.clone()),
        };
        let reads = pass.cached_reads.lock().clone();
        for read in reads.iter().chain([&parent]) {
            if !read.still_holds(&pass.client).await? {
                return Err(Error::Halt(Requeue::Never));
            }
        }
        Ok(())
    }
}

impl CachedRead {
    async fn still_holds(&self, client: &Client) -> Result<bool, ApiError> {
        match self {
            Self::One {
                resource,
                key,
                labels,
                version,
            } => {
                let live: Option<Live> = client.get(resource, key).await?;
                let live = live.filter(|live| live.matches(labels));
                Ok(live.and_then(|live| live.metadata.resource_version) == *version)
            }
            Self::Matching {
                resource,
                namespace,
                selectors: [of_cache, of_step],
                versions,
            } => {
                let live: Vec<Live> = client.list(resource, namespace, Some(&of_step.to_string())).await?;
                let live = live.into_iter().filter(|one| one.matches(of_cache));
                let live: BTreeMap<_, _> = live.map(|one| (one.key(), one.metadata.resource_version)).collect();
                Ok(live == *versions)
            }
        }
    }
}

impl Live {
    fn key(&self) -> ObjectKey {
        let ObjectMeta { namespace, name, .. } = &self.metadata;
        ObjectKey::new(
            namespace.as_deref().unwrap_or_default(),
            name.as_deref().unwrap_or_default(),
        )
    }

    fn matches(&self, selector: &Selector) -> bool {
        has_labels(&self.metadata, selector)
    }
}

pub(super) fn has_labels(object: &ObjectMeta, selector: &Selector) -> bool {
    let labels: Option<&BTreeMap<String, String>> = object.labels.as_ref();
    selector.matches_with(|key| Some(labels?.get(key)?.as_str()))
}
