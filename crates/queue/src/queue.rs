//! The state machine behind a lock, with tokio's clock and wake-ups.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::metrics::{Measured, QueueMetrics, Reading, Timings};
use crate::state::State;
use crate::{Key, Priority, RateLimiter};

/// Delays are cut to this, since `Instant` arithmetic can overflow.
const LONGEST_DELAY: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// A queue of keys, by default first in, first out, in which a key waits at most once and has at most one worker.
///
/// Clones share one queue. There is no background task: timers run inside [`get`](Self::get).
pub struct WorkQueue<K>(Arc<Shared<K>>);

/// A key that is being worked on. Dropping it ends the work; if the key was added meanwhile, it then waits again.
#[must_use = "dropping the item ends the work on its key"]
pub struct Item<K: Key> {
    key: K,
    queue: WorkQueue<K>,
}

struct Shared<K> {
    state: Mutex<State<K>>,
    limiter: Mutex<Box<dyn RateLimiter<K>>>,
    changed: Notify,
    timings: Timings,
}

impl<K: Key> WorkQueue<K> {
    /// An empty queue whose retries are paced by `limiter`.
    pub fn new(limiter: impl RateLimiter<K>) -> Self {
        Self(Arc::new(Shared {
            state: Mutex::new(State::new()),
            limiter: Mutex::new(Box::new(limiter)),
            changed: Notify::new(),
            timings: Timings::new(),
        }))
    }

    /// Reports this queue under the label `name` for as long as it exists.
    pub fn with_metrics(self, metrics: &QueueMetrics, name: &str) -> Self {
        metrics.watch(name, Arc::downgrade(&self.0) as _);
        self
    }

    /// Sorts keys into groups, which take turns, so that one with many keys holds up no other. `group_of` runs under
    /// the queue's lock.
    pub fn with_groups<G: Hash>(self, group_of: impl Fn(&K) -> G + Send + 'static) -> Self {
        let number_of = move |key: &K| BuildHasherDefault::<DefaultHasher>::new().hash_one(group_of(key));
        self.0.state.lock().group_of = Some(Box::new(number_of));
        self
    }

    /// Hands out the keys of each group by their [`Priority`]. So that none starves, those that have waited for
    /// `ageing` get every other turn.
    pub fn with_priorities(self, ageing: Duration) -> Self {
        self.0.state.lock().ageing = Some(ageing);
        self
    }

    /// Queues `key` unless it already waits. A pending delayed add stays pending.
    pub fn add(&self, key: K) {
        self.add_as(key, Priority::Fresh);
    }

    /// As [`add`](Self::add), with another priority. A key that is added again keeps the more urgent one.
    pub fn add_as(&self, key: K, priority: Priority) {
        if self.0.state.lock().add(key, priority, Instant::now()) {
            self.0.changed.notify_waiters();
        }
    }

    /// Queues `key` after `delay`. Of two pending delays for one key, only the earlier is kept.
    pub fn add_after(&self, key: K, delay: Duration) {
        self.add_after_as(key, delay, Priority::Fresh);
    }

    /// As [`add_after`](Self::add_after), with another priority.
    pub fn add_after_as(&self, key: K, delay: Duration, priority: Priority) {
        let now = Instant::now();
        let mut state = self.0.state.lock();
        state.retries += 1;
        let wake = if delay.is_zero() {
            state.add(key, priority, now)
        } else {
            state.promote(now) | state.add_at(key, priority, now + delay.min(LONGEST_DELAY))
        };
        drop(state);
        if wake {
            self.0.changed.notify_waiters();
        }
    }

    /// Counts a failure of `key` and queues it as a retry after the limiter's delay, which is returned.
    pub fn add_rate_limited(&self, key: K) -> Duration {
        let delay = self.0.limiter.lock().when(&key, Instant::now()).min(LONGEST_DELAY);
        self.add_after_as(key, delay, Priority::Retry);
        delay
    }

    /// Clears the failures counted for `key`.
    pub fn forget(&self, key: &K) {
        self.0.limiter.lock().forget(key);
    }

    /// The failures counted for `key` since it was last forgotten.
    pub fn num_requeues(&self, key: &K) -> u32 {
        self.0.limiter.lock().num_requeues(key)
    }

    /// Waits for a key. Returns `None` once the queue is shut down and nothing waits. Cancelling loses nothing.
    pub async fn get(&self) -> Option<Item<K>> {
        self.get_where(|_| true).await
    }

    /// As [`get`](Self::get), but passes over the groups that are not open. They keep their turn.
    ///
    /// `is_open` is shown one key of a group, under the queue's lock, and is asked again only when the queue changes.
    /// If a group opens for another reason, call this anew.
    pub async fn get_where(&self, is_open: impl Fn(&K) -> bool) -> Option<Item<K>> {
        loop {
            let changed = self.0.changed.notified();
            let next_due = {
                let mut state = self.0.state.lock();
                if let Some((key, waited)) = state.take(Instant::now(), &is_open) {
                    self.0.timings.queued.observe(waited.as_secs_f64());
                    return Some(Item {
                        key,
                        queue: self.clone(),
                    });
                }
                if state.is_exhausted() {
                    return None;
                }
                state.next_due()
            };
            match next_due {
                Some(due) => drop(timeout_at(due, changed).await),
                None => changed.await,
            }
        }
    }

    /// How many keys a worker could take now.
    pub fn len(&self) -> usize {
        self.0.reading().depth
    }

