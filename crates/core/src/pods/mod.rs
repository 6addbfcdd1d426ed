//! Pods as children: the slim [`Pod`] that caches hold, and creating and deleting pods.
//!
//! Ask for them with `watches.children::<Pod>(&ResourceType::POD, membership)`. All controllers of a manager share
//! that cache.

mod decode;
mod draft;
mod pod;
#[cfg(test)]
mod tests;
mod wire;
mod words;
mod writes;

pub use draft::PodDraft;
pub use pod::{Pending, Phase, Pod};
pub use words::{first_reason, name_some};
pub use writes::{create, create_many, delete, delete_if_unchanged};
