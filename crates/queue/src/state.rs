//! The queue as a plain state machine: no locks, no waiting, and time is an argument.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;

use crate::Key;
use crate::order::{Order, Place, Priority};

/// When a delayed key is due. The counter keeps keys with equal times in the order they came.
type Slot = (Instant, u64);

pub(crate) type GroupOf<K> = Box<dyn Fn(&K) -> u64 + Send>;

pub(crate) struct State<K> {
    /// Without it, all keys are of one group.
    pub group_of: Option<GroupOf<K>>,
    /// Without it, all keys have one priority.
    pub ageing: Option<Duration>,
    /// Every key here is in `dirty` and not in `in_progress`.
    ready: Order<K>,
    /// Keys that need work.
    dirty: HashMap<K, Dirty>,
    in_progress: HashMap<K, Instant>,
    /// The inverse of `slots`.
    delayed: BTreeMap<Slot, (K, Priority)>,
    slots: HashMap<K, Slot>,
    next_slot: u64,
    shutting_down: bool,
    pub adds: u64,
    pub retries: u64,
}

struct Dirty {
    added: Instant,
    /// The most urgent of those with which it has been added.
    priority: Priority,
    /// `None` while the key is in progress.
    place: Option<Place>,
}

impl<K: Key> State<K> {
    pub fn new() -> Self {
        Self {
            group_of: None,
            ageing: None,
            ready: Order::new(),
            dirty: HashMap::new(),
            in_progress: HashMap::new(),
            delayed: BTreeMap::new(),
            slots: HashMap::new(),
            next_slot: 0,
            shutting_down: false,
            adds: 0,
            retries: 0,
        }
    }

    /// Returns whether a worker has something new to take.
    pub fn add(&mut self, key: K, priority: Priority, now: Instant) -> bool {
        self.promote(now) | self.mark_dirty(key, priority, now)
    }

    /// Returns whether the next due time moved closer.
    pub fn add_at(&mut self, key: K, mut priority: Priority, due: Instant) -> bool {
        if self.shutting_down {
            return false;
        }
        if let Some(slot) = self.slots.get(&key)
            && let Some((_, pending)) = self.delayed.get_mut(slot)
        {
            priority = priority.min(*pending);
            if slot.0 <= due {
                *pending = priority;
                return false;
            }
            self.delayed.remove(slot);
        }
        let soonest = self.next_due().is_none_or(|next| due < next);
        self.next_slot += 1;
        self.slots.insert(key.clone(), (due, self.next_slot));
        self.delayed.insert((due, self.next_slot), (key, priority));
        soonest
    }

    /// Adds the delayed keys that are due, and returns whether any became ready.
    pub fn promote(&mut self, now: Instant) -> bool {
        let mut any = false;
        while let Some(entry) = self.delayed.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((due, _), (key, priority)) = entry.remove_entry();
            self.slots.remove(&key);
            any |= self.mark_dirty(key, priority, due);
        }
        any
    }

    /// The next key of a group that `is_open`, and how long it waited.
    pub fn take(&mut self, now: Instant, is_open: impl Fn(&K) -> bool) -> Option<(K, Duration)> {
        self.promote(now);
        let key = self.ready.pop(now, self.ageing.unwrap_or_default(), is_open)?;
        let added = self.dirty.remove(&key).map_or(now, |dirty| dirty.added);
        self.in_progress.insert(key.clone(), now);
        Some((key, now - added))
    }

    /// Returns how long the key was in progress.
    pub fn done(&mut self, key: &K, now: Instant) -> Duration {
        self.promote(now);
        let started = self.in_progress.remove(key).unwrap_or(now);
        self.make_ready(key, now);
        now - started
    }

    pub fn shut_down(&mut self, now: Instant) {
        self.promote(now);
        self.shutting_down = true;
        self.delayed.clear();
        self.slots.clear();
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.delayed.keys().next().map(|slot| slot.0)
    }

    pub fn len(&self) -> usize {
        self.ready.len()
    }

    pub fn len_of_group(&self, key: &K) -> usize {
        self.ready
            .len_of(self.group_of.as_ref().map_or(0, |group_of| group_of(key)))
    }

    /// No key will ever be handed out again.
    pub fn is_exhausted(&self) -> bool {
        self.shutting_down && self.dirty.is_empty()
    }

    pub fn is_drained(&self) -> bool {
        self.dirty.is_empty() && self.in_progress.is_empty()
    }

    pub fn work_ages(&self, now: Instant) -> impl Iterator<Item = Duration> {
        self.in_progress.values().map(move |started| now - *started)
    }

    fn mark_dirty(&mut self, key: K, priority: Priority, now: Instant) -> bool {
        if self.shutting_down {
            return false;
        }
        let priority = if self.ageing.is_some() {
            priority
        } else {
            Priority::Fresh
        };
        if let Some(dirty) = self.dirty.get_mut(&key) {
            dirty.priority = dirty.priority.min(priority);
            if let Some(place) = &mut dirty.place {
                self.ready.raise(place, priority);
            }
            return false;
        }
        self.adds += 1;
        let dirty = Dirty {
            added: now,
            priority,
            place: None,
        };
        self.dirty.insert(key.clone(), dirty);
        let is_free = !self.in_progress.contains_key(&key);
        if is_free {
            self.make_ready(&key, now);
        }
        is_free
    }

    /// Lines the key up, if it needs work.
    fn make_ready(&mut self, key: &K, now: Instant) {
        if let Some(dirty) = self.dirty.get_mut(key) {
            let group = self.group_of.as_ref().map_or(0, |group_of| group_of(key));
            dirty.place = Some(self.ready.push(key.clone(), group, dirty.priority, now));
        }
    }
}

#[cfg(test)]
mod tests;
