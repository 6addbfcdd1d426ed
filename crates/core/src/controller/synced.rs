//! How a sync ended.

use std::fmt::Display;

use super::worker::Outcome;
use crate::api::ApiError;
use crate::object::Time;

/// The result of [`Workload::apply`](super::Workload::apply). Make one from a `Result`, or as the default for success.
#[derive(Debug, Default)]
#[must_use]
pub struct Synced {
    pub(super) error: Option<SyncError>,
    pub(super) wake_at: Option<Time>,
    pub(super) hold: Option<String>,
}

/// Why a sync failed. It is retried after a delay that grows with each failure.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SyncError {
    /// A request failed.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The controller cannot do what is asked, for this reason.
    #[error("{0}")]
    Declined(String),
    /// The server has moved on from what the caches showed, in this way. The next sync will know more.
    #[error("{0}")]
    Overtaken(&'static str),
}

impl Synced {
    /// Syncs the owner again at `time`, if no event does so first. Of several times, the earliest counts.
    pub fn wake_at(mut self, time: Option<Time>) -> Self {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
        self
    }

    /// Says why the controller is holding back. It is logged whenever it changes, and becomes a `Waiting` event
    /// if it lasts.
    pub fn holding(mut self, reason: Option<impl Display>) -> Self {
        self.hold = reason.map(|reason| reason.to_string());
        self
    }
}

impl<E: Into<SyncError>> From<Result<(), E>> for Synced {
    fn from(result: Result<(), E>) -> Self {
        Self {
            error: result.err().map(Into::into),
            ..Self::default()
        }
    }
}

impl SyncError {
    /// Whether it says nothing about the workload, and so belongs in no condition.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Api(error) if error.is_timeout() => false,
            Self::Api(error) => error.is_outage() || matches!(error, ApiError::Conflict(_) | ApiError::Throttled(_)),
            Self::Declined(_) => false,
            Self::Overtaken(_) => true,
        }
    }

    /// The failed request, if that is the cause.
    pub fn api(&self) -> Option<&ApiError> {
        match self {
            Self::Api(error) => Some(error),
            Self::Declined(_) | Self::Overtaken(_) => None,
        }
    }
}

impl From<serde_json::Error> for SyncError {
    fn from(error: serde_json::Error) -> Self {
        Self::Api(error.into())
    }
}

impl From<&SyncError> for Outcome {
    fn from(error: &SyncError) -> Self {
        match error {
            SyncError::Api(error) => error.into(),
            SyncError::Declined(why) => Self::failed(why),
            SyncError::Overtaken(why) => Self::overtaken(why),
        }
    }
}
