//! What the loop keeps about one owner between syncs, whatever its kind. It goes when the owner does.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::ledger::Ledger;
use super::pacing::Pacer;
use super::quota::QuotaPlaces;
use super::silence::Silence;
use crate::api::Request;
use crate::cache::{Cursor, Watched};
use crate::object::{Meta, ObjectKey, Time, Version};

#[derive(Default)]
pub(super) struct OwnerState {
    /// This and `spare_names` are what is known of our own writes, which still holds in a later term.
    pub ledger: Arc<Ledger>,
    pub spare_names: Mutex<Vec<SpareName>>,
    /// The owner's versions up to this may have come of our own status writes.
    pub own_status_up_to: Mutex<Version>,
    pub term: Mutex<TermState>,
}

/// What is forgotten when a new term begins, since another leader may have acted in between.
#[derive(Default)]
pub(super) struct TermState {
    children: Vec<ChildProgress>,
    pub pacer: Pacer,
    pub status_written: Option<Instant>,
    /// When a status that has been put off is to be written.
    pub status_due: Option<Instant>,
    /// The messages of the warnings that are given only once.
    pub warned: Vec<String>,
    pub logged_hold: Option<String>,
    pub silence: Silence,
    pub quotas: QuotaPlaces,
}

/// How much of one cache's changes the owner has dealt with.
pub(super) struct ChildProgress {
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
pub(super) struct SpareName {
    pub cache: Arc<dyn Watched>,
    pub prefix: String,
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

    /// Whether a child that a watch has just shown could come of one of our creates.
    pub fn may_have_created(&self, child: &Meta) -> bool {
        self.ledger.awaits(child) || self.spare_names.lock().iter().any(|spare| spare.key == child.key)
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
