//! Which client a step works through, and where its children are.
//!
//! Caches of one cluster say nothing about another.

use std::sync::Arc;

use oarsman_core::{Client, ResourceType};

#[derive(Clone, Debug)]
pub(crate) enum Source {
    /// The one that loaded the parent.
    Parents,
    /// Another that is known in advance, and so able to watch.
    Fixed(Arc<Client>),
    /// One that is chosen in each pass.
    Chosen,
}

impl Source {
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Parents, Self::Parents) => true,
            (Self::Fixed(a), Self::Fixed(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

/// Where one step's children are.
#[derive(Debug)]
pub(crate) struct Watch {
    pub source: Source,
    pub resource: ResourceType,
    /// `None` for the manager's, and empty for all.
    pub namespace: Option<String>,
}
