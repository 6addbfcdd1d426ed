//! Status conditions. A list is replaced whole when written, so unknown fields are carried along.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: ConditionStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_probe_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ConditionStatus {
    True,
    False,
    #[serde(untagged)]
    Other(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions(Vec<Condition>);

impl Condition {
    pub fn new(kind: &str, status: ConditionStatus, reason: &str, message: impl Into<String>, now: Time) -> Self {
        Self {
            kind: kind.into(),
            status,
            last_probe_time: None,
            last_transition_time: Some(now.whole_seconds()),
            reason: reason.into(),
            message: message.into(),
            other: Map::new(),
        }
    }
}

impl Conditions {
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    pub fn get_true(&self, kind: &str) -> Option<&Condition> {
        self.get(kind).filter(|condition| condition.status == ConditionStatus::True)
    }

    /// Adds the condition or rewrites it in place. The transition time moves only with the status.
    pub fn set(&mut self, mut new: Condition) {
        let Some(old) = self.0.iter_mut().find(|old| old.kind == new.kind) else { return self.0.push(new) };
        if old.status == new.status {
            if (&old.reason, &old.message) == (&new.reason, &new.message) {
                return;
            }
            new.last_transition_time = old.last_transition_time;
        }
        *old = new;
    }

    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.kind != kind);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
