//! The binary, run as a user runs it.

mod common;
mod credentials;
mod simulate;
mod simulate_applications;
mod simulate_edits;
