//! Pods as children: the slim [`Pod`] that caches hold, creating and deleting pods, and the [`Damper`] that says
//! when creating more is not helping.
//!
//! Ask for them with `watches.children::<Pod>(&ResourceType::POD, membership)`. All controllers of a manager share
//! that cache.

mod damper;
mod decode;
mod draft;
mod failure;
mod overdue;
mod pod;
#[cfg(test)]
mod tests;
mod wire;
mod words;
mod writes;

pub use damper::{Allowance, Damper, Damping, Goal, Places, REPLICA_FAILURE, Waste, Worth};
pub use draft::PodDraft;
pub use failure::{Failure, FailureCondition, Setback};
pub use overdue::Overdue;
pub use pod::{Crash, Pending, Phase, Pod};
pub use words::{first_reason, name_some};
pub use writes::{create, create_many, delete, delete_if_unchanged};
