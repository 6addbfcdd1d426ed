//! The order in which waiting keys are handed out: groups take turns, and within a group priorities decide.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::turns::Turns;

/// Why a key is queued, from the most urgent to the least. It counts only in a queue
/// [with priorities](crate::WorkQueue::with_priorities).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Priority {
    /// Something has changed, or its time has come.
    Fresh,
    /// The last attempt failed.
    Retry,
    /// Everything is being looked at, as after a start.
    Backlog,
}

/// Where a key waits.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    group: u64,
    priority: Priority,
    /// Counts the keys as they come.
    number: u64,
}

pub(crate) struct Order<K> {
    groups: Turns<u64, Group<K>>,
    pushed: u64,
    len: usize,
}

struct Group<K> {
    /// Each key with the time at which it began to wait.
    keys: BTreeMap<(Priority, u64), (K, Instant)>,
    last_choice: Choice,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Choice {
    ByPriority,
    ByAge,
}

impl<K> Order<K> {
    pub fn new() -> Self {
        Self {
            groups: Turns::default(),
            pushed: 0,
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, key: K, group: u64, priority: Priority, since: Instant) -> Place {
        self.pushed += 1;
        self.len += 1;
        let waiting = self.groups.line_of(group);
        waiting.keys.insert((priority, self.pushed), (key, since));
        Place {
            group,
            priority,
            number: self.pushed,
        }
    }

    /// Moves the key to a more urgent priority, among whose keys it ranks by when it first came.
    pub fn raise(&mut self, place: &mut Place, priority: Priority) {
        if priority >= place.priority || self.groups.get(&place.group).is_none() {
            return;
        }
        let keys = &mut self.groups.line_of(place.group).keys;
        if let Some(entry) = keys.remove(&(place.priority, place.number)) {
            keys.insert((priority, place.number), entry);
            place.priority = priority;
        }
    }

    /// How many keys of this group wait.
    pub fn len_of(&self, group: u64) -> usize {
        self.groups.get(&group).map_or(0, |group| group.keys.len())
    }

    /// The next key of the first group that `is_open`. One that has waited for `ageing` no longer gives way for ever.
    pub fn pop(&mut self, now: Instant, ageing: Duration, is_open: impl Fn(&K) -> bool) -> Option<K> {
        let is_open = |_: &u64, group: &Group<K>| group.keys.values().next().is_some_and(|(key, _)| is_open(key));
        let id = *self.groups.next_where(is_open)?;
        self.len -= 1;
        self.groups
            .serve(&id, |group| group.pop(now, ageing), |group| group.keys.is_empty())?
    }
}

impl<K> Default for Group<K> {
    fn default() -> Self {
        Self {
            keys: BTreeMap::new(),
            last_choice: Choice::ByAge,
        }
    }
}

impl<K> Group<K> {
    /// Old keys get only every other turn. Otherwise a backlog would, once old, hold up fresh keys as in a plain queue.
    fn pop(&mut self, now: Instant, ageing: Duration) -> Option<K> {
        let mut chosen = *self.keys.keys().next()?;
        if self.last_choice == Choice::ByPriority
            && let Some(aged) = self.oldest_below(chosen.0, now, ageing)
        {
            chosen = aged;
            self.last_choice = Choice::ByAge;
        } else {
            self.last_choice = Choice::ByPriority;
        }
        self.keys.remove(&chosen).map(|(key, _)| key)
    }

    /// Of the first keys of the priorities below `priority` that have waited for `ageing`, the one that came first.
    fn oldest_below(&self, priority: Priority, now: Instant, ageing: Duration) -> Option<(Priority, u64)> {
        let lower = [Priority::Retry, Priority::Backlog]
            .into_iter()
            .filter(|lower| *lower > priority);
        let firsts = lower.filter_map(|lower| self.keys.range((lower, 0)..=(lower, u64::MAX)).next());
        let aged = firsts.filter(|(_, (_, since))| now - *since >= ageing);
        aged.map(|(rank, _)| *rank).min_by_key(|(_, number)| *number)
    }
}
