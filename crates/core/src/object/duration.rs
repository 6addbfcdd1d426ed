//! Durations as kubectl writes them: `30s`, `5m`, `1h30m`, `1.5h`.

use std::time::Duration;

const UNITS: [(&str, f64); 8] = [
    ("ns", 1e-9),
    ("us", 1e-6),
    ("µs", 1e-6),
    // The Greek letter, after the micro sign.
    ("\u{3bc}s", 1e-6),
    ("ms", 1e-3),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3600.0),
];

/// Reads a duration such as `1h30m`. The error is a sentence for the user.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    parse(text).ok_or_else(|| format!("{text:?} is not a duration such as 30s, 5m or 1h30m"))
}

fn parse(text: &str) -> Option<Duration> {
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    if text == "0" {
        return Some(Duration::ZERO);
    }
    let mut rest = text;
    let mut total = Duration::ZERO;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let scale = UNITS.iter().find(|(name, _)| *name == unit)?.1;
        total = total.checked_add(Duration::try_from_secs_f64(number.parse::<f64>().ok()? * scale).ok()?)?;
        rest = tail;
        if rest.is_empty() {
            // Go's durations end at 292 years, and so every sum of ours stays in range.
            return i64::try_from(total.as_nanos()).is_ok().then_some(total);
        }
    }
}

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
