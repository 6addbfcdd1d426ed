//! Reports that kube-controller-manager writes the status of an owner that we manage too.

use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::time::Instant;
use tracing::error;

use crate::controller::runtime::environment::{ByController, Environment};
use crate::controller::runtime::status_writer::StatusWriter;
use crate::events::{EventType, Recorder, Subject};
use crate::object::{Meta, ResourceType};

const LOG_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct RivalAlarm {
    recorder: Recorder,
    writes: Counter,
    logged: Mutex<Option<Instant>>,
}

impl RivalAlarm {
    pub fn new(env: &mut Environment) -> Self {
        let name = "oarsman_upstream_status_writes";
        let all = env.shared_as(name.into(), |env| {
            let writes = ByController::default();
            env.registry
                .register(name, "Status writes by a second controller", writes.clone());
            writes
        });
        let writes = all.get_or_create_owned(&[("controller", env.name.clone())]);
        Self {
            recorder: env.recorder.clone(),
            writes,
            logged: Mutex::default(),
        }
    }

    pub fn raise(&self, resource: &ResourceType, owner: &Meta, rival: &StatusWriter) {
        let kind = resource.kind();
        let message = format!(
            "{} is managing this {kind} too, which can double its pods. Stop oarsman, or add \
             -{}-controller to kube-controller-manager's --controllers flag.",
            rival.manager,
            kind.to_lowercase()
        );
        self.writes.inc();
        let mut logged = self.logged.lock();
        if logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            *logged = Some(Instant::now());
            error!(kind, object = %owner.key, "{message}");
        }
        self.recorder.record(
            Subject::new(resource, owner),
            EventType::Warning,
            "DuplicateController",
            message,
        );
    }
}
