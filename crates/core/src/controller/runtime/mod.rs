//! What runs controllers of any sort: the manager, terms, health, permissions, and what a controller answers to.

pub(crate) mod caches_in_use;
pub(crate) mod concurrently;
pub(crate) mod contract;
pub(crate) mod dry_runtime;
pub(crate) mod environment;
pub(crate) mod explainer;
pub(crate) mod explanation;
pub(crate) mod forecast;
pub(crate) mod guard;
pub(crate) mod health;
pub(crate) mod manager;
pub(crate) mod permission;
pub(crate) mod planner;
pub(crate) mod runner;
pub(crate) mod standing;
pub(crate) mod status_writer;
pub(crate) mod term;
pub(crate) mod trouble;
