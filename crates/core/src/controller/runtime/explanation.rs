//! A plan in plain words, as `oarsman explain` prints it.

use std::sync::Arc;

use serde::Serialize;

use super::forecast::Forecast;
use super::standing::Standing;
use super::status_writer::StatusWriter;
use super::trouble::{StuckReason, Trouble};
use crate::object::{OwnerRef, Time};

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
    /// Why it is stuck. Core takes this from the first of the `causes`.
    pub reason: Option<StuckReason>,
    /// The workload's [troubles](crate::controller::Workload::troubles), the deepest first.
    pub causes: Vec<Trouble>,
    /// Whether it has got as far as its present spec asks: rolled out and available, or complete.
    pub done: bool,
    /// What to look into before this controller takes over. Each starts with a capital.
    #[serde(skip)]
    pub doubts: Vec<String>,
    /// The opt-in annotations that it has.
    pub options: Vec<Setting>,
    /// The plan's writes. Core fills this in, and the fields after it.
    #[serde(skip)]
    pub forecast: Forecast,
    /// The controller that wrote its status last.
    #[serde(skip)]
    pub status_writer: Option<StatusWriter>,
    /// When it was created.
    #[serde(skip)]
    pub created: Time,
    /// Its controller.
    #[serde(skip)]
    pub controlled_by: Option<Arc<OwnerRef>>,
    /// Whether this controller would sync it.
    #[serde(skip)]
    pub standing: Standing,
}

/// An opt-in annotation that is in effect.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Setting {
    /// The annotation's.
    pub name: String,
    /// As it was given.
    pub value: String,
    /// Where it is inherited from, such as `Namespace shop`.
    pub from: Option<String>,
    /// Whether it has its effect under a manager that only [assists](crate::Manager::assisting).
    #[serde(skip)]
    pub is_assisted: bool,
}

impl Setting {
    /// Its name, and whose it is if it is inherited.
    pub fn title(&self) -> String {
        match &self.from {
            Some(from) => format!("{} of {from}", self.name),
            None => self.name.clone(),
        }
    }
}

impl Explanation {
    /// Adds a cause for which a person must act.
    pub fn add_stuck(&mut self, trouble: Trouble) {
        self.stuck = true;
        self.reason.get_or_insert(trouble.reason);
        self.causes.push(trouble);
    }

    /// A workload in this state, with nothing to do.
    pub fn new(state: impl Into<String>) -> Self {
        Self {
            state: state.into(),
            ..Self::default()
        }
    }
}
