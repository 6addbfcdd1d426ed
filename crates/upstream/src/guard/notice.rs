//! Says that a controller stands down, and why: in the log, and in the gauge `oarsman_standing_down`.

use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tracing::{info, warn};

/// The gauge, for all of a manager's controllers.
#[derive(Clone, Default)]
pub(crate) struct StandingDown(Family<[(&'static str, String); 2], Gauge>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Flags,
    Probe,
    Doubt,
    CannotAsk,
}

pub(crate) struct Notice {
    controller: String,
    gauge: StandingDown,
    shown: Mutex<Option<Reason>>,
}

/// Takes the notice down when it is dropped.
pub(super) struct Shown<'a>(pub &'a Notice);

impl StandingDown {
    pub fn register(&self, registry: &mut Registry) {
        let help = "1 while a controller leaves the work to kube-controller-manager, for this reason";
        registry.register("oarsman_standing_down", help, self.0.clone());
    }
}

impl Notice {
    pub fn new(controller: String, gauge: StandingDown) -> Self {
        let notice = Self {
            controller,
            gauge,
            shown: Mutex::default(),
        };
        notice.set_gauge(None);
        notice
    }

    /// Logs `evidence` only if the reason is new.
    pub fn show(&self, reason: Reason, evidence: &str) {
        if self.shown.lock().replace(reason) == Some(reason) {
            return;
        }
        self.set_gauge(Some(reason));
        let name = &self.controller;
        match reason {
            Reason::Doubt => info!(
                controller = name,
                "standing down, until upstream's {name} controller shows whether it is on: {evidence}"
            ),
            Reason::CannotAsk => warn!(
                controller = name,
                "standing down, since nothing shows whether upstream's {name} controller is on: {evidence}. Mend that or, if you \
 know that it is off, run with --upstream=off."
            ),
            Reason::Flags | Reason::Probe => warn!(
                controller = name,
                "standing down, since upstream's {name} controller is on: {evidence}. To switch, add \
 -{name}-controller to kube-controller-manager's --controllers flag."
            ),
        }
    }

    fn set_gauge(&self, current: Option<Reason>) {
        let reasons = [
            (Reason::Flags, "flags"),
            (Reason::Probe, "status_writes"),
            (Reason::CannotAsk, "cannot_ask"),
            (Reason::Doubt, "doubt"),
        ];
        for (reason, label) in reasons {
            let labels = [("controller", self.controller.clone()), ("reason", label.to_owned())];
            self.gauge
                .0
                .get_or_create(&labels)
                .set(i64::from(current == Some(reason)));
        }
    }
}

impl Shown<'_> {
    pub fn clear(&self) {
        *self.0.shown.lock() = None;
        self.0.set_gauge(None);
    }
}

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        self.clear();
    }
}
