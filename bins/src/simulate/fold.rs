//! From a timeline of any length to lines that a person can read.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use oarsman_core::object::format_duration;
use oarsman_simulate::{Entry, Named, What};

/// A longer timeline is folded more and more coarsely.
const MOST_LINES: usize = 150;
/// Up to this many pods that do the same at once are named.
const NAMED: usize = 3;
/// The lengths of the periods that are tried, in seconds.
const PERIODS: [u64; 7] = [1, 10, 60, 600, 3600, 6 * 3600, u64::MAX];

pub struct Line {
    pub time: Duration,
    /// Empty for the application of a file.
    pub workload: String,
    pub words: String,
}

/// Pods that did the same in the same period become one line.
pub fn fold(entries: &[Entry]) -> Vec<Line> {
    let workloads: HashSet<_> = entries.iter().map(|entry| &entry.workload).collect();
    let label = if workloads.len() > MOST_LINES / 5 {
        Label::Kind
    } else {
        Label::Workload
    };
    let mut lines = Vec::new();
    for period in PERIODS {
        lines = fold_by(entries, period, label);
        if lines.len() <= MOST_LINES {
            break;
        }
    }
    lines
}

/// What the column for the workload shows.
#[derive(Clone, Copy)]
enum Label {
    Workload,
    Kind,
}

fn fold_by(entries: &[Entry], period: u64, label: Label) -> Vec<Line> {
    let mut groups: Vec<Vec<&Entry>> = Vec::new();
    let mut positions = HashMap::new();
    let mut files_applied = 0;
    for entry in entries {
        files_applied += usize::from(entry.what == What::Applied);
        // Each run's message has its own time, so over long periods the first stands for all.
        let is_one_of_many_runs = entry.what == What::Run && period > 60;
        let period = entry.time.as_secs() / period;
        let likeness = (
            files_applied,
            period,
            workload_column(entry, label),
            (!is_one_of_many_runs).then_some(&entry.message),
            entry.object.as_ref().map(noun),
        );
        let position = *positions.entry(likeness).or_insert(groups.len());
        if position == groups.len() {
            groups.push(Vec::new());
        }
        groups[position].push(entry);
    }
    let line = |group: &Vec<&Entry>| Line {
        time: group[0].time,
        workload: workload_column(group[0], label),
        words: words(group),
    };
    groups.iter().map(line).collect()
}

/// `group` is not empty.
fn words(group: &[&Entry]) -> String {
    let first = group[0];
    let message = &first.message;
    let names: Vec<_> = group
        .iter()
        .filter_map(|entry| Some(entry.object.as_ref()?.key.name()))
        .collect();
    let words = match (first.object.as_ref().map(noun), group.len()) {
        (None, 1) => message.clone(),
        (None, count) => format!("{message} ({count} times)"),
        (Some(noun), 1) => format!("{noun} {} {message}", names.concat()),
        (Some(noun), count) if first.what == What::Run => format!("{count} {noun}s, the first {message}"),
        (Some(noun), ..=NAMED) => format!("{noun}s {} {message}", names.join(", ")),
        (Some(noun), count) => format!("{count} {noun}s {message}"),
    };
    match group[group.len() - 1].time.as_secs() - first.time.as_secs() {
        0 => words,
        span => format!("{words}, over {}", format_duration(Duration::from_secs(span))),
    }
}

fn workload_column(entry: &Entry, label: Label) -> String {
    let Some(Named { kind, key, .. }) = &entry.workload else {
        return if entry.what == What::Applied { "" } else { "-" }.into();
    };
    let kind = kind.to_lowercase();
    match (label, key.namespace()) {
        (Label::Kind, _) => format!("{kind}s"),
        (Label::Workload, "default") => format!("{kind}/{}", key.name()),
        (Label::Workload, namespace) => format!("{kind}/{} ({namespace})", key.name()),
    }
}

fn noun(object: &Named) -> &'static str {
    match object.kind.as_str() {
        "Pod" => "pod",
        "Job" => "job",
        _ => "claim",
    }
}
