//! A plan in plain words, as `oarsman explain` prints it.

use serde::Serialize;

use super::forecast::Forecast;
use super::standing::Standing;
use super::status_writer::StatusWriter;
use crate::object::Time;

/// What a plan comes to, for people. Each sentence starts in lower case and has no full stop, unless said otherwise.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// Where the workload stands, such as `2 of 3 ready`.
    pub state: String,
    /// What a sync would do now, such as `create 1 pod`. Core puts the plan's writes first.
    pub next: Vec<String>,
    /// What holds it back, such as `waiting for pod a to become ready`.
    pub waiting: Option<String>,
    /// When it looks again without any event.
    pub until: Option<Time>,
    /// What only a running controller can know. It starts with a capital.
    pub caveat: Option<String>,
    /// Settings that are ignored. Each starts with a capital.
    pub warnings: Vec<String>,
    /// Why its children failed, such as `pod a failed: container main exited with 1`.
    pub failures: Vec<String>,
    /// Whether it has failed, or will get no further unless someone acts.
    pub stuck: bool,
    /// What to look into before this controller takes over. Each starts with a capital.
    #[serde(skip)]
    pub doubts: Vec<String>,
    /// The opt-in annotations that it has.
    #[serde(skip)]
    pub options: Vec<&'static str>,
    /// The plan's writes. Core fills this in, and the fields after it.
    #[serde(skip)]
    pub forecast: Forecast,
    /// The controller that wrote its status last.
    #[serde(skip)]
    pub status_writer: Option<StatusWriter>,
    /// When it was created.
    #[serde(skip)]
    pub created: Time,
    /// Whether this controller would sync it.
    #[serde(skip)]
    pub standing: Standing,
}

impl Explanation {
    /// A workload in this state, with nothing to do.
    pub fn new(state: impl Into<String>) -> Self {
        Self {
            state: state.into(),
            ..Self::default()
        }
    }
}
