//! Pods as children: the slim [`Pod`] that caches hold, creating and deleting pods, and the [`Damper`] that says
//! when creating more is not helping.
//!
//! Ask for them with `watches.children::<Pod>(&ResourceType::POD, membership)`. All controllers of a manager share
//! that cache.

mod damper;
mod decode;
mod draft;
mod node;
mod overdue;
mod pod;
pub mod resize;
pub mod revisions;
#[cfg(test)]
mod tests;
mod troubles;
mod wire;
mod words;
mod writes;

pub use damper::{Allowance, Contribution, Damper, Damping, Deletions, Goal, Places, PodTrouble, are_wasted};
pub use draft::PodDraft;
pub use node::{Node, Taint};
pub use overdue::Overdue;
pub use pod::{Crash, Pending, Phase, Pod};
pub use troubles::{has_other_trouble, troubles};
pub use words::{explain_failure, first_reason, name_some};
pub use writes::{create, create_adjusted, delete, delete_if_unchanged};
