//! Writes to the owner: merge patches, locked by `resourceVersion`, so that unknown fields survive.

use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::sender::Sender;
use crate::api::{ApiError, Request, Subresource};
use crate::controller::sync::ledger::Target;
use crate::object::status_patch;

/// A status that only reports progress keeps this far from the last, and waits this long for each other sync that is
/// running in its namespace.
const SPACING: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

impl Sender<'_> {
    /// With the status it sets each of `annotations`, or removes it for `None`. That does not raise the generation.
    pub async fn write_status(
        &self,
        stored: &Value,
        new: &Value,
        annotations: &[(&str, Option<String>)],
    ) -> Result<(), ApiError> {
        let mut patch = json!({"metadata": {}, "status": status_patch(stored, new)});
        for (name, value) in annotations {
            patch["metadata"]["annotations"][name] = json!(value);
        }
        if let Some(floor) = &*self.name_floor.lock()
            && let Some(value) = floor.raised()
        {
            patch["metadata"]["labels"][floor.label] = value.into();
        }
        self.patch_locked(patch, Some(Subresource::Status)).await?;
        self.context.tracked.term.lock().stalls.status_stored();
        let mut term = self.state.term.lock();
        term.status_written = Some(Instant::now());
        term.status_due = None;
        Ok(())
    }

    pub async fn patch_owner(&self, mut patch: Map<String, Value>) -> Result<(), ApiError> {
        if !patch.get("metadata").is_some_and(Value::is_object) {
            patch.insert("metadata".into(), json!({}));
        }
        self.patch_locked(patch.into(), None).await
    }

    /// Says whether a status that is mere progress can wait and, if so, queues the sync that will write it.
    pub fn put_off_status(&self) -> bool {
        let now = Instant::now();
        let mut term = self.state.term.lock();
        let after_the_last = term.status_written.map_or(now, |at| at + SPACING);
        let due = *term.status_due.get_or_insert_with(|| {
            let others = self
                .context
                .connections
                .dispatcher
                .running_beside(&self.context.owner.key);
            let wait = SPACING.saturating_mul(others.try_into().unwrap_or(u32::MAX));
            after_the_last.max(now + wait.min(LONGEST_WAIT))
        });
        if due <= now {
            return false;
        }
        self.context.again_after(due - now);
        true
    }

    async fn patch_locked(&self, mut patch: Value, part: Option<Subresource>) -> Result<(), ApiError> {
        let owners = &self.context.connections.owners;
        let owner = self.context.owner;
        patch["metadata"]["resourceVersion"] = self.version.lock().to_string().into();
        let mut request = Request::merge_patch(owners.resource(), &owner.key, &patch);
        request.subresource = part;
        if let Some(written) = self.enter(Target::existing(owners.clone(), owner), request).await? {
            *self.version.lock() = written.meta.version;
        }
        Ok(())
    }
}
