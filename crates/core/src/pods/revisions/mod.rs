//! ControllerRevisions: the pod templates that an owner has had, in the bytes and under the names that upstream gives them.

mod canonical;
mod history;
mod lookalike;
mod revision;
mod source;
mod writes;

pub use canonical::{data_of, fits_a_label, normalised};
pub use history::{History, HistoryMemory, InUse, RevisionOwner, RevisionStep};
pub use revision::{Revision, RevisionTemplate};
pub use source::{RevisionSnapshot, RevisionSource};
