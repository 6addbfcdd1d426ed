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
    /// An object with one of these is live, whatever it says of itself.
    followed_finalizers: Vec<&'static str>,
}

struct Entry<T> {
    object: Arc<T>,
    part: Part,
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
            followed_finalizers: Vec::new(),
        }
    }

    pub fn follow_finalizer(&mut self, name: &'static str) {
        self.followed_finalizers.push(name);
    }

    fn part_for(&self, object: &T) -> Part {
        let is_held = |name: &&str| object.meta().finalizers.contains(name);
        if object.is_settled() && !self.followed_finalizers.iter().any(is_held) {
            Part::Settled
        } else {
            Part::Live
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
        let entry = Entry {
            object: object.clone(),
            part: self.part_for(&object),
            changed: self.cursor,
            list,
        };
        let key = object.meta().key.clone();
        self.by_group.insert(entry.place(), object);
        let old = self.by_key.insert(key, entry)?;
        self.by_group.remove(&old.place())
    }

    pub fn remove(&mut self, key: &ObjectKey) -> Option<Arc<T>> {
        let old = self.by_key.remove(key)?;
        self.by_group.remove(&old.place())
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

    /// The groups of orphans that there are, one for each namespace.
    pub fn orphan_groups(&self) -> Vec<Group> {
        let first = (Group::Orphans("".into()), Part::Live, Cursor::default());
        let mut groups: Vec<_> = self
            .by_group
            .range(first..)
            .map(|((group, ..), _)| group.clone())
            .collect();
        groups.dedup();
        groups
    }

    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor
    }
}

impl<T: Cached> Entry<T> {
    /// Its key in `by_group`.
    fn place(&self) -> (Group, Part, Cursor) {
        let meta = self.object.meta();
        let group = match &meta.controller {
            Some(owner) => Group::Owned(owner.uid.clone()),
            None => Group::Orphans(meta.key.namespace.clone()),
        };
        (group, self.part, self.changed)
    }
}
