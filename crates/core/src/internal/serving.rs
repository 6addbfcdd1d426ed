//! Whether a controller is in a term. Outside one it ignores events, since each term begins by looking at everything.

use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Default)]
pub struct Serving(AtomicBool);

impl Serving {
    /// The term lasts until the guard is dropped.
    pub fn begin(&self) -> impl Drop + '_ {
        struct Guard<'a>(&'a AtomicBool);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.store(false, Ordering::Relaxed);
            }
        }
        self.0.store(true, Ordering::Relaxed);
        Guard(&self.0)
    }

    pub fn is_on(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
