//! What the executor keeps about one owner between syncs, whatever its kind. It goes when the owner does.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::inquiries::Inquiries;
use super::quota::QuotaPlaces;
use super::stuck_metric::StuckSeries;
use crate::cache::{Cursor, Watched};
use crate::object::{ObjectKey, Time, Version};

#[derive(Default)]
pub(crate) struct OwnerState {
    pub term: Mutex<TermState>,
}

/// What is forgotten when a term ends, since another leader may act next.
#[derive(Default)]
pub(crate) struct TermState {
    children: Vec<ChildProgress>,

    pub status_written: Option<Instant>,
    /// When a status that has been put off is to be written.
    pub status_due: Option<Instant>,
    /// The messages of the warnings that are given only once.
    pub warned: Vec<String>,
    /// When `ReplicaFailure` last got a new message.
    pub failure_worded: Time,
    pub quotas: QuotaPlaces,
    /// That of the name floor, at the last sync.
    pub floor_version: Version,
    /// Names that were asked for, each with the one that admission has made of it. The first is taken while the second is.
    pub renamed: Vec<(ObjectKey, ObjectKey)>,
    /// Above the number of every name that was asked for a place.
    pub next_floor: u32,
    pub inquiries: Inquiries,
    pub stuck: Option<Box<StuckSeries>>,
}

/// How much of one cache's changes the owner has dealt with.
pub(crate) struct ChildProgress {
    cache: Arc<dyn Watched>,
    /// Changes up to here have been handed to a plan as news.
    pub seen: Cursor,
    /// Changes up to here need no more adoption or release.
    pub claimed: Cursor,
    /// The owner's generation, for which `claimed` holds.
    pub generation: i64,
    /// Children that went since the last plan.
    pub departed: Vec<Arc<dyn Any + Send + Sync>>,
    /// Children that have got another controller since then, or none.
    pub disowned: Vec<Arc<dyn Any + Send + Sync>>,
    /// Children that were created since the last plan.
    pub created: Vec<Arc<dyn Any + Send + Sync>>,
    /// Followed objects that concern the owner, and have changed since the last plan.
    pub changed_keys: BTreeSet<ObjectKey>,
    /// What that plan had judged them by.
    pub basis: Option<u64>,
}

impl TermState {
    pub fn progress(&mut self, cache: &Arc<dyn Watched>) -> &mut ChildProgress {
        let known = self
            .children
            .iter()
            .position(|progress| Arc::ptr_eq(&progress.cache, cache));
        let position = known.unwrap_or(self.children.len());
        if known.is_none() {
            self.children.reserve_exact(1);
            self.children.push(ChildProgress {
                cache: cache.clone(),
                seen: Cursor::default(),
                claimed: Cursor::default(),
                generation: 0,
                departed: Vec::new(),
                disowned: Vec::new(),
                created: Vec::new(),
                changed_keys: BTreeSet::new(),
                basis: None,
            });
        }
        &mut self.children[position]
    }

    /// Keeps departures and creates from piling up for a cache whose children `observe` never asks for.
    pub fn drop_unread_news(&mut self) {
        for progress in &mut self.children {
            if progress.seen == Cursor::default() {
                progress.departed.clear();
                progress.disowned.clear();
                progress.created.clear();
            }
        }
    }

    pub fn mark_seen_as_claimed(&mut self) {
        for progress in &mut self.children {
            progress.claimed = progress.seen;
        }
    }
}
