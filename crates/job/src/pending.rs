//! `oarsman/pending-timeout`: pods that never start.

use std::time::Duration;

use oarsman_core::internal::{Pod, Time};

use crate::memory::Memory;

/// When `pod` will have been Pending for `limit`, if nothing changes. `None` while its clock stands still.
pub fn times_out_at(pod: &Pod, limit: Duration, memory: &Memory) -> Option<Time> {
    let pending = pod.pending.as_ref().filter(|pending| !pending.initializing)?;
    let seen_ungated = *memory.ungated.get(&pod.meta.uid)?;
    // A scheduled pod had no gates by then, which is all that can be known after a restart.
    let ungated = pending.scheduled.map_or(seen_ungated, |scheduled| scheduled.min(seen_ungated));
    Some(ungated.max(pod.meta.created) + pending.init_time + limit)
}
