//! Names that look generated and are derived, so that two processes with the same view ask for the same child.
//!
//! They are stored in the cluster, so the derivation never changes.

use super::hash::fnv1;

/// The server's, which can spell no word.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
/// A suffix is a part of three characters and one of two.
const HIGH: u64 = 27 * 27 * 27;
const LOW: u64 = 27 * 27;

/// The names of one owner's children in one place, in order. No two of the first 14 million are the same.
#[derive(Clone, Debug)]
pub struct Names {
    prefix: String,
    key: u64,
}

impl Names {
    /// What the server keeps of a `generateName`.
    pub const LONGEST_PREFIX: usize = 58;

    /// `prefix` is the `generateName`. `place` is whatever else tells this series from the owner's others.
    pub fn new(owner_uid: &str, prefix: &str, place: &str) -> Self {
        let key = u64::from(fnv1(owner_uid.bytes())) << 32 | u64::from(fnv1(prefix.bytes().chain(place.bytes())));
        Self {
            prefix: prefix.chars().take(Names::LONGEST_PREFIX).collect(),
            key: mix(key),
        }
    }

    /// The name with this number.
    pub fn nth(&self, number: u32) -> String {
        let number = u64::from(number);
        let mut high = number / LOW % HIGH;
        let mut low = number % LOW;
        // Each step adds a function of the other part, and can so be undone. That makes the whole a permutation.
        for round in 0..3 {
            high = (high + mix(self.key ^ (round << 32) ^ low) % HIGH) % HIGH;
            low = (low + mix(self.key ^ (round << 48) ^ !high) % LOW) % LOW;
        }
        spell(&self.prefix, high * LOW + low)
    }
}

/// What the server would make of `prefix`, if it drew `suffix`.
pub(crate) fn spell(prefix: &str, suffix: u64) -> String {
    let characters = (0..5).map(|position| char::from(ALPHABET[(suffix / 27_u64.pow(position) % 27) as usize]));
    prefix.chars().take(Names::LONGEST_PREFIX).chain(characters).collect()
}

/// Lets each bit of the result depend on every bit of `value`.
fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_name_comes_twice_and_each_owner_and_place_has_its_own() {
        let names = Names::new("uid", "a-", "");
        assert_eq!(
            (0..100_000)
                .map(|number| names.nth(number))
                .collect::<HashSet<_>>()
                .len(),
            100_000
        );
        assert_ne!(names.nth(0), Names::new("other", "a-", "").nth(0));
        assert_ne!(names.nth(0), Names::new("uid", "a-", "node").nth(0));
    }

    #[test]
    fn the_derivation_is_that_of_earlier_releases() {
        assert_eq!(
            [0, 1].map(|number| Names::new("uid", "a-", "").nth(number)),
            ["a-zzlkx", "a-l968l"]
        );
        assert_eq!(Names::new("uid", &"a".repeat(70), "").nth(0).len(), 63);
    }
}
