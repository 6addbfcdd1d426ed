//! The request budget, in which events give way to real work.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use oarsman_core::{ApiError, Priority, Request};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep};

/// While the budget is short, one request in this many may be an event.
const BACKGROUND_SHARE: u32 = 20;

/// A sustained rate of requests, and a burst on top.
#[derive(Clone, Copy, Debug)]
pub struct RequestLimit(Quota);

/// A rate or burst that is not positive, or a rate that is out of range.
#[derive(Debug, thiserror::Error)]
#[error("the request rate must be between 0.01 and 1000000 a second, and the burst at least 1")]
#[non_exhaustive]
pub struct InvalidLimit;

impl RequestLimit {
    /// As upstream's `--kube-api-qps` and `--kube-api-burst`.
    pub fn new(per_second: f64, burst: u32) -> Result<Self, InvalidLimit> {
        let period = (0.01..=1e6)
            .contains(&per_second)
            .then(|| Duration::from_secs_f64(1.0 / per_second));
        let quota = period
            .and_then(Quota::with_period)
            .zip(NonZeroU32::new(burst.min(1_000_000)));
        quota
            .map(|(quota, burst)| Self(quota.allow_burst(burst)))
            .ok_or(InvalidLimit)
    }
}

/// governor's own clock would not follow paused time.
#[derive(Clone)]
struct TokioClock(Instant);

impl Clock for TokioClock {
    type Instant = Duration;
    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}

pub(crate) struct Limiter {
    bucket: RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<Duration>>,
    period: Duration,
    /// governor keeps no line of its own; tokio's mutex is first come, first served.
    line: Mutex<()>,
    /// Held while waiting for a token. An event whose turn has come skips `line`, however long, and waits only here.
    head: Mutex<()>,
    since_background: AtomicU32,
    /// Someone has left the line.
    moved: Notify,
    waiting: AtomicU32,
}

/// A place in the line, which is given up even if the request is cancelled.
struct Place<'a>(&'a Limiter);

impl<'a> Place<'a> {
    fn take(limiter: &'a Limiter) -> Self {
        limiter.waiting.fetch_add(1, Ordering::SeqCst);
        Self(limiter)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Ordering::SeqCst);
        self.0.moved.notify_waiters();
    }
}

impl Limiter {
    pub fn new(limit: RequestLimit) -> Self {
        let bucket = RateLimiter::direct_with_clock(limit.0, TokioClock(Instant::now()));
        Self {
            bucket,
            period: limit.0.replenish_interval(),
            line: Mutex::new(()),
            head: Mutex::new(()),
            since_background: AtomicU32::new(0),
            moved: Notify::new(),
            waiting: AtomicU32::new(0),
        }
    }

    pub async fn admit(&self, request: &Request) -> Result<(), ApiError> {
        match request.priority {
            Priority::Urgent => return Ok(()),
            Priority::Background => {
                while self.since_background.load(Ordering::Relaxed) < BACKGROUND_SHARE - 1 {
                    let moved = self.moved.notified();
                    if self.waiting.load(Ordering::SeqCst) > 0 {
                        // A timer of its own would wake the process twice as often.
                        moved.await;
                    } else if self.bucket.check().is_ok() {
                        self.since_background.store(0, Ordering::Relaxed);
                        return Ok(());
                    } else {
                        sleep(self.period).await;
                    }
                }
                self.since_background.store(0, Ordering::Relaxed);
            }
            _ => drop(
                self.since_background
                    .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_add(1)),
            ),
        }
        let _place = Place::take(self);
        let _first = if request.priority == Priority::Background {
            None
        } else {
            Some(self.line.lock().await)
        };
        let _head = self.head.lock().await;
        loop {
            request.check_fence()?;
            match self.bucket.check() {
                Ok(()) => return Ok(()),
                Err(empty) => sleep(empty.wait_time_from(self.bucket.clock().now())).await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use oarsman_core::{ObjectKey, ResourceType};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn events_get_a_small_share_of_a_short_budget_and_all_of_an_idle_one() {
        let limiter = Limiter::new(RequestLimit::new(20.0, 1).unwrap());
        let work = Cell::new(0);
        let events = Cell::new(0);
        let send = async |priority, count: &Cell<u32>| loop {
            let request = Request::get(&ResourceType::POD, &ObjectKey::new("a", "b")).with_priority(priority);
            limiter.admit(&request).await.unwrap();
            count.set(count.get() + 1);
        };
        let window = Duration::from_secs(10);
        let workers = futures::future::join_all((0..160).map(|_| send(Priority::Normal, &work)));
        let both = futures::future::join(workers, send(Priority::Background, &events));
        let _ = tokio::time::timeout(window, both).await;
        assert_eq!((work.get() + events.get(), events.take()), (201, 10));
        let _ = tokio::time::timeout(window, send(Priority::Background, &events)).await;
        assert!(events.get() >= 199, "{}", events.get());
    }
}
