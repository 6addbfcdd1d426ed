//! Wall time with arithmetic that cannot overflow.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::protobuf::{Field, Malformed, Merge, message};
use super::text::Text;

const MICROS: i64 = 1_000_000;

/// Microseconds since the Unix epoch. It is written to the second, as the API stores it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    /// This many seconds after the Unix epoch.
    pub const fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(MICROS))
    }

    /// The whole seconds since the Unix epoch.
    pub fn unix_seconds(self) -> i64 {
        self.0.div_euclid(MICROS)
    }

    pub(crate) fn micros(self) -> i64 {
        self.0
    }

    /// What the API server would hand back.
    pub fn whole_seconds(self) -> Self {
        Self::from_seconds(self.unix_seconds())
    }

    /// The time since `earlier`, or zero if that is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    /// With exactly six fractional digits, as Leases need.
    pub fn to_micro_string(self) -> String {
        format!("{:.6}", self.timestamp())
    }

    fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or(if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX })
    }
}

fn micros(duration: Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
}

impl oarsman_cron::UnixTime for Time {
    fn from_seconds(seconds: i64) -> Self {
        Self::from_seconds(seconds)
    }

    fn unix_seconds(self) -> i64 {
        self.unix_seconds()
    }
}

impl Add<Duration> for Time {
    type Output = Self;
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(micros(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()))
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        time.timestamp().into()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.timestamp())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let timestamp: Timestamp = Text::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)?;
        Ok(Self(timestamp.as_microsecond()))
    }
}

impl Merge<'_> for Option<Time> {
    /// An empty message is what JSON writes as `null`.
    fn merge(&mut self, field: Field<'_>) -> Result<(), Malformed> {
        #[derive(Default)]
        struct Wire {
            seconds: i64,
        }
        message!(Wire { 1 seconds });

        let message = field.message()?;
        let Wire { seconds } = message.read()?;
        *self = (!message.0.is_empty()).then(|| Time::from_seconds(seconds));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_duration_can_be_added_and_printed() {
        let far = Time::from_seconds(1) + Duration::MAX;
        assert!(far.to_string().starts_with("9999-"));
        assert_eq!(Time::default().since(far), Duration::ZERO);
    }

    #[test]
    fn times_are_written_to_the_second_and_leases_to_the_microsecond() {
        let time: Time = serde_json::from_str(r#""2026-01-02T03:04:05.5Z""#).unwrap();
        assert_eq!(time.to_string(), "2026-01-02T03:04:05Z");
        assert_eq!(time.to_micro_string(), "2026-01-02T03:04:05.500000Z");
    }
}
