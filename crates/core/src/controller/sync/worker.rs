//! Workers: they take keys from a queue, sync them and decide when they run again.

use std::collections::HashMap;
use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use oarsman_queue::{Key, Priority, WorkQueue};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{debug, error, warn};

use super::dispatcher::{Dispatcher, RunningSync};
use crate::api::{ApiError, ErrorClass, Retry};

/// An outage is no fault of the key's, so it earns no growing delay that would outlast the outage.
const OUTAGE_RETRY: Duration = Duration::from_secs(1);
/// A conflict or a 404 is routine, until more syncs than this have failed in a row.
const ROUTINE_CONFLICTS: u32 = 3;

/// How a sync ended, and when the key should run again.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Outcome {
    result: Ending,
    wake_after: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
enum Ending {
    Done,
    Skipped,
    Failed(Retry, String),
}

impl Outcome {
    /// Success. The key's failures are forgotten.
    pub fn done() -> Self {
        Self {
            result: Ending::Done,
            wake_after: None,
        }
    }

    /// Nothing was attempted, so the key's failures neither grow nor are forgotten.
    pub fn skipped() -> Self {
        Self {
            result: Ending::Skipped,
            wake_after: None,
        }
    }

    /// Failure. The key is retried after the rate limiter's delay.
    pub fn failed(error: impl Display) -> Self {
        Self {
            result: Ending::Failed(Retry::WithBackoff, error.to_string()),
            wake_after: None,
        }
    }

    /// Also run the key again after at most `delay`. On a failure this caps the retry delay.
    pub fn wake_after(mut self, delay: Duration) -> Self {
        self.wake_after = Some(self.wake_after.map_or(delay, |other| other.min(delay)));
        self
    }

    pub(crate) fn wake_after_some(self, delay: Option<Duration>) -> Self {
        match delay {
            Some(delay) => self.wake_after(delay),
            None => self,
        }
    }

    pub(crate) fn of_class(class: ErrorClass, error: impl Display) -> Self {
        let result = Ending::Failed(class.handling().retry, error.to_string());
        Self {
            result,
            wake_after: None,
        }
    }
}

impl From<&ApiError> for Outcome {
    fn from(error: &ApiError) -> Self {
        Self::of_class(error.class(), error)
    }
}

/// Runs `sync` on up to `workers` keys at once, until `stop` completes or the queue shuts down. Syncs in progress
/// finish first.
///
/// A sync that fails while its key's retry is still pending, because an event woke it early, keeps that retry and
/// does not lengthen the next. A panic fails that one sync.
pub async fn run_workers<K, F, Fut>(queue: &WorkQueue<K>, workers: usize, stop: impl Future<Output = ()>, sync: F)
where
    K: Key + Display,
    F: Fn(K) -> Fut,
    Fut: Future<Output = Outcome>,
{
    run_dispatched(&Dispatcher::fixed(queue, workers), stop, sync).await;
}

/// As [`run_workers`], with a [`Dispatcher`] to say how many keys are synced at once.
pub async fn run_dispatched<K, F, Fut>(dispatcher: &Dispatcher<K>, stop: impl Future<Output = ()>, sync: F)
where
    K: Key + Display,
    F: Fn(K) -> Fut,
    Fut: Future<Output = Outcome>,
{
    run_workers_for(None, dispatcher, stop, sync).await;
}

/// Logs `kind` beside each key.
pub(crate) async fn run_workers_for<K: Key + Display, Fut: Future<Output = Outcome>>(
    kind: Option<&str>,
    dispatcher: &Dispatcher<K>,
    stop: impl Future<Output = ()>,
    sync: impl Fn(K) -> Fut,
) {
    let retries = Mutex::new(HashMap::new());
    let work = async |turn: RunningSync<K>| {
        let key = turn.key();
        let started = Instant::now();
        let attempt = AssertUnwindSafe(async { sync(key.clone()).await }).catch_unwind().await;
        let outcome = attempt.unwrap_or_else(|_| {
            error!(kind, object = %key, "the sync panicked; this is a bug");
            Outcome::failed("panicked")
        });
        requeue(kind, dispatcher.queue(), &mut retries.lock(), key, started, outcome);
    };
    let mut stop = std::pin::pin!(stop);
    let mut syncs = FuturesUnordered::new();
    loop {
        // A sync that makes no request never yields, and caches share this task.
        tokio::task::coop::consume_budget().await;
        // The syncs come first, so that a new one has made its first request before the dispatcher is asked again.
        tokio::select! {
            biased;
            Some(()) = syncs.next() => {}
            () = &mut stop => break,
            turn = dispatcher.next() => match turn {
                Some(turn) => syncs.push(work(turn)),
                None => break,
            },
        }
    }
    syncs.collect::<()>().await;
}

