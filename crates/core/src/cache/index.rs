//! Finding a cache's objects by something other than their name or their controller.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Cache;
use super::cached::{Cached, Change};
use crate::object::ObjectKey;

/// A cache's objects under terms of your choice, such as pods by node. [`Cache::index`] makes one.
pub struct Index<T>(Arc<Mutex<Entries<T>>>);

struct Entries<T> {
    by_term: BTreeMap<String, BTreeMap<ObjectKey, Arc<T>>>,
    /// A deletion can carry a later state than was indexed, so its terms cannot be worked out again.
    terms: BTreeMap<ObjectKey, Vec<String>>,
}

impl<T: Cached> Entries<T> {
    fn insert(&mut self, object: &Arc<T>, terms: Vec<String>) {
        let key = &object.meta().key;
        for term in &terms {
            let objects = self.by_term.entry(term.clone()).or_default();
            objects.insert(key.clone(), object.clone());
        }
        self.terms.insert(key.clone(), terms);
    }

    fn remove(&mut self, key: &ObjectKey) {
        for term in self.terms.remove(key).unwrap_or_default() {
            if let Some(objects) = self.by_term.get_mut(&term) {
                objects.remove(key);
                if objects.is_empty() {
                    self.by_term.remove(&term);
                }
            }
        }
    }
}

impl<T: Cached> Cache<T> {
    /// Keeps each object under the terms that `terms_of` gives for it. Call it before the cache runs.
    pub fn index<Terms: IntoIterator<Item = String>>(
        &self,
        terms_of: impl Fn(&T) -> Terms + Send + Sync + 'static,
    ) -> Index<T> {
        let index = Index(Arc::new(Mutex::new(Entries {
            by_term: BTreeMap::new(),
            terms: BTreeMap::new(),
        })));
        let kept = index.clone();
        self.subscribe(move |change| {
            let mut entries = kept.0.lock();
            entries.remove(&change.object().meta().key);
            if let Change::Updated { new, .. } | Change::Added(new) = change {
                entries.insert(new, terms_of(new).into_iter().collect());
            }
        });
        index
    }
}

impl<T> Index<T> {
    /// The objects under `term`, by namespace and name.
    pub fn get(&self, term: &str) -> Vec<Arc<T>> {
        let entries = self.0.lock();
        entries
            .by_term
            .get(term)
            .into_iter()
            .flat_map(BTreeMap::values)
            .cloned()
            .collect()
    }
}

impl<T> Clone for Index<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
