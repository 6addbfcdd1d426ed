//! How long a failed key waits.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::Key;

/// Decides the delay of each retry.
pub trait RateLimiter<K>: Send + 'static {
    /// Counts one failure of `key` and returns its delay.
    fn when(&mut self, key: &K, now: Instant) -> Duration;
    /// Clears the failures of `key`.
    fn forget(&mut self, key: &K);
    /// The failures of `key` since it was last forgotten.
    fn num_requeues(&self, key: &K) -> u32;
}

/// client-go's default: per key 5 ms doubling to 1000 s, and overall 10 retries a second with a burst of 100.
pub fn default_limiter<K: Key>() -> impl RateLimiter<K> {
    MaxOf::new(
        Exponential::new(Duration::from_millis(5), Duration::from_secs(1000)),
        TokenBucket::new(Duration::from_millis(100), 100),
    )
}

/// A delay per key that doubles with each failure.
#[derive(Debug)]
pub struct Exponential<K> {
    base: Duration,
    max: Duration,
    failures: HashMap<K, u32>,
}

impl<K> Exponential<K> {
    /// The first failure waits `base`, and none waits longer than `max`.
    pub fn new(base: Duration, max: Duration) -> Self {
        Self {
            base,
            max,
            failures: HashMap::new(),
        }
    }
}

impl<K: Key> RateLimiter<K> for Exponential<K> {
    fn when(&mut self, key: &K, _: Instant) -> Duration {
        let failures = self.failures.entry(key.clone()).or_default();
        let delay = (0..(*failures).min(128)).fold(self.base, |delay, _| delay.saturating_mul(2));
        *failures = failures.saturating_add(1);
        delay.min(self.max)
    }

    fn forget(&mut self, key: &K) {
        self.failures.remove(key);
    }

    fn num_requeues(&self, key: &K) -> u32 {
        self.failures.get(key).copied().unwrap_or(0)
    }
}

/// One budget for all keys. Each retry reserves a token and waits until that token exists.
#[derive(Debug)]
pub struct TokenBucket {
    interval: Duration,
    capacity: Duration,
    /// The time it takes to refill every token drawn, as of `updated`.
    debt: Duration,
    updated: Option<Instant>,
}

impl TokenBucket {
    /// A full bucket of `burst` tokens that gains one every `interval`.
    pub fn new(interval: Duration, burst: u32) -> Self {
        Self {
            interval,
            capacity: interval.saturating_mul(burst),
            debt: Duration::ZERO,
            updated: None,
        }
    }
}

impl<K> RateLimiter<K> for TokenBucket {
    fn when(&mut self, _: &K, now: Instant) -> Duration {
        let elapsed = now - self.updated.replace(now).unwrap_or(now);
        self.debt = self.debt.saturating_sub(elapsed).saturating_add(self.interval);
        self.debt.saturating_sub(self.capacity)
    }

    fn forget(&mut self, _: &K) {}

    fn num_requeues(&self, _: &K) -> u32 {
        0
    }
}

/// The longer delay of two limiters. Nest it for more.
#[derive(Debug)]
pub struct MaxOf<A, B>(A, B);

impl<A, B> MaxOf<A, B> {
    /// Both limiters count every failure.
    pub fn new(first: A, second: B) -> Self {
        Self(first, second)
    }
}

impl<K, A: RateLimiter<K>, B: RateLimiter<K>> RateLimiter<K> for MaxOf<A, B> {
    fn when(&mut self, key: &K, now: Instant) -> Duration {
        self.0.when(key, now).max(self.1.when(key, now))
    }

    fn forget(&mut self, key: &K) {
        self.0.forget(key);
        self.1.forget(key);
    }

    fn num_requeues(&self, key: &K) -> u32 {
        self.0.num_requeues(key).max(self.1.num_requeues(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_per_key_and_start_again_once_forgotten() {
        let mut limiter = default_limiter();
        let now = Instant::now();
        let delays = ["a", "a", "b", "a"].map(|key| limiter.when(&key, now).as_millis());
        assert_eq!(delays, [5, 10, 5, 20]);
        limiter.forget(&"a");
        assert_eq!((limiter.num_requeues(&"a"), limiter.num_requeues(&"b")), (0, 1));
    }

    #[test]
    fn a_long_run_of_failures_does_not_overflow() {
        let mut limiter = Exponential::new(Duration::from_nanos(1), Duration::MAX);
        assert_eq!(
            (0..300).map(|_| limiter.when(&(), Instant::now())).last(),
            Some(Duration::MAX)
        );
    }

    #[test]
    fn an_empty_bucket_reserves_future_tokens_and_refills() {
        let mut bucket = TokenBucket::new(Duration::from_secs(1), 2);
        let now = Instant::now();
        assert_eq!([0; 4].map(|key| bucket.when(&key, now).as_secs()), [0, 0, 1, 2]);
        assert_eq!(
            [0; 3].map(|key| bucket.when(&key, now + Duration::from_secs(60)).as_secs()),
            [0, 0, 1]
        );
    }
}
