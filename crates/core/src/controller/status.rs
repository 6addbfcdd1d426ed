//! Status writes: a merge patch of what changed, locked by `resourceVersion`, so that unknown fields survive.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::context::SyncContext;
use super::ledger::Target;
use crate::api::{ApiError, Request, Subresource};
use crate::object::{Version, merge_diff};

/// A status that only reports progress keeps this far from the last, and waits this long for each other sync that is
/// running in its namespace.
const SPACING: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// How soon a new status has to be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// Someone may act on it, or a later step relies on it.
    Now,
    /// Mere progress, which a later write can carry if the owner or the queue is busy.
    Soon,
}

impl SyncContext<'_> {
    /// Writes the owner's status, unless `new` equals `stored` or is put off. Returns whether it was written.
    pub async fn write_status<S>(&self, stored: &S, new: &S, urgency: Urgency) -> Result<bool, ApiError>
    where
        S: Serialize + PartialEq,
    {
        if stored == new {
            self.state.term.lock().status_due = None;
            return Ok(false);
        }
        if urgency == Urgency::Soon && self.put_off_status() {
            return Ok(false);
        }
        self.write_annotated_status(stored, new, &[]).await?;
        Ok(true)
    }

    /// Writes the owner's status at once, and with it sets each of `annotations`, or removes it for `None`. The
    /// built-in kinds accept that, and do not raise their generation for it. Custom resources ignore the annotations.
    pub async fn write_annotated_status<S: Serialize>(
        &self,
        stored: &S,
        new: &S,
        annotations: &[(&str, Option<String>)],
    ) -> Result<(), ApiError> {
        let status = merge_diff(&serde_json::to_value(stored)?, &serde_json::to_value(new)?);
        let version = self.version.lock().to_string();
        let mut patch = json!({"metadata": {"resourceVersion": version}, "status": status});
        for (name, value) in annotations {
            patch["metadata"]["annotations"][name] = json!(value);
        }
        let request = Request::merge_patch(self.resource, &self.owner.key, &patch).on(Subresource::Status);
        let target = Target::existing(self.connections.owners.clone(), self.owner);
        // The watch can show the write before its reply comes, and a reply can be lost.
        let known = std::mem::replace(&mut *self.state.own_status_up_to.lock(), Version::MAX);
        match self.send(target, request).await {
            Ok(Some(written)) => {
                *self.version.lock() = written.meta.version;
                *self.state.own_status_up_to.lock() = written.meta.version;
            }
            Ok(None) => {}
            Err(error) => {
                if !error.may_have_applied() {
                    *self.state.own_status_up_to.lock() = known;
                }
                return Err(error);
            }
        }
        let mut term = self.state.term.lock();
        term.status_written = Some(Instant::now());
        term.status_due = None;
        Ok(())
    }

    /// Changes the owner itself by a merge patch, locked like a status write. It needs the permission `patch`.
    pub async fn patch_owner(&self, mut patch: Map<String, Value>) -> Result<(), ApiError> {
        if let Value::Object(metadata) = patch.entry("metadata").or_insert_with(|| json!({})) {
            metadata.insert("resourceVersion".into(), self.version.lock().to_string().into());
        }
        let request = Request::merge_patch(self.resource, &self.owner.key, &patch.into());
        let target = Target::existing(self.connections.owners.clone(), self.owner);
        if let Some(written) = self.send(target, request).await? {
            *self.version.lock() = written.meta.version;
        }
        Ok(())
    }

    /// Says whether the write can wait and, if so, queues the sync that will make it.
    fn put_off_status(&self) -> bool {
        let now = Instant::now();
        let mut term = self.state.term.lock();
        let after_the_last = term.status_written.map_or(now, |at| at + SPACING);
        let due = *term.status_due.get_or_insert_with(|| {
            let others = self.connections.dispatcher.running_beside(&self.owner.key);
            let wait = SPACING.saturating_mul(others.try_into().unwrap_or(u32::MAX));
            after_the_last.max(now + wait.min(LONGEST_WAIT))
        });
        if due <= now {
            return false;
        }
        self.again_after(due - now);
        true
    }
}
