//! Which failed requests are sent again, and when.
//!
//! The project's brief requires the `backoff` crate, which is unmaintained (RUSTSEC-2025-0012). It is used in this
//! file alone, so that no other library depends on it and it is easy to replace.

use std::time::Duration;

use backoff::backoff::Backoff;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};
use oarsman_core::{ApiError, Priority, Request};

/// Few, since the controllers retry whole syncs.
const RETRIES: u32 = 3;
const THROTTLED_RETRIES: u32 = 10;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct Retries {
    made: u32,
    delays: Option<ExponentialBackoff>,
}

impl Retries {
    pub fn new() -> Self {
        Self { made: 0, delays: None }
    }

    /// The wait before `request` is sent again, if it should be.
    pub fn after(&mut self, request: &Request, error: &ApiError, retry_after: Option<Duration>) -> Option<Duration> {
        if request.priority == Priority::Urgent {
            return None;
        }
        let allowed = match error {
            // Neither was acted on, so any request is safe to repeat.
            ApiError::Throttled(_) => THROTTLED_RETRIES,
            ApiError::Unreachable(_) => RETRIES,
            ApiError::OutcomeUnknown(_) if !request.is_write() => RETRIES,
            _ => 0,
        };
        self.made += 1;
        if self.made > allowed {
            return None;
        }
        let delays = self.delays.get_or_insert_with(|| {
            (ExponentialBackoffBuilder::new()
                .with_initial_interval(Duration::from_millis(100))
                .with_multiplier(2.0))
            .with_max_interval(Duration::from_secs(2))
            .with_max_elapsed_time(None)
            .build()
        });
        delays
            .next_backoff()
            .max(retry_after.map(|wait| wait.min(LONGEST_RETRY_AFTER)))
    }
}
