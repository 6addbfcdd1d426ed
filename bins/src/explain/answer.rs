//! The answer about each workload, as text and as JSON.

use std::collections::{BTreeMap, HashSet};

use oarsman_core::ObjectKey;
use oarsman_core::controller::{Explanation, Standing, StuckReason};
use oarsman_core::object::{Time, format_duration};
use serde::Serialize;

use crate::kind::Kind;
use crate::workloads::Id;

/// The form of `-o json`.
#[derive(Serialize)]
pub struct Answer {
    kind: String,
    namespace: String,
    name: String,
    controller: Option<&'static str>,
    #[serde(flatten)]
    pub explanation: Explanation,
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
    pub fn new(
        kind: Kind,
        key: &ObjectKey,
        explanation: Explanation,
        controller: Option<&'static str>,
        shared_warning: Option<String>,
    ) -> Self {
        Self {
            kind: kind.resource().kind().into(),
            namespace: key.namespace().into(),
            name: key.name().into(),
            controller,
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

    /// For one that is done. What it still waits for, such as the end of a pause, is up to a person.
    pub fn summary(&self) -> Vec<String> {
        let waiting = self.explanation.waiting.iter().map(|why| format!("  It is {why}."));
        [self.heading()].into_iter().chain(waiting).collect()
    }

    fn heading(&self) -> String {
        let Explanation { state, reason, .. } = &self.explanation;
        let reason = reason.filter(|reason| *reason != StuckReason::Failed);
        let verdict = reason.map(|reason| format!("; stuck ({reason})")).unwrap_or_default();
        format!("{} {}/{}: {state}{verdict}", self.kind, self.namespace, self.name)
    }

    /// Those that no other line has told.
    fn causes(&self) -> Vec<String> {
        let Explanation {
            state,
            waiting,
            failures,
            causes,
            ..
        } = &self.explanation;
        let mut lines = failures.clone();
        for cause in causes {
            let told = failures
                .iter()
                .chain([state])
                .chain(waiting.iter().filter(|_| cause.pods.len() < 2));
            if !told.into_iter().any(|line| line.contains(&cause.message)) {
                lines.push(cause.to_string());
            }
        }
        lines
            .iter()
            .map(|line| format!("  Cause: {}.", line.trim_end_matches('.')))
            .collect()
    }

    fn activity(&self, now: Time) -> Vec<String> {
        let Explanation {
            next,
            waiting,
            until,
            causes,
            ..
        } = &self.explanation;
        let mut lines = self.causes();
        lines.extend(next.iter().map(|step| format!("  Next: {step}.")));
        lines.extend(waiting.iter().map(|why| format!("  It is {why}.")));
        lines.extend(until.map(|at| format!("  It looks again in {}, at {at}.", format_duration(at.since(now)))));
        lines.extend(
            causes
                .iter()
                .filter_map(|cause| Some(format!("  Try: {}", cause.command.as_ref()?))),
        );
        lines
    }

    fn remarks(&self, already_given: &HashSet<&String>) -> Vec<String> {
        let Explanation {
            caveat,
            warnings,
            options,
            ..
        } = &self.explanation;
        let inherited = options.iter().filter_map(|option| {
            Some(format!(
                "{} is {}, from {}",
                option.name,
                option.value,
                option.from.as_ref()?
            ))
        });
        let notes = caveat
            .iter()
            .cloned()
            .chain(inherited)
            .map(|note| format!("  Note: {note}."));
        let warnings = warnings.iter().filter(|warning| !already_given.contains(warning));
        notes
            .chain(warnings.map(|warning| format!("  Warning: {warning}.")))
            .collect()
    }
}

/// For when the server cannot be asked who is in charge.
pub fn without_controllers(found: &BTreeMap<Id, Explanation>) -> Vec<Answer> {
    let answer =
        |((kind, key), explanation): (&Id, &Explanation)| Answer::new(*kind, key, explanation.clone(), None, None);
    found.iter().map(answer).collect()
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
