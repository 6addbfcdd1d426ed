//! A number of pods that a spec gives as a count or as a percentage, such as `maxSurge`.

use serde::Deserialize;

/// `3`, or `"25%"`. One that the server would refuse reads as 0.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Amount {
    /// This many.
    Count(i32),
    /// Such as `25%`.
    Percent(String),
}

impl Amount {
    /// How many of `total` it is, with a part of one counting as one.
    pub fn rounded_up(&self, total: i32) -> i64 {
        (self.hundredths_of(total) + 99) / 100
    }

    /// The same, with a part of one counting as none.
    pub fn rounded_down(&self, total: i32) -> i64 {
        self.hundredths_of(total) / 100
    }

    fn hundredths_of(&self, total: i32) -> i64 {
        match self {
            Self::Count(count) => i64::from((*count).max(0)) * 100,
            Self::Percent(text) => {
                let percent: u64 = text.trim_end_matches('%').parse().unwrap_or(0);
                i64::from(i32::try_from(percent).unwrap_or(i32::MAX)) * i64::from(total.max(0))
            }
        }
    }
}
