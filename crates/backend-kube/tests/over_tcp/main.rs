//! The backend against a listener on loopback.

mod fence;
mod repeats;
