//! How long a reflector waits after a failure, and the record from which health checks learn that it is failing.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::warn;

use crate::api::ApiError;
use crate::object::{ResourceType, doubled};

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Short, so that work resumes within seconds of an outage's end.
const LONGEST_RETRY: Duration = Duration::from_secs(2);
/// A missing permission, or a proxy that garbles watches, takes a person to mend.
const SLOW_RETRY: Duration = Duration::from_secs(30);

/// Set while every attempt fails.
pub(crate) type FailureRecord = Arc<Mutex<Option<Failing>>>;

#[derive(Clone, Copy)]
pub(crate) struct Failing {
    pub since: Instant,
    /// The server was last out of reach at this time. No restart of ours would cure that.
    pub last_outage: Instant,
}

#[derive(Default)]
pub(super) struct WatchBackoff {
    pub record: FailureRecord,
    /// 403s since a watch last opened.
    refusals: u32,
    /// Lists since a watch last opened. A server that lists and will not watch must not be listed again and again.
    lists: u32,
    /// Unreadable replies since a watch last ended cleanly. Each costs a list, whose success resets nothing.
    garbled: u32,
    last_watch: LastWatch,
    /// The failure last logged, and when.
    logged: Option<(String, Instant)>,
    /// What is lost without permission to watch, if one can do without.
    loss: Option<&'static str>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum LastWatch {
    #[default]
    Clean,
    /// It opened, and has not ended cleanly.
    Opened,
    /// As `Opened`, and another is being tried.
    Retrying,
}

impl WatchBackoff {
    pub fn new(loss: Option<&'static str>) -> Self {
        Self {
            loss,
            ..Self::default()
        }
    }

    pub fn listed(&mut self) {
        self.progressed();
        self.lists = self.lists.saturating_add(1);
    }

    /// An event has come.
    pub fn progressed(&self) {
        *self.record.lock() = None;
    }

    pub fn opening_watch(&mut self) {
        self.last_watch = if self.last_watch == LastWatch::Opened {
            LastWatch::Retrying
        } else {
            LastWatch::Clean
        };
    }

    pub fn watch_opened(&mut self) {
        // A watch that keeps opening and then breaking is not healthy for having opened.
        if self.last_watch == LastWatch::Clean {
            self.progressed();
        }
        self.last_watch = LastWatch::Opened;
        self.refusals = 0;
        self.lists = 0;
    }

    pub fn watch_ended_cleanly(&mut self) {
        self.progressed();
        *self = Self {
            record: self.record.clone(),
            ..Self::new(self.loss)
        };
    }

    /// Records and logs a failure, and returns how long to wait.
    pub fn failed(&mut self, resource: &ResourceType, error: &ApiError) -> Duration {
        let now = Instant::now();
        let mut failing = self.record.lock().unwrap_or(Failing {
            since: now,
            last_outage: now,
        });
        if error.is_outage() {
            failing.last_outage = now;
        }
        *self.record.lock() = Some(failing);

        let message = error.to_string();
        let is_repeat = self
            .logged
            .as_ref()
            .is_some_and(|(last, at)| *last == message && *at >= failing.since);
        if !is_repeat {
            if let (ApiError::Forbidden(_), Some(loss)) = (error, self.loss) {
                warn!("this credential may not list, watch {}, so {loss}", resource.plural());
            } else {
                warn!(resource = resource.plural(), %error, "cannot watch; trying again until it works");
            }
            self.logged = Some((message, now));
        }

        match error {
            // Counted apart from an outage, since a server that is starting refuses everyone for a moment.
            ApiError::Forbidden(_) => {
                self.refusals = self.refusals.saturating_add(1);
                doubled(FIRST_RETRY, self.refusals, SLOW_RETRY)
            }
            ApiError::Undecodable(_) => {
                self.garbled = self.garbled.saturating_add(1);
                doubled(FIRST_RETRY, self.garbled, SLOW_RETRY)
            }
            _ => {
                let for_outage = (now - failing.since).clamp(FIRST_RETRY, LONGEST_RETRY);
                for_outage.max(doubled(FIRST_RETRY, self.lists, SLOW_RETRY))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn lists_that_work_do_not_shorten_the_wait_for_a_watch_that_does_not() {
        let mut backoff = WatchBackoff::default();
        let throttled = ApiError::new(429, "TooManyRequests", "later");
        let mut wait = Duration::ZERO;
        for _ in 0..20 {
            backoff.listed();
            wait = backoff.failed(&ResourceType::POD, &throttled);
        }
        assert_eq!(wait, SLOW_RETRY);

        backoff.watch_opened();
        assert_eq!(backoff.failed(&ResourceType::POD, &throttled), FIRST_RETRY);
    }
}
