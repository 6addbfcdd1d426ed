//! What a step is.

use oarsman_core::BoxFuture;

use crate::source::Watch;
use crate::{Context, Error, Requeue};

/// One step in reconciling a parent of type `P`.
pub trait SubReconciler<P>: Send + Sync + 'static {
    /// Does the step. Changes to the parent's status are written after the last step; other changes are not.
    fn reconcile<'a>(&'a self, cx: &'a Context, parent: &'a mut P) -> BoxFuture<'a, Result<Requeue, Error>>;

    /// Collects the children of child steps, whose changes wake the parent. A step that wraps others must pass this on.
    fn watches(&self, _watches: &mut Watches) {}
}

/// The children that a reconciler's steps have declared.
#[derive(Debug, Default)]
pub struct Watches(pub(crate) Vec<Watch>);
