//! Decides what becomes of each event: a new Event, a higher count, or nothing.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroUsize;
use std::time::Duration;

use lru::LruCache;

use super::{Budget, EventType};
use crate::object::Time;

const ENTRIES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
const SIMILAR_MESSAGES: usize = 10;
const SIMILAR_GAP: Duration = Duration::from_secs(600);
const SPAM_BURST: u32 = 25;
const SPAM_REFILL: Duration = Duration::from_secs(300);

/// Keys are hashes, to keep the tables small; a collision would only merge two events.
pub(super) struct Correlator {
    similar: LruCache<u64, Similar>,
    series: LruCache<u64, Series>,
    /// When each object's budget will be full again.
    budgets: LruCache<u64, Time>,
    last_id: i128,
}

struct Similar {
    messages: Vec<u64>,
    last: Time,
}

/// One Event object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Series {
    /// Nanoseconds since the epoch, unique within this process.
    pub id: i128,
    pub first: Time,
    pub count: u32,
}

impl Correlator {
    pub fn new() -> Self {
        let similar = LruCache::new(ENTRIES);
        let series = LruCache::new(ENTRIES);
        let budgets = LruCache::new(ENTRIES);
        Self {
            similar,
            series,
            budgets,
            last_id: 0,
        }
    }

    /// The Event to write and its message, unless the object has used up its budget.
    pub fn admit(
        &mut self,
        uid: &str,
        budget: Budget,
        kind: EventType,
        reason: &str,
        message: String,
        now: Time,
    ) -> Option<(Series, String)> {
        let group = hash((uid, kind, reason));
        let exact = hash((uid, kind, reason, &message));
        let (key, message) = if self.is_one_of_many(group, exact, now) {
            (group, format!("(combined from similar events): {message}"))
        } else {
            (exact, message)
        };
        self.last_id = (i128::from(now.micros()) * 1000).max(self.last_id + 1);
        let series = self.series.get_or_insert_mut(key, || Series {
            id: self.last_id,
            first: now,
            count: 0,
        });
        series.count = series.count.saturating_add(1);

        let full_at = self.budgets.get_or_insert_mut(hash((uid, budget, kind)), || now);
        let after = (*full_at).max(now) + SPAM_REFILL;
        (after.since(now) <= SPAM_REFILL * SPAM_BURST).then(|| {
            *full_at = after;
            (*series, message)
        })
    }

    fn is_one_of_many(&mut self, group: u64, message: u64, now: Time) -> bool {
        let similar = self.similar.get_or_insert_mut(group, || Similar {
            messages: Vec::new(),
            last: now,
        });
        if now.since(std::mem::replace(&mut similar.last, now)) > SIMILAR_GAP {
            similar.messages.clear();
        }
        if !similar.messages.contains(&message) {
            similar.messages.push(message);
        }
        let many = similar.messages.len() >= SIMILAR_MESSAGES;
        if many {
            similar.messages.remove(0);
        }
        many
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit(correlator: &mut Correlator, message: u32, second: i64) -> Option<(Series, String)> {
        correlator.admit(
            "uid",
            Budget::Ordinary,
            EventType::Normal,
            "Reason",
            message.to_string(),
            Time::from_seconds(second),
        )
    }

    #[test]
    fn a_repeat_raises_the_count_of_the_first_event() {
        let correlator = &mut Correlator::new();
        let [first, other, repeat] = [1, 2, 1].map(|message| admit(correlator, message, 0).unwrap().0);
        assert_eq!((repeat.id, repeat.count), (first.id, 2));
        assert_ne!(other.id, first.id);
    }

    #[test]
    fn similar_events_fold_and_then_run_out_of_budget() {
        let correlator = &mut Correlator::new();
        let sent: Vec<_> = (0..40).filter_map(|message| admit(correlator, message, 0)).collect();
        assert_eq!((sent.len(), sent[8].1.as_str()), (25, "8"));
        assert_eq!(
            (sent[24].0.count, sent[24].1.as_str()),
            (16, "(combined from similar events): 24")
        );
        assert!(admit(correlator, 40, 299).is_none());
        assert!(admit(correlator, 41, 300).is_some());
    }
}
