//! A step that runs the author's own code.

use oarsman_core::BoxFuture;

use crate::{Context, Error, Parent, Requeue, SubReconciler};

/// The code of a [`SyncReconciler`]. Implement the methods as `async fn`.
pub trait SyncStep<P>: Send + Sync + 'static {
    /// Runs while the parent is not being deleted.
    fn sync(&self, cx: &Context, parent: &mut P) -> impl Future<Output = Result<Requeue, Error>> + Send;

    /// Runs while the parent is being deleted, which lasts only as long as it has a finalizer.
    fn finalize(&self, _cx: &Context, _parent: &mut P) -> impl Future<Output = Result<Requeue, Error>> + Send {
        async { Ok(Requeue::Never) }
    }
}

/// Runs a [`SyncStep`].
#[derive(Debug)]
pub struct SyncReconciler<S> {
    step: S,
    sync_during_finalization: bool,
}

impl<S> SyncReconciler<S> {
    /// While the parent terminates, only `finalize` runs.
    pub fn new(step: S) -> Self {
        Self {
            step,
            sync_during_finalization: false,
        }
    }

    /// While the parent terminates, `sync` runs too, before `finalize`; for example to stash credentials.
    #[must_use]
    pub fn sync_during_finalization(self) -> Self {
        Self {
            sync_during_finalization: true,
            ..self
        }
    }
}

impl<P: Parent, S: SyncStep<P>> SubReconciler<P> for SyncReconciler<S> {
    fn reconcile<'a>(&'a self, cx: &'a Context, parent: &'a mut P) -> BoxFuture<'a, Result<Requeue, Error>> {
        Box::pin(async move {
            if !cx.is_terminating() {
                return self.step.sync(cx, parent).await;
            }
            if self.sync_during_finalization {
                // Its requeue is dropped: a periodic one would keep a finalizer on for ever.
                self.step.sync(cx, parent).await?;
            }
            self.step.finalize(cx, parent).await
        })
    }
}
