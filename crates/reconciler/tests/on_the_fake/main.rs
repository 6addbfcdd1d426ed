//! Reconcilers on the fake, in tables and under a manager.

mod children;
mod declarations;
mod failures;
mod reading;
mod rig;
mod stale_views;
mod surprises;
mod tables;
