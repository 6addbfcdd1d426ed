//! The answer about each workload, as text and as JSON.

use std::collections::HashSet;

use oarsman_core::ObjectKey;
use oarsman_core::controller::{Explanation, Standing};
use oarsman_core::object::{Time, format_duration};
use serde::Serialize;

use super::operator::Operator;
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
    pub fn new(kind: Kind, key: &ObjectKey, mut explanation: Explanation, operator: &Operator) -> Self {
        let resource = kind.resource();
        match operator {
            _ if explanation.standing == Standing::Finished => {}
            Operator::Nobody(evidence) => {
                explanation.stuck |= !explanation.next.is_empty() || explanation.forecast.finds_status_stale();
                let warning = format!("No controller is running for this {}: {evidence}", resource.kind());
                explanation.warnings.insert(0, warning);
            }
            Operator::Upstream if !explanation.options.is_empty() => explanation.warnings.push(format!(
                "Upstream (kube-controller-manager) is its controller and ignores {}, which this answer takes into \
                 account",
                explanation.options.join(", ")
            )),
            _ => {}
        }
        Self {
            kind: resource.kind().into(),
            namespace: key.namespace().into(),
            name: key.name().into(),
            controller: operator.name(),
            explanation,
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
        lines.extend(self.remarks());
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

    fn remarks(&self) -> impl Iterator<Item = String> {
        let Explanation { caveat, warnings, .. } = &self.explanation;
        let notes = caveat.iter().map(|note| format!("  Note: {note}."));
        notes.chain(warnings.iter().map(|warning| format!("  Warning: {warning}.")))
    }
}

/// `answers` must be sorted by their progress.
pub fn list(answers: &[Answer], now: Time) -> Vec<String> {
    let mut lines = Vec::new();
    let mut told_of_no_controller = HashSet::new();
    for answer in answers {
        lines.push(answer.heading());
        lines.extend(answer.activity(now));
        // That a kind has no controller is said once.
        let is_news =
            |remark: &String| !remark.contains("No controller") || told_of_no_controller.insert(remark.clone());
        lines.extend(answer.remarks().filter(is_news));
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
