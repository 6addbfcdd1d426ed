//! Time zones, and times in words.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::time::{UnixTime, timestamp};

/// A time zone of the IANA database. Parse one from its name, such as `Europe/Berlin`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone(pub(crate) TimeZone);

/// The database has no zone of this name.
#[derive(Clone, Debug, thiserror::Error)]
#[error("unknown time zone {0:?}; expected a name such as Europe/Berlin")]
pub struct UnknownZone(String);

impl Zone {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self(TimeZone::UTC);

    /// The one that `TZ` or `/etc/localtime` names. Without either it is UTC, as for a program in Go.
    pub fn of_process() -> Self {
        TimeZone::try_system().map_or(Self::UTC, Self)
    }

    /// Such as `2026-06-01 02:00 CEST`.
    pub fn in_words(&self, time: impl UnixTime) -> String {
        let has_seconds = time.unix_seconds() % 60 != 0;
        self.format(time, if has_seconds { "%F %T %Z" } else { "%F %R %Z" })
    }

    /// Such as `2026-06-01T02:00:00+02:00`.
    pub fn rfc_3339(&self, time: impl UnixTime) -> String {
        if self.0.to_offset(timestamp(time)).is_zero() {
            return timestamp(time).to_string();
        }
        self.format(time, "%FT%T%:z")
    }

    /// Such as `Mon, 01 Jun 2026 02:00:00 +0200`.
    pub fn rfc_2822(&self, time: impl UnixTime) -> String {
        self.format(time, "%a, %d %b %Y %T %z")
    }

    /// Reads `2026-06-01` or `2026-06-01T02:00` in this zone, or a time with an offset of its own. The error is a
    /// sentence for the user.
    pub fn parse_time<T: UnixTime>(&self, text: &str) -> Result<T, String> {
        let in_this_zone = || self.0.to_timestamp(text.parse().ok()?).ok();
        let instant = text.parse::<Timestamp>().ok().or_else(in_this_zone);
        let seconds = instant.map(Timestamp::as_second).filter(|seconds| *seconds >= 0);
        seconds
            .map(T::from_seconds)
            .ok_or_else(|| format!("{text:?} is not a date from 1970 on, such as 2026-10-25 or 2026-10-25T01:30"))
    }

    fn format(&self, time: impl UnixTime, pattern: &str) -> String {
        timestamp(time).to_zoned(self.0.clone()).strftime(pattern).to_string()
    }
}

impl FromStr for Zone {
    type Err = UnknownZone;

    fn from_str(name: &str) -> Result<Self, UnknownZone> {
        match TimeZone::get(name) {
            Ok(zone) if !zone.is_unknown() => Ok(Self(zone)),
            _ => Err(UnknownZone(name.into())),
        }
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.iana_name().unwrap_or("local time"))
    }
}
