//! Whether one controller could work, or take over, now. Its candidate and its runner both say so.

use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone)]
pub(crate) struct Readiness(Arc<Mutex<Option<&'static str>>>);

impl Readiness {
    pub fn not_started() -> Self {
        Self(Arc::new(Mutex::new(Some("has not started"))))
    }

    pub fn set_ready(&self) {
        *self.0.lock() = None;
    }

    /// `why` follows the controller's name in a sentence.
    pub fn set_unready(&self, why: &'static str) {
        *self.0.lock() = Some(why);
    }

    pub fn obstacle(&self) -> Option<&'static str> {
        *self.0.lock()
    }
}
