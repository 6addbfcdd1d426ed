//! A short pause before the thread waits for the network, made only while many replies are on their way.
//!
//! They and their watch events are then handled together, which saves waking for each. A one-pod Job or an ordered
//! StatefulSet has too few requests in flight to cause a pause. Beside a busy neighbour, its steps wait for them too.

use std::sync::{Arc, OnceLock};

use oarsman_backend_kube::KubeBackend;

/// Clones share the backend that they follow.
#[derive(Clone, Default)]
pub struct Batching(Arc<OnceLock<KubeBackend>>);

impl Batching {
    pub fn follow(&self, backend: &KubeBackend) {
        self.0.get_or_init(|| backend.clone());
    }

    /// For the runtime to call when it has nothing left to run.
    pub fn pause_if_busy(&self) {
        if let Some(backend) = self.0.get() {
            std::thread::sleep(backend.time_to_gather_replies());
        }
    }
}
