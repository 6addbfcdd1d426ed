//! The one source of wall time.

use std::time::SystemTime;

use tokio::time::Instant;

use crate::object::Time;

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
}
