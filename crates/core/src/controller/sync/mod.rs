//! The lower loop: an owner's key, its turn, its ledger and the outcome of its sync.

pub(crate) mod context;
pub(crate) mod dispatcher;
pub(crate) mod ledger;
pub(crate) mod owner_queue;
pub(crate) mod pacing;
pub(crate) mod read_caches;
pub(crate) mod stalls;
pub(crate) mod sync_loop;
pub(crate) mod synced;
pub(crate) mod syncer;
pub(crate) mod tracked_client;
pub(crate) mod worker;