    /// How many of those are in the group of `key`.
    pub fn len_of_group(&self, key: &K) -> usize {
        let mut state = self.0.state.lock();
        state.promote(Instant::now());
        state.len_of_group(key)
    }

    /// Whether a worker would have to wait.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How long the oldest outstanding [`Item`] has been held.
    pub fn longest_running(&self) -> Duration {
        self.0.reading().longest
    }

    /// Ignores further adds and drops pending delays. Keys that already wait are still handed out.
    pub fn shut_down(&self) {
        self.0.state.lock().shut_down(Instant::now());
        self.0.changed.notify_waiters();
    }

    /// Shuts down, then waits until the workers have taken and finished every waiting key.
    pub async fn shut_down_with_drain(&self) {
        self.shut_down();
        loop {
            let changed = self.0.changed.notified();
            if self.0.state.lock().is_drained() {
                return;
            }
            changed.await;
        }
    }
}

impl<K: Key> Item<K> {
    /// The key to work on.
    pub fn key(&self) -> &K {
        &self.key
    }
}

impl<K: Key> Drop for Item<K> {
    fn drop(&mut self) {
        let shared = &self.queue.0;
        let worked = shared.state.lock().done(&self.key, Instant::now());
        shared.timings.worked.observe(worked.as_secs_f64());
        shared.changed.notify_waiters();
    }
}

impl<K: Key> Measured for Shared<K> {
    fn reading(&self) -> Reading {
        let now = Instant::now();
        let mut state = self.state.lock();
        // No wake-up is owed: an idle worker is already waiting for this very timer.
        state.promote(now);
        Reading {
            depth: state.len(),
            adds: state.adds,
            retries: state.retries,
            unfinished: state.work_ages(now).sum(),
            longest: state.work_ages(now).max().unwrap_or_default(),
        }
    }

    fn timings(&self) -> &Timings {
        &self.timings
    }
}

impl<K> Clone for WorkQueue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Key> fmt::Debug for WorkQueue<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkQueue")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::{encoding::text::encode, registry::Registry};
    use tokio::time::timeout;

    use super::*;
    use crate::Exponential;

    const SECOND: Duration = Duration::from_secs(1);

    fn queue() -> WorkQueue<&'static str> {
        WorkQueue::new(Exponential::new(SECOND, 60 * SECOND))
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_added_while_in_progress_waits_for_its_worker() {
        let queue = queue();
        queue.add("a");
        let item = queue.get().await.unwrap();
        queue.add("a");
        assert!(timeout(SECOND, queue.get()).await.is_err());
        let (again, ()) = tokio::join!(biased; queue.get(), async { drop(item) });
        assert_eq!(*again.unwrap().key(), "a");
    }

    #[tokio::test(start_paused = true)]
    async fn a_cancelled_get_leaves_the_delayed_key_for_the_next() {
        let queue = queue();
        let start = Instant::now();
        queue.add_after("a", 5 * SECOND);
        queue.add_after("never", Duration::MAX);
        assert!(timeout(SECOND, queue.get()).await.is_err());
        assert_eq!(*queue.get().await.unwrap().key(), "a");
        assert_eq!(start.elapsed(), 5 * SECOND);
    }

    #[tokio::test(start_paused = true)]
    async fn a_sooner_timer_wakes_a_waiting_worker() {
        let queue = queue();
        let start = Instant::now();
        queue.add_after("late", 60 * SECOND);
        let (item, _) = tokio::join!(biased; queue.get(), async { queue.add_rate_limited("soon") });
        assert_eq!((*item.unwrap().key(), start.elapsed()), ("soon", SECOND));
        assert_eq!(queue.num_requeues(&"soon"), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn draining_waits_for_queued_and_running_work() {
        let queue = queue();
        queue.add("a");
        queue.add("b");
        let first = queue.get().await.unwrap();
        assert!(timeout(SECOND, queue.shut_down_with_drain()).await.is_err());
        queue.add("ignored");
        drop(first);
        assert_eq!(*queue.get().await.unwrap().key(), "b");
        queue.shut_down_with_drain().await;
        assert!(queue.get().await.is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn metrics_carry_client_gos_names() {
        let mut registry = Registry::default();
        let queue = queue().with_metrics(&QueueMetrics::register(&mut registry), "q");
        queue.add("a");
        queue.add("b");
        let _item = queue.get().await;
        tokio::time::advance(2 * SECOND).await;
        let mut text = String::new();
        encode(&mut text, &registry).unwrap();
        for line in [
            r#"workqueue_depth{name="q"} 1"#,
            r#"workqueue_adds_total{name="q"} 2"#,
            r#"workqueue_longest_running_processor_seconds{name="q"} 2"#,
            r#"workqueue_queue_duration_seconds_count{name="q"} 1"#,
        ] {
            assert!(text.contains(line), "{line} is missing from {text}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_group_that_is_passed_over_keeps_its_turn() {
        let queue = WorkQueue::new(crate::default_limiter()).with_groups(|key: &u32| key / 10);
        for key in [10, 11, 20, 21] {
            queue.add(key);
        }
        assert_eq!(*queue.get_where(|key| *key >= 20).await.unwrap().key(), 20);
        assert_eq!((queue.len_of_group(&19), queue.len_of_group(&29)), (2, 1));
        assert_eq!(*queue.get().await.unwrap().key(), 10);
    }
}
