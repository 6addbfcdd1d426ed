//! The one source of wall time.

use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep};

use crate::object::Time;

/// How often wall time is compared with the timers' time, and by how much they may part in between.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
const DRIFT: Duration = Duration::from_secs(1);

/// Tells wall time: the system's, or one that follows tokio's clock and so can be paused.
#[derive(Clone, Copy, Debug)]
pub struct Clock(Option<(Time, Instant)>);

impl Clock {
    /// The system's clock.
    pub fn system() -> Self {
        Self(None)
    }

    /// A clock that reads `start` now and advances with tokio's.
    pub fn starting_at(start: SystemTime) -> Self {
        Self(Some((start.into(), Instant::now())))
    }

    /// The time now.
    #[expect(clippy::disallowed_methods, reason = "this is the clock")]
    pub fn now(&self) -> Time {
        match self.0 {
            Some((start, instant)) => start + instant.elapsed(),
            None => SystemTime::now().into(),
        }
    }

    /// Completes soon after the clock has been set forward, or the machine has slept. Every timer is then late.
    pub(crate) async fn stepped(&self) {
        match self.0 {
            Some(_) => std::future::pending().await,
            None => runs_ahead(|| self.now()).await,
        }
    }
}

async fn runs_ahead(wall_time: impl Fn() -> Time) {
    loop {
        let began = Instant::now();
        let before = wall_time();
        sleep(CHECK_INTERVAL).await;
        if wall_time().since(before) > began.elapsed() + DRIFT {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_step_forward_is_noticed_within_a_minute() {
        let start = Instant::now();
        let hour = Duration::from_secs(3600);
        let step = || if start.elapsed() > hour { hour } else { Duration::ZERO };
        runs_ahead(|| Time::default() + start.elapsed() + step()).await;
        assert_eq!(start.elapsed(), hour + CHECK_INTERVAL);
    }
}
