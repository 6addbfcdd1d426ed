//! Liveness and readiness of a running manager.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

type Probe = Box<dyn Fn() -> Option<String> + Send + Sync>;

/// Answers `/healthz` and `/readyz` for one [`Runtime`](crate::Runtime).
#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<Probes>>);

#[derive(Default)]
struct Probes {
    live: Vec<Probe>,
    ready: Vec<Probe>,
}

impl Health {
    /// What a restart might cure: a dead or stuck worker or cache. Empty when healthy.
    pub fn faults(&self) -> Vec<String> {
        self.0.lock().live.iter().filter_map(|probe| probe()).collect()
    }

    /// Why it could not work or take over now. Empty when ready, as a healthy standby is.
    pub fn unready(&self) -> Vec<String> {
        let mut reasons = self.faults();
        reasons.extend(self.0.lock().ready.iter().filter_map(|probe| probe()));
        reasons
    }

    pub(crate) fn live_unless(&self, probe: impl Fn() -> Option<String> + Send + Sync + 'static) {
        self.0.lock().live.push(Box::new(probe));
    }

    pub(crate) fn ready_unless(&self, probe: impl Fn() -> Option<String> + Send + Sync + 'static) {
        self.0.lock().ready.push(Box::new(probe));
    }
}

impl fmt::Debug for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Health").field("unready", &self.unready()).finish()
    }
}
