//! Reconcilers under a manager, on the fake server and on paused time.

mod children;
mod failures;
mod reading;
mod rig;