fn requeue<K: Key + Display>(
    kind: Option<&str>,
    queue: &WorkQueue<K>,
    retries: &mut HashMap<K, Instant>,
    key: &K,
    started: Instant,
    outcome: Outcome,
) {
    let now = Instant::now();
    let pending = retries.get(key).copied().filter(|due| *due > started);
    match (&outcome.result, pending) {
        (Ending::Done | Ending::Failed(Retry::Never, _), _) => {
            retries.remove(key);
            queue.forget(key);
        }
        (Ending::Skipped, _) => {}
        (Ending::Failed(Retry::Steadily, error), _) => {
            warn!(kind, object = %key, %error, "sync failed; the API server is unavailable");
            queue.add_after_as(key.clone(), OUTAGE_RETRY, Priority::Retry);
        }
        (Ending::Failed(_, error), Some(due)) => {
            debug!(kind, object = %key, %error, "early sync failed");
            queue.add_after_as(key.clone(), due - now, Priority::Retry);
        }
        (Ending::Failed(retry, error), None) => {
            let delay = queue.add_rate_limited(key.clone());
            retries.insert(key.clone(), now + delay);
            match retry {
                Retry::WithBackoff => warn!(kind, object = %key, %error, retry_in = ?delay, "sync failed"),
                _ if queue.num_requeues(key) > ROUTINE_CONFLICTS => {
                    warn!(kind, object = %key, %error, retry_in = ?delay, "sync keeps failing");
                }
                _ => debug!(kind, object = %key, %error, "sync was overtaken by another writer"),
            }
        }
    }
    match outcome.wake_after {
        Some(Duration::ZERO) => queue.add(key.clone()),
        Some(delay) => queue.add_after(key.clone(), delay),
        None => {}
    }
}

#[cfg(test)]
mod tests {
    use oarsman_queue::Exponential;
    use tokio::time::{interval, sleep};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// The seconds at which "a" was synced in the first `seconds`.
    async fn attempts(queue: &WorkQueue<&'static str>, seconds: u32, sync: fn() -> Outcome) -> Vec<u64> {
        let start = Instant::now();
        let times = Mutex::new(Vec::new());
        queue.add("a");
        run_workers(queue, 2, sleep(seconds * SECOND), |_| async {
            times.lock().push(start.elapsed().as_secs());
            sync()
        })
        .await;
        times.into_inner()
    }

    fn queue() -> WorkQueue<&'static str> {
        WorkQueue::new(Exponential::new(SECOND, 1000 * SECOND))
    }

    #[tokio::test(start_paused = true)]
    async fn syncs_woken_early_do_not_inflate_the_retry_delay() {
        let queue = queue();
        let events = async {
            let mut ticks = interval(SECOND / 10);
            for _ in 0..100 {
                ticks.tick().await;
                queue.add("a");
            }
        };
        let (times, ()) = tokio::join!(biased; attempts(&queue, 20, || Outcome::failed("no")), events);
        assert!(times.len() > 90);
        assert_eq!((queue.num_requeues(&"a"), times.last()), (5, Some(&15)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_is_retried_like_any_failure() {
        assert_eq!(attempts(&queue(), 10, || panic!("on purpose")).await, [0, 1, 3, 7]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_earns_no_back_off() {
        let outage = || Outcome::from(&ApiError::no_reply("cut"));
        assert_eq!(attempts(&queue(), 5, outage).await, [0, 1, 2, 3, 4]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_wake_time_caps_the_retry_delay() {
        let times = attempts(&queue(), 60, || Outcome::failed("no").wake_after(3 * SECOND)).await;
        assert!(
            times.len() > 19 && times.windows(2).all(|pair| pair[1] - pair[0] <= 3),
            "{times:?}"
        );
    }
}
