//! Rules of the repository.

mod dependencies;
mod structure;
