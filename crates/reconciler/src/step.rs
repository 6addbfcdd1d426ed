//! What a step is, and what it returns.

use std::time::Duration;

use oarsman_core::{ApiError, BoxFuture, Client, ResourceType};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Context;

/// A resource, or a narrower view of one. Implemented for every type that qualifies.
pub trait Parent: Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Parent for T {}

/// A k8s-openapi type, or one made with kube's `CustomResource` derive. Implemented for every type that qualifies.
pub trait Object: Parent + kube_core::Resource<DynamicType = ()> {}

impl<T: Parent + kube_core::Resource<DynamicType = ()>> Object for T {}

/// One step in reconciling a parent of type `P`.
pub trait SubReconciler<P>: Send + Sync + 'static {
    /// Does the step. Changes to the parent's status are written after the last step; other changes are not.
    fn reconcile<'a>(&'a self, cx: &'a Context, parent: &'a mut P) -> BoxFuture<'a, Result<Requeue, Error>>;

    /// Collects the children of child steps, whose changes wake the parent. A step that wraps others must pass this on.
    fn watches(&self, _watches: &mut Watches) {}
}

/// When the parent should be reconciled again, if no event comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Requeue {
    /// The step is done.
    #[default]
    Never,
    /// The step has more to do by then.
    After(Duration),
}

impl Requeue {
    /// Aggregates two results: the sooner wins. Collecting an iterator of results does the same.
    #[must_use]
    pub fn sooner(self, other: Self) -> Self {
        match (self, other) {
            (Self::After(a), Self::After(b)) => Self::After(a.min(b)),
            (Self::Never, either) | (either, Self::Never) => either,
        }
    }
}

impl FromIterator<Self> for Requeue {
    fn from_iter<I: IntoIterator<Item = Self>>(results: I) -> Self {
        results.into_iter().fold(Self::Never, Self::sooner)
    }
}

/// Why the remaining steps do not run. The parent's status is still written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request failed. The parent is retried with back-off.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The step's own work failed. The parent is retried with back-off.
    #[error(transparent)]
    Failed(Box<dyn std::error::Error + Send + Sync>),
    /// No failure: later steps cannot run yet.
    #[error("halted")]
    Halt(Requeue),
}

impl Error {
    /// A failure of the step's own work.
    pub fn failed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Failed(cause.into())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Api(error.into())
    }
}

/// The children that a reconciler's steps have declared.
#[derive(Debug, Default)]
pub struct Watches(pub(crate) Vec<Watch>);

#[derive(Debug)]
pub(crate) struct Watch {
    /// `None` for the parent's.
    pub client: Option<Client>,
    pub resource: ResourceType,
    /// `None` for the manager's, and empty for all.
    pub namespace: Option<String>,
}
