//! ControllerRevisions: the pod templates that an owner has had, in the bytes and under the names that upstream gives them.

mod canonical;
mod lookalike;
mod revision;

pub use canonical::{data_of, fits_a_label, hash, name, name_prefix, normalised};
pub use lookalike::{Lookalike, defaulted_spec};
pub use revision::{Revision, RevisionTemplate};
