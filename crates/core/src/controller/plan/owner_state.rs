//! What the executor keeps about one owner between syncs, whatever its kind. It goes when the owner does.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::quota::QuotaPlaces;
use crate::api::Request;
use crate::cache::{Cursor, Watched};
use crate::object::{ObjectKey, Time, Version};

#[derive(Default)]
pub(crate) struct OwnerState {
    /// What is known of our own writes still holds in a later term.
    pub spare_names: Mutex<Vec<SpareName>>,
    /// The owner's versions up to this may have come of our own status writes.
    pub own_status_up_to: Mutex<Version>,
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
    /// Children that were created since the last plan.
    pub created: Vec<Arc<dyn Any + Send + Sync>>,
}

/// A generated name whose create got no clear answer. It may yet be stored, so the next create must use it.
pub(crate) struct SpareName {
    pub cache: Arc<dyn Watched>,
    pub prefix: ObjectKey,
    pub key: ObjectKey,
    /// When we stopped waiting for the answer. The request may have been sent only just before.
    pub abandoned: Time,
}

impl OwnerState {
    /// Forgets the names that did get stored. Their objects are counted like any other.
    pub fn drop_used_spare_names(&self) {
        self.spare_names
            .lock()
            .retain(|spare| !spare.cache.contains(&spare.key));
    }

    pub fn note_departure(&self, cache: &Arc<dyn Watched>, child: Arc<dyn Any + Send + Sync>) {
        self.term.lock().progress(cache).departed.push(child);
    }

    pub fn has_spare_name(&self, key: &ObjectKey) -> bool {
        self.spare_names.lock().iter().any(|spare| spare.key == *key)
    }

    /// Until when a create that got no clear answer may still be stored, if that is after `now`.
    pub fn creates_in_doubt_until(&self, now: Time) -> Option<Time> {
        let last = self
            .spare_names
            .lock()
            .iter()
            .map(|spare| spare.abandoned + Request::WRITE_LIFETIME)
            .max();
        last.filter(|until| now < *until)
    }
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
                created: Vec::new(),
            });
        }
        &mut self.children[position]
    }

    /// Keeps departures and creates from piling up for a cache whose children `observe` never asks for.
    pub fn drop_unread_news(&mut self) {
        for progress in &mut self.children {
            if progress.seen == Cursor::default() {
                progress.departed.clear();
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
