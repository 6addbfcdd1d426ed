//! The request budget.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use tokio::time::Instant;

const LONGEST_GATHERING: Duration = Duration::from_millis(200);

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

pub(crate) struct Bucket {
    limiter: RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<Duration>>,
    quota: Quota,
}

impl Bucket {
    pub fn new(limit: RequestLimit) -> Self {
        Self {
            limiter: RateLimiter::direct_with_clock(limit.0, TokioClock(Instant::now())),
            quota: limit.0,
        }
    }

    /// Takes a token, or says how long it is until the next.
    pub fn take(&self) -> Result<(), Duration> {
        self.limiter
            .check()
            .map_err(|empty| empty.wait_time_from(self.limiter.clock().now()))
    }

    /// How long to let tokens gather for this many more requests. The bucket never fills meanwhile, so none is lost.
    pub fn time_to_gather(&self, requests: usize) -> Duration {
        let tokens = u32::try_from(requests).unwrap_or(u32::MAX);
        let tokens = tokens.min(self.quota.burst_size().get() / 2);
        LONGEST_GATHERING.min(self.quota.replenish_interval() * tokens)
    }
}
