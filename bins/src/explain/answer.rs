//! The answer about each workload, as text and as JSON.

use std::collections::HashSet;

use oarsman_core::ObjectKey;
use oarsman_core::controller::{Explanation, Standing};
use oarsman_core::object::{Time, format_duration};
use serde::Serialize;

use super::in_charge::InCharge;
use crate::kind::Kind;

/// The form of `-o json`.
#[derive(Serialize)]
pub struct Answer {
    kind: String,
    namespace: String,
    name: String,
    controller: Option<&'static str>,
    #[serde(flatten)]
    explanation: Explanation,
    /// The warning that holds for its whole kind, which a list gives only once.
    #[serde(skip)]
    shared_warning: Option<String>,
}

/// In the order of the list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    Stuck,
    Failed,
    UnderWay,
    Settled,
}

impl Answer {
    pub fn new(kind: Kind, key: &ObjectKey, mut explanation: Explanation, in_charge: &InCharge) -> Self {
        let resource = kind.resource();
        let mut shared_warning = None;
        if explanation.standing != Standing::Finished {
            match in_charge {
                InCharge::Nobody(evidence) => {
                    explanation.stuck |= !explanation.next.is_empty();
                    let warning = format!("No controller is running for this {}: {evidence}", resource.kind());
                    explanation.warnings.insert(0, warning.clone());
                    shared_warning = Some(warning);
                }
                InCharge::Upstream if !explanation.options.is_empty() => explanation.warnings.push(format!(
                    "Upstream (kube-controller-manager) is its controller and ignores {}, which this answer takes \
                     into account",
                    explanation.options.join(", ")
                )),
                InCharge::PerhapsUpstream if !explanation.options.is_empty() => explanation.warnings.push(format!(
"No oarsman holds the Lease, and upstream (kube-controller-manager) ignores {}, which this answer takes into account",
explanation.options.join(", ")
)),
InCharge::PerhapsUpstream if !explanation.next.is_empty() => {
let warning = "Nothing shows whether a controller is running: no oarsman holds the Lease, and neither flags nor a probe tell of upstream's";
explanation.warnings.insert(0, warning.into());
shared_warning = Some(warning.into());
}
_ => {} }
        }
        Self {
            kind: resource.kind().into(),
            namespace: key.namespace().into(),
            name: key.name().into(),
            controller: in_charge.name(),
            explanation,
            shared_warning,
        }
    }

    pub fn progress(&self) -> Progress {
        let Explanation {
            stuck,
            standing,
            next,
            waiting,
            ..
        } = &self.explanation;
        match (stuck, standing) {
            (true, Standing::Finished) => Progress::Failed,
            (true, _) => Progress::Stuck,
            _ if next.is_empty() && waiting.is_none() => Progress::Settled,
            _ => Progress::UnderWay,
        }
    }

    pub fn text(&self, now: Time) -> Vec<String> {
        let mut lines = vec![self.heading()];
        let activity = self.activity(now);
        if activity.is_empty() {
            lines.push("  Nothing is left to do.".into());
        }
        lines.extend(activity);
        lines.extend(self.remarks(&HashSet::new()));
        lines
    }

    fn heading(&self) -> String {
        format!(
            "{} {}/{}: {}",
            self.kind, self.namespace, self.name, self.explanation.state
        )
    }

    fn activity(&self, now: Time) -> Vec<String> {
        let Explanation {
            next,
            waiting,
            until,
            failures,
            ..
        } = &self.explanation;
        let mut lines: Vec<_> = failures.iter().map(|failure| format!("  Cause: {failure}.")).collect();
        lines.extend(next.iter().map(|step| format!("  Next: {step}.")));
        lines.extend(waiting.iter().map(|why| format!("  It is {why}.")));
        lines.extend(until.map(|at| format!("  It looks again in {}, at {at}.", format_duration(at.since(now)))));
        lines
    }

    fn remarks(&self, already_given: &HashSet<&String>) -> Vec<String> {
        let Explanation { caveat, warnings, .. } = &self.explanation;
        let notes = caveat.iter().map(|note| format!("  Note: {note}."));
        let warnings = warnings.iter().filter(|warning| !already_given.contains(warning));
        notes
            .chain(warnings.map(|warning| format!("  Warning: {warning}.")))
            .collect()
    }
}

/// `answers` must be sorted by their progress.
pub fn list(answers: &[Answer], now: Time) -> Vec<String> {
    let mut lines = Vec::new();
    let mut already_given = HashSet::new();
    for answer in answers {
        lines.push(answer.heading());
        lines.extend(answer.activity(now));
        lines.extend(answer.remarks(&already_given));
        already_given.extend(&answer.shared_warning);
    }
    let count = |progress| answers.iter().filter(|answer| answer.progress() == progress).count();
    lines.push(String::new());
    lines.push(format!(
        "{} stuck, {} failed, {} under way, {} settled.",
        count(Progress::Stuck),
        count(Progress::Failed),
        count(Progress::UnderWay),
        count(Progress::Settled)
    ));
    lines
}
