//! The order in which waiting keys are handed out: groups take turns, and within a group priorities decide.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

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
    /// Only groups with a waiting key are in it.
    groups: HashMap<u64, Group<K>>,
    /// Exactly those groups, with the one whose turn it is in front.
    turns: VecDeque<u64>,
    pushed: u64,
    len: usize,
}

struct Group<K> {
    /// Each key with the time at which it began to wait.
    keys: BTreeMap<(Priority, u64), (K, Instant)>,
    last_turn: Turn,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    ByPriority,
    ByAge,
}

impl<K> Order<K> {
    pub fn new() -> Self {
        Self {
            groups: HashMap::new(),
            turns: VecDeque::new(),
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
        let waiting = self.groups.entry(group).or_insert_with(|| {
            self.turns.push_back(group);
            Group {
                keys: BTreeMap::new(),
                last_turn: Turn::ByAge,
            }
        });
        waiting.keys.insert((priority, self.pushed), (key, since));
        Place {
            group,
            priority,
            number: self.pushed,
        }
    }

    /// Moves the key to a more urgent priority, among whose keys it ranks by when it first came.
    pub fn raise(&mut self, place: &mut Place, priority: Priority) {
        if priority < place.priority
            && let Some(group) = self.groups.get_mut(&place.group)
            && let Some(entry) = group.keys.remove(&(place.priority, place.number))
        {
            group.keys.insert((priority, place.number), entry);
            place.priority = priority;
        }
    }

    /// How many keys of this group wait.
    pub fn len_of(&self, group: u64) -> usize {
        self.groups.get(&group).map_or(0, |group| group.keys.len())
    }

    /// The next key of the first group that `is_open`. One that has waited for `ageing` no longer gives way for ever.
    pub fn pop(&mut self, now: Instant, ageing: Duration, is_open: impl Fn(&K) -> bool) -> Option<K> {
        let first_key = |id: &u64| Some(&self.groups.get(id)?.keys.values().next()?.0);
        let turn = self.turns.iter().position(|id| first_key(id).is_some_and(&is_open))?;
        let id = self.turns.remove(turn)?;
        let group = self.groups.get_mut(&id)?;
        let key = group.pop(now, ageing);
        if group.keys.is_empty() {
            self.groups.remove(&id);
        } else {
            self.turns.push_back(id);
        }
        self.len -= 1;
        key
    }
}

impl<K> Group<K> {
    /// Old keys get only every other turn. Otherwise a backlog would, once old, hold up fresh keys as in a plain queue.
    fn pop(&mut self, now: Instant, ageing: Duration) -> Option<K> {
        let mut chosen = *self.keys.keys().next()?;
        if self.last_turn == Turn::ByPriority
            && let Some(aged) = self.oldest_below(chosen.0, now, ageing)
        {
            chosen = aged;
            self.last_turn = Turn::ByAge;
        } else {
            self.last_turn = Turn::ByPriority;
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
