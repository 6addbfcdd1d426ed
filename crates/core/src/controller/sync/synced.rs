//! How a sync ended.

use std::fmt::Display;

use super::worker::Outcome;
use crate::api::{ApiError, ErrorClass};
use crate::object::Time;

/// The result of a sync. The default is success.
#[derive(Debug, Default)]
#[must_use]
pub struct Synced {
    /// Why it failed. Its [class](ErrorClass) decides about the retry and the event.
    pub error: Option<SyncError>,
    /// When to sync again, if no event comes first.
    pub wake_at: Option<Time>,
    /// Why the controller is holding back. It is logged whenever it changes, and becomes a `Waiting` event if it lasts.
    pub hold: Option<String>,
    /// What is behind that. It goes into the event, and not into the log.
    pub cause: Option<String>,
}

/// Why a sync failed.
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
    /// The message of the `Waiting` event.
    pub(crate) fn obstacle(&self) -> Option<String> {
        match (&self.hold, &self.cause) {
            (Some(hold), Some(cause)) => {
                let (_, words) = cause.split_once(": ").unwrap_or(("", cause));
                Some(if hold.contains(words) {
                    hold.clone()
                } else {
                    format!("{hold}; {cause}")
                })
            }
            (hold, cause) => hold.clone().or(cause.clone()),
        }
    }
}

impl SyncError {
    /// The controller cannot do what is asked.
    pub fn declined(why: impl Display) -> Self {
        Self::Declined(why.to_string())
    }

    /// What it means for the owner.
    pub fn class(&self) -> ErrorClass {
        match self {
            Self::Api(error) => error.class(),
            Self::Declined(_) => ErrorClass::Refused,
            Self::Overtaken(_) => ErrorClass::Stale,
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
        Self::of_class(error.class(), error)
    }
}
