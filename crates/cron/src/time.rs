//! The caller's type for an instant.

use jiff::Timestamp;

/// An instant. Slots lie on whole seconds, so no more is asked of it.
pub trait UnixTime: Copy + Ord {
    /// This many seconds after the Unix epoch.
    fn from_seconds(seconds: i64) -> Self;

    /// The whole seconds since the Unix epoch.
    fn unix_seconds(self) -> i64;
}

impl UnixTime for i64 {
    fn from_seconds(seconds: i64) -> Self {
        seconds
    }

    fn unix_seconds(self) -> i64 {
        self
    }
}

/// Within the years that can be written.
pub(crate) fn timestamp(time: impl UnixTime) -> Timestamp {
    let seconds = time.unix_seconds().clamp(0, Timestamp::MAX.as_second());
    Timestamp::from_second(seconds).unwrap_or_default()
}
