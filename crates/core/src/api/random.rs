//! The one source of randomness, so that a seed replays.

use std::sync::Arc;

use parking_lot::Mutex;

/// Random numbers and names. Clones draw from the same sequence.
#[derive(Clone, Debug)]
pub struct Random(Arc<Mutex<fastrand::Rng>>);

impl Random {
    /// The same sequence in every run.
    pub fn seeded(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))))
    }

    /// Another sequence in every run.
    pub fn from_entropy() -> Self {
        // The standard library keys its hasher from the operating system; fastrand alone would use only the time.
        Self::seeded(std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0))
    }

    /// In `0.0..1.0`.
    pub fn fraction(&self) -> f64 {
        self.0.lock().f64()
    }

    /// What the API server makes of a `generateName`: at most 58 characters of it, and five random ones.
    pub fn name(&self, prefix: &str) -> String {
        crate::object::names::spell(prefix, self.0.lock().u64(..))
    }

    /// A version 4 UUID.
    pub fn uuid(&self) -> String {
        let mut rng = self.0.lock();
        let time = rng.u32(..);
        let low = rng.u16(..);
        let version = rng.u16(0x4000..0x5000);
        let variant = rng.u16(0x8000..0xc000);
        format!(
            "{time:08x}-{low:04x}-{version:04x}-{variant:04x}-{:012x}",
            rng.u64(..1 << 48)
        )
    }
}
