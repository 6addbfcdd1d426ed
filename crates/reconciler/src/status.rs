//! Writing the parent's status after a pass, and judging how the pass has left it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use oarsman_core::object::{drop_nulls, status_patch};
use oarsman_core::{ApiError, Subresource};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::conditions::Readiness;
use crate::{Context, Error, Object, Requeue};

/// What a reconciler writes to its parents' status.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keeps {
    Nothing,
    Status,
    StatusAndConditions,
}

/// The status of one parent, from before its pass.
pub(crate) struct StatusWriter<'a> {
    pub cx: &'a Context,
    /// As far as the parent's type has it.
    pub before: Value,
    /// As the server has it, whatever the type makes of it.
    pub stored: &'a Value,
}

/// `None` after a failure that says nothing about the parent, such as a conflict.
pub(crate) fn readiness(cx: &Context, result: &Result<Requeue, Error>) -> Option<Readiness> {
    let reconciling = |reason: &str, message: String| Some(Readiness::Reconciling(reason.into(), message));
    let waiting = cx.pass.waiting.lock().clone();
    match (result, waiting) {
        (Err(Error::Api(ApiError::Conflict(_) | ApiError::Fenced)), _) => None,
        (Err(Error::Stalled(message)), _) => Some(Readiness::Stalled(message.clone())),
        (Err(error @ (Error::Api(_) | Error::Failed(_))), _) if cx.is_terminating() => {
            reconciling("FinalizeFailed", error.to_string())
        }
        (Err(error @ (Error::Api(_) | Error::Failed(_))), _) => reconciling("Failed", error.to_string()),
        (_, Some((reason, message))) => reconciling(&reason, message),
        (Ok(Requeue::After(_)) | Err(_), None) if cx.is_terminating() => {
            let finalizers = cx.pass.meta.lock().finalizers.join(", ");
            reconciling(
                "Finalizing",
                format!("waiting for a step to finish cleaning up; the finalizers are {finalizers}"),
            )
        }
        (Ok(_), None) if cx.is_terminating() => None,
        (Ok(_), None) => Some(Readiness::Ready),
        (Err(_), None) => reconciling("Halted", "waiting for a step that has halted the pass".into()),
    }
}

pub(crate) fn status_of(parent: &impl Object) -> Result<Value, Error> {
    let mut status = serde_json::to_value(parent)?
        .get_mut("status")
        .map(Value::take)
        .unwrap_or_default();
    drop_nulls(&mut status);
    Ok(status)
}

/// Conditions alone can make a status that lacks a required field. Once stored, it would fail every later pass.
pub(crate) fn ensure_readable<P: Object>(object: &Value, status: &Value) -> Result<(), Error> {
    if !object["status"].is_null() || status.get("conditions").is_none() {
        return Ok(());
    }
    let mut with_status = object.clone();
    json_patch::merge(&mut with_status, &json!({"status": status}));
    match P::deserialize(with_status) {
        Ok(_) => Ok(()),
        Err(error) => Err(Error::failed(format!(
            "cannot write a status that has only conditions: {error}; give the status's other fields defaults"
        ))),
    }
}

impl StatusWriter<'_> {
    /// The status that the steps have left in `parent`. A generation that is not `observed` leaves the field as it was.
    pub fn status_after<P: Object>(&self, mut parent: P, observed: Option<i64>) -> Result<Value, Error> {
        if let Some(generation) = observed {
            // Through the type, so that a status without the field does not get it. One that cannot do with it alone stays unset.
            let _ = self
                .cx
                .refresh(&mut parent, &json!({"status": {"observedGeneration": generation}}));
        }
        let mut after = status_of(&parent)?;
        let conditions = after.get_mut("conditions").and_then(Value::as_array_mut);
        for condition in conditions.into_iter().flatten().filter_map(Value::as_object_mut) {
            let is_same = |old: &&Value| {
                ["type", "status"]
                    .iter()
                    .all(|field| old.get(field) == condition.get(*field))
            };
            let earlier = self.before["conditions"].as_array().into_iter().flatten().find(is_same);
            if let Some(time) = earlier.and_then(|old| old.get("lastTransitionTime")) {
                condition.insert("lastTransitionTime".into(), time.clone());
            }
        }
        Ok(after)
    }

    /// Puts `Ready`, `Reconciling` and `Stalled` into `after`, beside the conditions that the steps have set.
    pub fn add_readiness(&mut self, after: &mut Value, readiness: &Readiness) -> Result<(), Error> {
        let of_steps = after.get("conditions").unwrap_or(&self.stored["conditions"]);
        let mut conditions = Option::<Vec<Condition>>::deserialize(of_steps)?.unwrap_or_default();
        self.cx.stamp().set_readiness(&mut conditions, readiness);
        json_patch::merge(after, &json!({"conditions": conditions}));
        json_patch::merge(&mut self.before, &json!({"conditions": self.stored["conditions"]}));
        Ok(())
    }

    pub async fn write(&self, after: &Value) -> Result<(), Error> {
        if *after == self.before || self.before.is_null() && *after == json!({}) {
            return Ok(());
        }
        let pass = &self.cx.pass;
        let patch = json!({"status": status_patch(&self.before, after)});
        match self.cx.patch_parent(patch, Some(Subresource::Status)).await {
            Ok(stored) => *pass.meta.lock() = stored,
            // The server says the same of a missing subresource as of a missing object.
            Err(ApiError::NotFound(_))
                if pass
                    .client
                    .get::<IgnoredAny>(&pass.resource, &pass.key)
                    .await?
                    .is_some() =>
            {
                return Err(Error::failed(format!(
                    "{} has no status subresource; add `subresources: {{status: {{}}}}` to its CRD, or use without_status",
                    pass.resource.kind()
                )));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
