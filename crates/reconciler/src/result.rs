//! What a step returns.

use std::time::Duration;

use oarsman_core::ApiError;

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
    /// Nothing will help until the parent or something that it reads changes, as with a spec that makes no sense. It is
    /// not retried before that.
    #[error("{0}")]
    Stalled(String),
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
