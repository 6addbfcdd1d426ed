//! The CPU and memory of containers.

use super::meta::Str;
use super::quantity::parse_quantity;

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
    MEMORY_LIMIT,
];
pub(crate) const MEMORY_LIMIT: Value = Value::new("limits", "memory");

/// Millicores and bytes, which is as exact as a kubelet's reports are.
pub(crate) type Amounts = [Option<u64>; VALUES.len()];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ContainerSize {
    pub name: Str,
    pub amounts: Amounts,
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
