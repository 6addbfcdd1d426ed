//! The CPU and memory of containers, and how far a kubelet has got with changing them.

use std::fmt;

use crate::object::{Str, Time, parse_quantity};

/// One of the values that a running container can have changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Value {
    /// `requests` or `limits`.
    pub list: &'static str,
    /// `cpu` or `memory`.
    pub resource: &'static str,
}

/// In the order of [`Amounts`].
pub(crate) const VALUES: [Value; 4] = [
    Value::new("requests", "cpu"),
    Value::new("requests", "memory"),
    Value::new("limits", "cpu"),
    Value::new("limits", "memory"),
];

/// Millicores and bytes, which is as exact as a kubelet's reports are.
pub(crate) type Amounts = [Option<u64>; VALUES.len()];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ContainerSize {
    pub name: Str,
    pub amounts: Amounts,
}

/// Why a pod's containers do not have the size that its spec gives them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Unapplied {
    /// With the kubelet's latest error. That can be empty.
    InProgress(Str),
    Deferred {
        since: Time,
        message: Str,
    },
    Infeasible(Str),
}

impl Value {
    const fn new(list: &'static str, resource: &'static str) -> Self {
        Self { list, resource }
    }

    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "the cast saturates"
    )]
    pub fn amount(self, quantity: &str) -> Option<u64> {
        let exact = parse_quantity(quantity)?;
        let rounded = match self.resource {
            "cpu" => (exact * 1000.0).round(),
            _ => exact.ceil(),
        };
        Some(rounded as u64)
    }
}

impl fmt::Display for Unapplied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verdict, message) = match self {
            Self::InProgress(message) => ("the kubelet has yet to apply the new size", message),
            Self::Deferred { message, .. } => ("the kubelet has deferred the new size", message),
            Self::Infeasible(message) => ("the kubelet finds the new size infeasible", message),
        };
        f.write_str(verdict)?;
        if !message.is_empty() {
            write!(f, " ({message})")?;
        }
        Ok(())
    }
}
