//! The caches that one controller's syncs read, and whether all of them are current.
//!
//! What breaks one watch may have silenced the others. So after a gap in any, each must catch up with the server.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::caches_in_use::CachesInUse;
use crate::cache::{Expectation, Waker, Watched};
use crate::object::{ObjectKey, ResourceType};

pub(super) struct ReadCaches {
    required: Vec<ReadCache>,
    /// No sync waits for one of these while it is failing.
    narrow: Vec<ReadCache>,
}

struct ReadCache {
    cache: Arc<dyn Watched>,
    /// The number of the refresh that must have ended.
    refresh: AtomicU64,
}

impl ReadCaches {
    pub fn new(in_use: &CachesInUse) -> Arc<Self> {
        let caches = Arc::new(Self {
            required: in_use.required.iter().map(ReadCache::new).collect(),
            narrow: in_use.narrow.iter().map(ReadCache::new).collect(),
        });
        for cache in &in_use.required {
            let all = caches.clone();
            cache.on_gap(Box::new(move || all.catch_up()));
        }
        caches
    }

    /// A term begins only once the required caches are fresh, but does not wait for the narrow ones.
    pub fn begin_term(&self) {
        for narrow in &self.narrow {
            narrow.await_latest_refresh();
        }
    }

    /// A resource whose cache is not current. If there is one, `waker` is called for `owner` when it may be.
    pub fn behind(&self, owner: &ObjectKey, waker: &Waker) -> Option<ResourceType> {
        for ReadCache { cache, refresh } in self.required.iter().chain(&self.narrow) {
            let refresh = Expectation::Refresh(refresh.load(Ordering::Relaxed));
            if cache.is_cut_off(owner, waker) || !cache.shows(&refresh, 0, waker) {
                return Some(cache.resource().clone());
            }
        }
        None
    }

    pub fn are_in_step(&self) -> bool {
        self.required.iter().all(|one| one.cache.is_in_step())
    }

    fn catch_up(&self) {
        for one in self.required.iter().chain(&self.narrow) {
            // Any other is catching up already, and its list would start over.
            if one.cache.is_in_step() {
                one.cache.request_refresh();
            }
            one.await_latest_refresh();
        }
    }
}

impl ReadCache {
    fn new(cache: &Arc<dyn Watched>) -> Self {
        Self {
            cache: cache.clone(),
            refresh: AtomicU64::new(0),
        }
    }

    fn await_latest_refresh(&self) {
        self.refresh.store(self.cache.latest_refresh(), Ordering::Relaxed);
    }
}
