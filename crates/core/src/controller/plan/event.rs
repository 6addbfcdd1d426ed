//! An event about the owner, as data.

use crate::events::EventType;

/// An event that a plan or a write asks for.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct Event {
    /// Its type.
    pub kind: EventType,
    /// One word in CamelCase.
    pub reason: String,
    /// For people.
    pub message: String,
    pub(crate) delivery: Delivery,
    pub(crate) is_logged: bool,
    pub(crate) assists: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    Ordinary,
    Vital,
    Once,
}

impl Event {
    /// Things go as they should.
    pub fn normal(reason: &str, message: impl Into<String>) -> Self {
        Self {
            kind: EventType::Normal,
            reason: reason.into(),
            message: message.into(),
            delivery: Delivery::Ordinary,
            is_logged: false,
            assists: false,
        }
    }

    /// Something needs attention.
    pub fn warning(reason: &str, message: impl Into<String>) -> Self {
        Self {
            kind: EventType::Warning,
            ..Self::normal(reason, message)
        }
    }

    /// A Warning that is recorded and logged once for each message, however many plans ask for it. `explain` shows it.
    pub fn warning_once(reason: &str, message: impl Into<String>) -> Self {
        Self {
            delivery: Delivery::Once,
            ..Self::warning(reason, message)
        }
        .logged()
    }

    /// It names a cause, so a flood of ordinary events about the owner must not crowd it out.
    pub fn vital(self) -> Self {
        Self {
            delivery: Delivery::Vital,
            ..self
        }
    }

    /// It is about an option, so a manager that only [assists](crate::Manager::assisting) records it too.
    pub fn assists(self) -> Self {
        Self { assists: true, ..self }
    }

    /// Its message goes into the log too, so it must not quote a pod.
    pub fn logged(self) -> Self {
        Self {
            is_logged: true,
            ..self
        }
    }
}
