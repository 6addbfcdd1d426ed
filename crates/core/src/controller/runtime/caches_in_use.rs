//! The caches that one controller has asked for, and how they are made fresh for a term.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::cache::{Waker, Watched};
use crate::election::LastVersions;
use crate::object::Version;

/// For how long the last leader's versions are waited for. After that the server is asked, which takes a second or two.
const HAND_OVER: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub(crate) struct CachesInUse {
    /// Its syncs read these, so they must be fresh before a term begins.
    pub required: Vec<Arc<dyn Watched>>,
    /// It can do without these. They are started with the others, and nothing waits for them.
    pub optional: Vec<Arc<dyn Watched>>,
    /// Those of `optional` that a sync reads, and so waits for unless they fail.
    pub narrow: Vec<Arc<dyn Watched>>,
    /// The latest version that a required cache had when the Lease was last seen held.
    while_standing_by: Arc<Mutex<Version>>,
    hand_over: Arc<Mutex<Option<HandOver>>>,
}

struct HandOver {
    versions: LastVersions,
    expires: Instant,
}

impl CachesInUse {
    /// For a warm standby: starts those that are idle. Returns whether the required ones have been listed.
    pub fn warm_up(&self) -> bool {
        for cache in self.required.iter().chain(&self.optional) {
            if cache.is_idle() {
                cache.request_refresh();
            }
        }
        let mut versions = self.required.iter().map(|cache| cache.last_change());
        *self.while_standing_by.lock() = versions.clone().max().unwrap_or_default();
        versions.all(|version| version != Version::default())
    }

    /// Lets the next refresh go by these versions, if it comes at once. `claimed` is the version of the Lease.
    pub fn take_over_from(&self, versions: Option<LastVersions>, claimed: Version) {
        // A cache that was ahead of a later write is from before the storage was restored, and proves nothing.
        let is_same_history = *self.while_standing_by.lock() < claimed;
        let expires = Instant::now() + HAND_OVER;
        *self.hand_over.lock() = match versions {
            Some(versions) if is_same_history => Some(HandOver { versions, expires }),
            _ => None,
        };
    }

    /// Starts them all, and completes when the required ones show every write made before the call or, just after a
    /// hand-over, all that the last leader had seen.
    pub async fn refresh(&self) {
        for cache in &self.optional {
            cache.request_refresh();
        }
        let hand_over = self.hand_over.lock().take();
        let refresh = async |cache: &Arc<dyn Watched>| {
            if let Some(hand_over) = &hand_over
                && hand_over.is_reached_by(cache).await
            {
                return;
            }
            cache.refresh().await;
        };
        join_all(self.required.iter().map(refresh)).await;
    }

    /// For when the Lease is lost, as it is while etcd is restored: no cache is trusted until it has been listed again.
    pub fn list_again(&self) {
        for cache in self.required.iter().chain(&self.optional) {
            cache.list_again();
        }
    }

    /// `None` while one is listing, or cut off.
    pub fn last_versions(&self) -> Option<LastVersions> {
        let mut versions = LastVersions::default();
        for cache in &self.required {
            if !cache.is_in_step() {
                return None;
            }
            versions.insert(cache.resource(), cache.last_change());
        }
        Some(versions)
    }
}

impl HandOver {
    async fn is_reached_by(&self, cache: &Arc<dyn Watched>) -> bool {
        let Some(version) = self.versions.get(cache.resource()) else {
            return false;
        };
        if cache.is_idle() || !cache.is_in_step() || Instant::now() >= self.expires {
            return false;
        }
        until(self.expires, |waker| cache.poll_reached(version, waker)).await
    }
}

/// Whether `poll` becomes ready by the `deadline`.
pub(crate) async fn until(deadline: Instant, poll: impl Fn(&Waker) -> Poll<()>) -> bool {
    let changed = Arc::new(Notify::new());
    let notifier = changed.clone();
    let waker: Waker = Arc::new(move || notifier.notify_one());
    while poll(&waker).is_pending() {
        if timeout_at(deadline, changed.notified()).await.is_err() {
            return false;
        }
    }
    true
}
