//! The objects of one resource, by name and by controller.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cached::Cached;
use crate::object::{ObjectKey, Str};

/// Whose an object is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Group {
    /// By the controller's UID.
    Owned(Str),
    /// By namespace.
    Orphans(Str),
}

/// Settled objects are indexed apart, so that a sync need not pass over them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Live,
    Settled,
}

/// Counts changes to a store. Reading "since" a cursor costs only as much as what changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cursor(u64);

pub(super) struct Store<T> {
    by_key: BTreeMap<ObjectKey, Entry<T>>,
    /// Holds exactly the objects of `by_key`.
    by_group: BTreeMap<(Group, Part, Cursor), Arc<T>>,
    cursor: Cursor,
}

struct Entry<T> {
    object: Arc<T>,
    changed: Cursor,
    /// The last list that the object was part of or newer than.
    list: u64,
}

impl<T: Cached> Store<T> {
    pub fn new() -> Self {
        Self {
            by_key: BTreeMap::new(),
            by_group: BTreeMap::new(),
            cursor: Cursor(0),
        }
    }

    pub fn get(&self, key: &ObjectKey) -> Option<&Arc<T>> {
        self.by_key.get(key).map(|entry| &entry.object)
    }

    /// Keeps the stored copy if it is this very version, and says whether it was.
    pub fn confirm(&mut self, object: &T, list: u64) -> bool {
        let new = object.meta();
        let Some(entry) = self.by_key.get_mut(&new.key) else {
            return false;
        };
        let stored = entry.object.meta();
        if stored.version != new.version || stored.uid != new.uid {
            return false;
        }
        entry.list = list;
        true
    }

    /// Returns the object that it replaces.
    pub fn insert(&mut self, object: Arc<T>, list: u64) -> Option<Arc<T>> {
        self.cursor.0 += 1;
        self.by_group.insert(place(&*object, self.cursor), object.clone());
        let key = object.meta().key.clone();
        let old = self.by_key.insert(
            key,
            Entry {
                object,
                changed: self.cursor,
                list,
            },
        )?;
        self.by_group.remove(&place(&*old.object, old.changed))
    }

    pub fn remove(&mut self, key: &ObjectKey) -> Option<Arc<T>> {
        let old = self.by_key.remove(key)?;
        self.by_group.remove(&place(&*old.object, old.changed))
    }

    pub fn missing_from(&self, list: u64) -> Vec<ObjectKey> {
        self.by_key
            .iter()
            .filter(|(_, entry)| entry.list < list)
            .map(|(key, _)| key.clone())
            .collect()
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<T>> {
        self.by_key.values().map(|entry| &entry.object)
    }

    pub fn with_prefix(&self, namespace: &str, prefix: &str) -> impl Iterator<Item = &Arc<T>> {
        self.by_key
            .range(ObjectKey::new(namespace, prefix)..)
            .take_while(move |(key, _)| key.namespace() == namespace && key.name().starts_with(prefix))
            .map(|(_, entry)| &entry.object)
    }

    pub fn group(&self, group: &Group, part: Part, since: Cursor) -> impl Iterator<Item = &Arc<T>> + use<'_, T> {
        let range = (group.clone(), part, Cursor(since.0 + 1))..=(group.clone(), part, Cursor(u64::MAX));
        self.by_group.range(range).map(|(_, object)| object)
    }

    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor
    }
}

fn place<T: Cached>(object: &T, changed: Cursor) -> (Group, Part, Cursor) {
    let meta = object.meta();
    let group = match &meta.controller {
        Some(owner) => Group::Owned(owner.uid.clone()),
        None => Group::Orphans(meta.key.namespace.clone()),
    };
    (
        group,
        if object.is_settled() { Part::Settled } else { Part::Live },
        changed,
    )
}
