//! Status writes: a merge patch of what changed, locked by `resourceVersion`.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::Pass;
use crate::{ApiError, Request, Subresource};

/// Writes that only report progress keep this far apart.
const SPACING: Duration = Duration::from_millis(200);
/// Once a write has been put off this long, the next sync makes it.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// Someone may act on it, or a later step relies on it.
    Now,
    /// Mere progress, which a later write can carry if the owner or the queue is busy.
    Soon,
}

#[derive(Default)]
pub(super) struct StatusTimes {
    written: Option<Instant>,
    put_off_since: Option<Instant>,
}

impl Pass<'_> {
    /// Writes `new` unless it equals `stored`, which then follows what the server holds.
    pub async fn write_status<S>(&self, stored: &mut S, new: &S, urgency: Urgency) -> Result<(), ApiError>
    where
        S: Serialize + PartialEq + Clone,
    {
        if stored == new {
            self.state.shared.lock().status.put_off_since = None;
            return Ok(());
        }
        if urgency == Urgency::Soon && self.put_off_status() {
            return Ok(());
        }
        let status = merge_diff(&serde_json::to_value(&*stored)?, &serde_json::to_value(new)?);
        let version = self.version.lock().to_string();
        let patch = json!({"metadata": {"resourceVersion": version}, "status": status});
        let request = Request::merge_patch(self.resource, &self.owner.key, &patch).on(Subresource::Status);
        if let Some(written) = self.send(self.owners.clone(), Some(self.owner), request).await? {
            *self.version.lock() = written.version;
        }
        self.state.shared.lock().status = StatusTimes { written: Some(Instant::now()), put_off_since: None };
        stored.clone_from(new);
        Ok(())
    }

    fn put_off_status(&self) -> bool {
        let (now, mut shared) = (Instant::now(), self.state.shared.lock());
        let too_soon = shared.status.written.map(|at| SPACING.saturating_sub(now - at)).filter(|wait| !wait.is_zero());
        let Some(wait) = too_soon.or(self.is_backlogged().then_some(SPACING)) else { return false };
        if now - *shared.status.put_off_since.get_or_insert(now) >= PATIENCE {
            return false;
        }
        self.queue.add_after(self.owner.key.clone(), wait);
        true
    }
}

/// The JSON merge patch that turns `old` into `new`.
pub fn merge_diff(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let gone = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), merge_diff(old.get(key).unwrap_or(&Value::Null), value)));
    Value::Object(gone.chain(changed).collect::<Map<_, _>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_went_is_sent_as_null_at_any_depth() {
        let old = json!({"active": 1, "ready": 1, "uncounted": {"failed": ["a"]}, "list": [1, 2]});
        let new = json!({"ready": 1, "uncounted": {}, "list": [1], "fresh": {}});
        assert_eq!(
            merge_diff(&old, &new),
            json!({"active": null, "uncounted": {"failed": null}, "list": [1], "fresh": {}})
        );
    }
}
