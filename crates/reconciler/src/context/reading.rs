//! Reading objects that the parent does not own.

use std::collections::BTreeMap;

use oarsman_core::object::Selector;
use oarsman_core::{ObjectKey, ResourceType};

use super::confirming::{CachedRead, has_labels};
use super::{Context, Reading};
use crate::references::ReferenceCache;
use crate::source::Source;
use crate::{Error, Object};

impl Context {
    /// The `K` of this name in the parent's namespace. The parent is woken when that appears, changes or goes.
    ///
    /// The kind must be declared with [`reads`](crate::ParentReconciler::reads). Under a manager it comes from a cache
    /// that shows this parent's own writes. Inside a [`WithClient`](crate::WithClient) it is read live, and wakes nobody.
    pub async fn get<K: Object>(&self, name: &str) -> Result<Option<K>, Error> {
        self.get_from(self.pass.key.namespace(), name).await
    }

    /// The same, in any namespace.
    pub async fn get_from<K: Object>(&self, namespace: &str, name: &str) -> Result<Option<K>, Error> {
        let resource = ResourceType::of::<K>();
        let key = ObjectKey::new(scoped(&resource, namespace), name);
        let Some((cache, is_readable)) = self.reference_cache(&resource, key.namespace())? else {
            return Ok(self.client.get(&resource, &key).await?);
        };
        cache.note_get(&self.pass.key, &key);
        if is_readable {
            let json = cache.get(&self.client, &key).await?;
            let object: Option<K> = json.map(|json| serde_json::from_slice(&json)).transpose()?;
            self.pass.cached_reads.lock().push(CachedRead::One {
                resource,
                key,
                labels: cache.reads.labels().clone(),
                version: object
                    .as_ref()
                    .and_then(|object| object.meta().resource_version.clone()),
            });
            return Ok(object);
        }
        let object: Option<K> = self.client.get(&resource, &key).await?;
        Ok(object.filter(|object| has_labels(object.meta(), cache.reads.labels())))
    }

    /// Every `K` with these labels in the parent's namespace, by name. As with [`get`](Self::get), the parent is woken when
    /// the answer changes.
    pub async fn list<K: Object>(&self, labels: &Selector) -> Result<Vec<K>, Error> {
        self.list_from(self.pass.key.namespace(), labels).await
    }

    /// The same, in any namespace. The empty one stands for all.
    pub async fn list_from<K: Object>(&self, namespace: &str, labels: &Selector) -> Result<Vec<K>, Error> {
        let resource = ResourceType::of::<K>();
        let namespace = scoped(&resource, namespace);
        let live = async || {
            self.client
                .list::<K>(&resource, namespace, Some(&labels.to_string()))
                .await
        };
        let Some((cache, is_readable)) = self.reference_cache(&resource, namespace)? else {
            return Ok(live().await?);
        };
        cache.note_list(&self.pass.key, namespace, labels);
        let mut objects = Vec::new();
        if is_readable {
            let mut versions = BTreeMap::new();
            for key in cache.names(namespace, labels) {
                let Some(json) = cache.get(&self.client, &key).await? else {
                    continue;
                };
                let object: K = serde_json::from_slice(&json)?;
                versions.insert(key, object.meta().resource_version.clone());
                objects.push(object);
            }
            self.pass.cached_reads.lock().push(CachedRead::Matching {
                resource: resource.clone(),
                namespace: namespace.into(),
                selectors: [cache.reads.labels().clone(), labels.clone()],
                versions,
            });
        } else {
            objects = live().await?;
            objects.retain(|object| has_labels(object.meta(), cache.reads.labels()));
        }
        Ok(objects)
    }

    /// `None` where there are no caches. One that was never declared is an error, since its changes would go unnoticed.
    fn reference_cache(
        &self,
        resource: &ResourceType,
        namespace: &str,
    ) -> Result<Option<(&ReferenceCache, bool)>, Error> {
        if !self.source.is(&Source::Parents) {
            return Ok(None);
        }
        match &self.pass.reading {
            Reading::Cached(caches) => {
                the_declared(&caches.references(resource, namespace), resource, namespace).map(Some)
            }
            Reading::Live(reads) => {
                let declared: Vec<_> = reads.iter().filter(|one| one.may_cover(resource, namespace)).collect();
                the_declared(&declared, resource, namespace).map(|_| None)
            }
        }
    }
}

fn the_declared<T: Copy>(declared: &[T], resource: &ResourceType, namespace: &str) -> Result<T, Error> {
    let kind = resource.kind();
    match declared {
        [only] => Ok(*only),
        [] => Err(Error::failed(format!(
            "no {kind} of the namespace {namespace:?} is watched; declare them with ParentReconciler::reads"
        ))),
        _ => Err(Error::failed(format!(
            "ParentReconciler::reads declares {kind} more than once for the namespace {namespace:?}"
        ))),
    }
}

fn scoped<'a>(resource: &ResourceType, namespace: &'a str) -> &'a str {
    if resource.is_namespaced() { namespace } else { "" }
}
