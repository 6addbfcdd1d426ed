//! Waking the owners that a ResourceQuota refused, once it has room.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use oarsman_queue::WorkQueue;
use parking_lot::Mutex;
use serde::Deserialize;

use crate::cache::{Cached, Change};
use crate::object::{Decoder, Meta, ObjectKey, parse_quantity};

/// Admission reads quotas from a cache of its own, which may be behind ours.
const SECOND_TRY: Duration = Duration::from_secs(2);

pub(crate) struct Quota {
    meta: Meta,
    /// What is left of each limit; negative infinity while its usage is unknown.
    room: BTreeMap<String, f64>,
}

impl Cached for Quota {
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Raw {
            status: Status,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            hard: BTreeMap<String, String>,
            used: BTreeMap<String, String>,
        }
        let Raw {
            status: Status { hard, used },
        } = serde_json::from_slice(json)?;
        let room = hard.into_iter().map(|(name, limit)| {
            let left = used
                .get(&name)
                .and_then(|used| Some(parse_quantity(&limit)? - parse_quantity(used)?));
            (name, left.unwrap_or(f64::NEG_INFINITY))
        });
        Ok(Self {
            meta: Meta::decode(json, decoder)?,
            room: room.collect(),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

/// The owners whose last sync was refused by quota, or whose sync is in progress and may yet be.
#[derive(Default)]
pub(super) struct QuotaWaits(Mutex<Waits>);

#[derive(Default)]
struct Waits {
    refused: BTreeSet<ObjectKey>,
    /// The value is whether room was gained since the sync began.
    in_progress: BTreeMap<ObjectKey, bool>,
}

impl QuotaWaits {
    pub fn begin(&self, key: &ObjectKey) {
        self.0.lock().in_progress.insert(key.clone(), false);
    }

    pub fn forget(&self, key: &ObjectKey) {
        let mut waits = self.0.lock();
        waits.in_progress.remove(key);
        waits.refused.remove(key);
    }

    pub fn refuse(&self, key: &ObjectKey, queue: &WorkQueue<ObjectKey>) {
        let mut waits = self.0.lock();
        waits.refused.insert(key.clone());
        if waits.in_progress.remove(key) == Some(true) {
            queue.add(key.clone());
        }
    }

    pub fn observe(&self, change: &Change<Quota>, queue: &WorkQueue<ObjectKey>) {
        let gained = match change {
            Change::Added(_) | Change::Removed(_) => true,
            Change::Updated { old, new } => old
                .room
                .iter()
                .any(|(name, before)| new.room.get(name).is_none_or(|after| after > before)),
        };
        if !gained {
            return;
        }
        let namespace = change.object().meta.key.namespace();
        let affected = |key: &ObjectKey| key.namespace() == namespace;
        let mut waits = self.0.lock();
        for (key, room_gained) in &mut waits.in_progress {
            *room_gained |= affected(key);
        }
        for key in waits.refused.iter().filter(|key| affected(key)) {
            queue.add(key.clone());
            queue.add_after(key.clone(), SECOND_TRY);
        }
    }
}
