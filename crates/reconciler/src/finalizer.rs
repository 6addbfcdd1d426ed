//! Finalizers on the parent.

use oarsman_core::{ApiError, BoxFuture, EventType};
use serde_json::json;

use crate::{Context, Error, Parent, Requeue, SubReconciler, Watches};

/// Adds `finalizer` to the parent, through the client that loaded it, and refreshes `parent`. If it is there already,
/// nothing is sent.
pub async fn add_parent_finalizer<P: Parent>(cx: &Context, parent: &mut P, finalizer: &str) -> Result<(), Error> {
    if cx.has_finalizer(finalizer) {
        return Ok(());
    }
    patch(cx, parent, finalizer, |held| held.push(finalizer.into())).await
}

/// Removes `finalizer` from the parent, through the client that loaded it, and refreshes `parent`. If it is not
/// there, nothing is sent.
pub async fn clear_parent_finalizer<P: Parent>(cx: &Context, parent: &mut P, finalizer: &str) -> Result<(), Error> {
    if !cx.has_finalizer(finalizer) {
        return Ok(());
    }
    patch(cx, parent, finalizer, |held| held.retain(|other| other != finalizer)).await
}

async fn patch<P: Parent>(
    cx: &Context,
    parent: &mut P,
    finalizer: &str,
    change: impl FnOnce(&mut Vec<String>),
) -> Result<(), Error> {
    let mut meta = cx.pass.meta.lock().clone();
    change(&mut meta.finalizers);
    // A merge patch replaces the list whole, so only the lock keeps others' finalizers safe.
    let patch = json!({"metadata": {"finalizers": meta.finalizers}});
    match cx.patch_parent(patch, None).await {
        // The reply to removing the last finalizer may show the object as it was before.
        Ok(stored) if meta.finalizers.is_empty() => meta.resource_version = stored.resource_version,
        Ok(stored) => meta = stored,
        Err(error) => {
            if error != ApiError::Fenced {
                cx.event(
                    EventType::Warning,
                    "FinalizerPatchFailed",
                    format!("Failed to patch finalizer {finalizer:?}: {error}"),
                );
            }
            return Err(error.into());
        }
    }
    *cx.pass.meta.lock() = meta;
    cx.event(
        EventType::Normal,
        "FinalizerPatched",
        format!("Patched finalizer {finalizer:?}"),
    );
    cx.refresh(parent, &json!({}))
}

/// Holds a finalizer around any step: it is added before the step first runs, and cleared once the step has run on the
/// terminating parent and returned [`Requeue::Never`].
#[derive(Debug)]
pub struct WithFinalizer<R> {
    finalizer: String,
    step: R,
}

impl<R> WithFinalizer<R> {
    /// No other step may use the same `finalizer`.
    pub fn new(finalizer: impl Into<String>, step: R) -> Self {
        Self {
            finalizer: finalizer.into(),
            step,
        }
    }
}

impl<P: Parent, R: SubReconciler<P>> SubReconciler<P> for WithFinalizer<R> {
    fn reconcile<'a>(&'a self, cx: &'a Context, parent: &'a mut P) -> BoxFuture<'a, Result<Requeue, Error>> {
        Box::pin(async move {
            if !cx.is_terminating() {
                add_parent_finalizer(cx, parent, &self.finalizer).await?;
            } else if !cx.has_finalizer(&self.finalizer) {
                return Ok(Requeue::Never);
            }
            let requeue = self.step.reconcile(cx, parent).await?;
            if cx.is_terminating() && requeue == Requeue::Never {
                clear_parent_finalizer(cx, parent, &self.finalizer).await?;
            }
            Ok(requeue)
        })
    }

    fn watches(&self, watches: &mut Watches) {
        self.step.watches(watches);
    }
}
