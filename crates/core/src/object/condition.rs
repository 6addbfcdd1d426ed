//! Status conditions. A list is replaced whole when written, so unknown fields are carried along.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::time::Time;

/// One entry of a status' `conditions`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Its `type`, such as `Available`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// When it was last checked. Few kinds have this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_probe_time: Option<Time>,
    /// When it was last rewritten. Few kinds have this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,
    /// When `status` last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
    /// One word, for programs.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// For people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(flatten)]
    other: Map<String, Value>,
}

/// Whether a condition holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ConditionStatus {
    /// It holds.
    True,
    /// It does not.
    False,
    /// `Unknown`, or whatever else someone wrote.
    #[serde(untagged)]
    Other(String),
}

/// A status' `conditions`, with at most one of each type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions(Vec<Condition>);

impl Condition {
    /// A condition that took on `status` at `now`.
    pub fn new(kind: &str, status: ConditionStatus, reason: &str, message: impl Into<String>, now: Time) -> Self {
        Self {
            kind: kind.into(),
            status,
            last_probe_time: None,
            last_update_time: None,
            last_transition_time: Some(now.whole_seconds()),
            reason: reason.into(),
            message: message.into(),
            other: Map::new(),
        }
    }
}

impl Conditions {
    /// The condition of this type.
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    /// The condition of this type, if it holds.
    pub fn get_true(&self, kind: &str) -> Option<&Condition> {
        self.get(kind)
            .filter(|condition| condition.status == ConditionStatus::True)
    }

    /// Adds the condition or rewrites it in place. The transition time moves only with the status.
    pub fn set(&mut self, mut new: Condition) {
        let Some(old) = self.0.iter_mut().find(|old| old.kind == new.kind) else {
            return self.0.push(new);
        };
        if old.status == new.status {
            if (&old.reason, &old.message) == (&new.reason, &new.message) {
                return;
            }
            new.last_transition_time = old.last_transition_time;
        }
        *old = new;
    }

    /// Removes the condition of this type.
    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.kind != kind);
    }

    /// For `skip_serializing_if`.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
