//! `oarsman/pending-timeout`: pods that never start.

use std::time::Duration;

use oarsman_core::object::Time;
use oarsman_core::pods::{Pending, Pod};

/// What a pod does not record about its time in Pending.
#[derive(Clone, Copy)]
pub struct PendingClock {
    since: Time,
    initializing_since: Option<Time>,
    init_time: Duration,
}

impl PendingClock {
    pub fn advance(before: Option<&Self>, pending: &Pending, now: Time) -> Self {
        // Time before the first sight counts only if the pod accounts for it: once scheduled, it had no gates.
        let since = match pending.scheduled {
            Some(scheduled) if !pending.has_unrecorded_runs => scheduled.min(now),
            _ => now,
        };
        let before = before.copied().unwrap_or(Self {
            since,
            initializing_since: None,
            init_time: Duration::ZERO,
        });
        let watched = before.init_time + now.since(before.initializing_since.unwrap_or(now));
        let init_time = watched.max(pending.init_time);
        Self {
            initializing_since: pending.initializing.then_some(now),
            init_time,
            ..before
        }
    }

    /// When `pod` will have been Pending for `limit`, if nothing changes. `None` while its clock stands still.
    pub fn times_out_at(&self, pod: &Pod, limit: Duration) -> Option<Time> {
        if self.initializing_since.is_some() {
            return None;
        }
        Some(self.since.max(pod.meta.created) + self.init_time + limit)
    }
}
