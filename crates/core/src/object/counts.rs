//! Between the API's 32-bit counters and lengths, without overflow, and counts in words.

/// A length as a status counter.
pub fn counter(length: usize) -> i32 {
    i32::try_from(length).unwrap_or(i32::MAX)
}

/// A count from a spec or status as a length. Negative ones, which the server refuses, read as 0.
pub fn length(count: i32) -> usize {
    usize::try_from(count).unwrap_or(0)
}

/// For `skip_serializing_if` on counters that the server omits at 0.
pub fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// `1 pod`, `2 pods`.
pub fn plural(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

/// `pod a`, or `pods a, b, c and 4 more`.
pub fn name_some(noun: &str, mut names: Vec<&str>) -> String {
    const NAMED: usize = 3;
    names.sort_unstable();
    match names.len() {
        1 => format!("{noun} {}", names[0]),
        ..=NAMED => format!("{noun}s {}", names.join(", ")),
        total => format!("{noun}s {} and {} more", names[..NAMED].join(", "), total - NAMED),
    }
}
