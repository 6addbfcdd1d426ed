//! Refused pod creates, read from events for `explain`. Under upstream, a Job's status does not show them.

use std::sync::Arc;

use oarsman_core::cache::Cache;
use oarsman_core::events::StoredEvent;
use oarsman_core::object::Meta;

pub fn last_refusal(events: &Cache<StoredEvent>, job: &Meta) -> Option<Arc<StoredEvent>> {
    let refusals = events
        .owned_by(&job.uid)
        .into_iter()
        .filter(|event| event.reason == "FailedCreate");
    refusals.max_by_key(|event| event.time)
}
