//! `oarsman/pending-timeout`: pods that never start.

use std::time::Duration;

use oarsman_core::internal::{Pending, Pod, Time};

use crate::memory::Memory;

/// What a pod does not record about its time in Pending.
#[derive(Clone, Copy)]
pub struct PendingClock {
    seen_ungated: Time,
    initializing_since: Option<Time>,
    init_time: Duration,
}

impl PendingClock {
    pub fn advance(before: Option<&Self>, pending: &Pending, now: Time) -> Self {
        let before =
            before.copied().unwrap_or(Self { seen_ungated: now, initializing_since: None, init_time: Duration::ZERO });
        let init_time = before.init_time + now.since(before.initializing_since.unwrap_or(now));
        Self { initializing_since: pending.initializing.then_some(now), init_time, ..before }
    }
}

/// When `pod` will have been Pending for `limit`, if nothing changes. `None` while its clock stands still.
pub fn times_out_at(pod: &Pod, limit: Duration, memory: &Memory) -> Option<Time> {
    let pending = pod.pending.as_ref().filter(|pending| !pending.initializing)?;
    let PendingClock { seen_ungated, init_time, .. } = *memory.ungated.get(&pod.meta.uid)?;
    // A scheduled pod had no gates by then, which is all that can be known after a restart.
    let ungated = pending.scheduled.map_or(seen_ungated, |scheduled| scheduled.min(seen_ungated));
    Some(ungated.max(pod.meta.created) + pending.init_time.max(init_time) + limit)
}
