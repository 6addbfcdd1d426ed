//! Conditions: a helper for the author's own, and the three that kstatus reads.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use oarsman_core::object::{ConditionStatus, Time};
use serde_json::json;

const READY: &str = "Ready";
const RECONCILING: &str = "Reconciling";
const STALLED: &str = "Stalled";
/// The schema of a standard condition allows 32,768 bytes.
const LONGEST_MESSAGE: usize = 2000;

/// Where a pass has left its parent.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Readiness {
    Ready,
    /// With a reason in CamelCase, and a message.
    Reconciling(String, String),
    Stalled(String),
}

/// What every condition that one pass sets has in common.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub generation: Option<i64>,
    pub now: Time,
}

impl Stamp {
    pub fn set(
        self,
        conditions: &mut Vec<Condition>,
        kind: &str,
        status: &ConditionStatus,
        reason: &str,
        message: &str,
    ) {
        let message = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
        let new = json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "observedGeneration": self.generation, "lastTransitionTime": self.now,
        });
        let Ok(mut new) = serde_json::from_value::<Condition>(new) else {
            return;
        };
        let Some(old) = conditions.iter_mut().find(|old| old.type_ == kind) else {
            return conditions.push(new);
        };
        if old.status == new.status {
            new.last_transition_time = old.last_transition_time.clone();
        }
        *old = new;
    }

    /// `Reconciling` and `Stalled` are there only while they hold.
    pub fn set_readiness(self, conditions: &mut Vec<Condition>, readiness: &Readiness) {
        let (abnormal, reason, message) = match readiness {
            Readiness::Ready => (None, "Reconciled", ""),
            Readiness::Reconciling(reason, message) => (Some(RECONCILING), reason.as_str(), message.as_str()),
            Readiness::Stalled(message) => (Some(STALLED), "Stalled", message.as_str()),
        };
        let ready = if abnormal.is_none() {
            ConditionStatus::True
        } else {
            ConditionStatus::False
        };
        self.set(conditions, READY, &ready, reason, message);
        conditions.retain(|one| {
            ![RECONCILING, STALLED].contains(&one.type_.as_str()) || Some(one.type_.as_str()) == abnormal
        });
        if let Some(kind) = abnormal {
            self.set(conditions, kind, &ConditionStatus::True, reason, message);
        }
    }
}
