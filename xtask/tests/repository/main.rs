//! Rules of the repository.

mod dependencies;
mod rbac;
mod structure;
