//! Reports that kube-controller-manager writes the status of an owner that we manage too.

use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::time::Instant;
use tracing::error;

use super::environment::Environment;
use super::status_writer::StatusWriter;
use crate::events::{EventType, Recorder, Subject};
use crate::object::{Meta, ResourceType};

const LOG_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct RivalAlarm {
    recorder: Recorder,
    writes: Counter,
    logged: Mutex<Option<Instant>>,
}

impl RivalAlarm {
    pub fn new(env: &Environment) -> Self {
        let writes = env
            .common
            .rival_writes
            .get_or_create_owned(&[("controller", env.name.clone())]);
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
