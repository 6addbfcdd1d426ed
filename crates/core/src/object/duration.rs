//! Durations as kubectl writes them: `30s`, `5m`, `1h30m`, `1.5h`.

use std::time::Duration;

pub use oarsman_cron::parse_duration;

/// A count of seconds from a spec. Negative ones, which the server refuses, read as 0.
pub fn seconds(count: impl Into<i64>) -> Duration {
    Duration::from_secs(count.into().max(0).unsigned_abs())
}

/// `base` doubled `times` over, up to `max`.
pub fn doubled(base: Duration, times: u32, max: Duration) -> Duration {
    (0..times.min(128))
        .fold(base, |delay, _| delay.saturating_mul(2))
        .min(max)
}

/// To the millisecond below a second, and otherwise rounded up to the second.
pub fn format_duration(duration: Duration) -> String {
    if (1..1000).contains(&duration.as_millis()) {
        return format!("{}ms", duration.as_millis());
    }
    let seconds = duration.as_millis().div_ceil(1000);
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let text: String = parts
        .iter()
        .filter(|part| part.0 > 0)
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect();
    if text.is_empty() { "0s".into() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_in_kubectl() {
        for (text, shown) in [
            ("30s", "30s"),
            ("1h30m", "1h30m"),
            ("1.5h", "1h30m"),
            ("250ms", "250ms"),
            ("0", "0s"),
        ] {
            assert_eq!(parse_duration(text).map(format_duration).as_deref(), Ok(shown));
        }
        for text in [
            "",
            "5",
            "m",
            "-1s",
            "1d",
            "1 s",
            "1s2",
            "1e3s",
            "9999999999999999999999h",
            "1..2s",
        ] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
