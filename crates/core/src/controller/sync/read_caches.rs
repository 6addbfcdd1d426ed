//! The caches that one controller's syncs read, and whether all of them are current.
//!
//! What breaks one watch may have silenced the others. So after a gap in any, each must catch up with the server.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::cache::{Expectation, Waker, Watched};
use crate::controller::runtime::caches_in_use::CachesInUse;
use crate::object::{ObjectKey, ResourceType};

pub(crate) struct ReadCaches {
    required: Vec<Arc<dyn Watched>>,
    narrow: Vec<NarrowCache>,
}

/// No sync waits for one of these while it is failing.
struct NarrowCache {
    cache: Arc<dyn Watched>,
    /// The number of the refresh that was asked for as the term began.
    first_refresh: AtomicU64,
}

impl ReadCaches {
    pub fn new(in_use: &CachesInUse) -> Arc<Self> {
        let narrow = in_use.narrow.iter().map(|cache| NarrowCache {
            cache: cache.clone(),
            first_refresh: AtomicU64::new(0),
        });
        let caches = Arc::new(Self {
            required: in_use.required.clone(),
            narrow: narrow.collect(),
        });
        for cache in &in_use.required {
            let siblings = caches.clone();
            cache.on_gap(Box::new(move || siblings.all().for_each(|sibling| sibling.catch_up())));
        }
        caches
    }

    /// A term begins only once the required caches are fresh, but does not wait for the narrow ones.
    pub fn begin_term(&self) {
        for NarrowCache { cache, first_refresh } in &self.narrow {
            first_refresh.store(cache.latest_refresh(), Ordering::Relaxed);
        }
    }

    /// A resource whose cache is not current. If there is one, `waker` is called for `owner` when it may be.
    pub fn poll_behind(&self, owner: &ObjectKey, waker: &Waker) -> Option<ResourceType> {
        for cache in self.all() {
            if cache.poll_connected(owner, waker).is_pending() {
                return Some(cache.resource().clone());
            }
        }
        for NarrowCache { cache, first_refresh } in &self.narrow {
            let refreshed = Expectation::Refresh(first_refresh.load(Ordering::Relaxed));
            if cache.poll_shown(&refreshed, 0, waker).is_pending() {
                return Some(cache.resource().clone());
            }
        }
        None
    }

    pub fn are_in_step(&self) -> bool {
        self.required.iter().all(|cache| cache.is_in_step())
    }

    fn all(&self) -> impl Iterator<Item = &Arc<dyn Watched>> {
        self.required
            .iter()
            .chain(self.narrow.iter().map(|narrow| &narrow.cache))
    }
}
