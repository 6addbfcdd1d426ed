//! One step of a resize, and its write.

use std::sync::Arc;

use serde_json::{Value, json};

use super::changes::Changes;
use super::unapplied::Unapplied;
use super::{DIFFERENCE, Names, REVISION_LABEL};
use crate::api::{Request, Subresource};
use crate::controller::{Event, Plan, Upstream, Write};
use crate::object::{ResourceType, Time};
use crate::pods::Pod;

const POD: &ResourceType = &ResourceType::POD;

/// What comes next for a pod that is resized in place.
#[derive(Debug)]
pub struct Step {
    pub(super) names: &'static Names,
    pub(super) pod: Arc<Pod>,
    pub(super) kind: Kind,
}

#[derive(Debug)]
pub(super) enum Kind {
    Mark(String, Arc<Changes>),
    Resize(Arc<Changes>),
    /// With the time at which the pod is given up on.
    Wait(Unapplied, Option<Time>),
    /// The mark is removed unless it is given.
    Relabel {
        revision: Option<String>,
        mark: Option<String>,
    },
}

/// Gives the further labels that a pod has on a revision. `None` removes one.
pub type RevisionLabels<'a> = &'a dyn Fn(&str) -> Vec<(&'static str, Option<String>)>;

impl Step {
    /// Whether it may be taken only in the pod's turn. Any other step merely records what has happened.
    pub fn needs_turn(&self) -> bool {
        matches!(self.kind, Kind::Mark(..) | Kind::Resize(_))
    }

    /// Gives the writes of these steps, and adds to a plan what they wait for.
    pub fn writes<S>(steps: &[Self], labels: RevisionLabels, plan: &mut Plan<S>) -> Vec<Write> {
        for step in steps {
            if let Kind::Wait(unapplied, until) = &step.kind {
                let name = step.pod.name();
                plan.hold = Some(format!("waiting for pod {name} to be resized: {unapplied}"));
                plan.wake_no_later_than(*until);
            }
        }
        let writes = steps.iter().filter_map(|step| step.write(labels));
        writes
            .map(|write| write.upstream(Upstream::MayNot(&DIFFERENCE)))
            .collect()
    }

    /// What is recorded when a pod cannot be resized, for the reason that [`Way::Replacement`](super::Way) gave.
    pub fn failure(pod: &Pod, obstacle: &str) -> Event {
        let message = format!("Pod {} cannot be resized in place: {obstacle}", pod.name());
        Event::warning_once("FailedResize", message).assists()
    }

    fn write(&self, labels: RevisionLabels) -> Option<Write> {
        let name = self.pod.name();
        let write = match &self.kind {
            Kind::Wait(..) => return None,
            Kind::Mark(revision, changes) => self
                .relabel(&json!({self.names.mark: revision}))
                .called("resize")
                .logged_as("began to resize")
                .because(format!("in place: {changes}")),
            Kind::Resize(changes) => {
                let patch = json!({"metadata": {"resourceVersion": self.version()}, "spec": changes.as_patch()});
                let request = Request::strategic_patch(POD, &self.pod.meta.key, &patch).on(Subresource::Resize);
                Write::change(&self.pod.meta, request)
                    .called("resize")
                    .logged_as("resized")
                    .because(format!("in place: {changes}"))
                    .on_success(Event::normal(
                        "SuccessfulResize",
                        format!("Resized pod {name}: {changes}"),
                    ))
            }
            Kind::Relabel { revision, mark } => {
                let mut changed = json!({self.names.mark: mark});
                if let Some(revision) = revision {
                    changed[REVISION_LABEL] = json!(revision);
                    for (label, value) in labels(revision) {
                        changed[label] = json!(value);
                    }
                }
                self.relabel(&changed)
                    .called("label")
                    .logged_as("labelled")
                    .because("with the revision whose size it has")
            }
        };
        Some(write)
    }

    fn relabel(&self, labels: &Value) -> Write {
        let patch = json!({"metadata": {"resourceVersion": self.version(), "labels": labels}});
        Write::change(&self.pod.meta, Request::merge_patch(POD, &self.pod.meta.key, &patch))
    }

    fn version(&self) -> String {
        self.pod.meta.version.to_string()
    }
}
