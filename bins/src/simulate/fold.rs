//! From a timeline of any length to lines that a person can read.

use std::collections::HashMap;
use std::time::Duration;

use super::timeline::{Entry, Named, What};

/// A longer timeline is folded more and more coarsely.
const MOST_LINES: usize = 150;
/// Up to this many pods that do the same at once are named.
const NAMED: usize = 3;

/// Lines of time, workload and words, in which pods that did the same in the same period are one line.
pub fn fold(entries: &[Entry]) -> Vec<(Duration, String, String)> {
    let workloads: std::collections::HashSet<_> = entries.iter().map(|entry| &entry.workload).collect();
    let periods = [1, 10, 60, 600, 3600, 6 * 3600, u64::MAX];
    let mut attempts =
        periods.into_iter().map(|period| fold_by(entries, period, workloads.len() > MOST_LINES / 5)).peekable();
    std::iter::from_fn(|| attempts.next().map(|lines| (attempts.peek().is_none(), lines)))
        .find(|(last, lines)| *last || lines.len() <= MOST_LINES)
        .map(|(_, lines)| lines)
        .unwrap_or_default()
}

fn fold_by(entries: &[Entry], seconds: u64, by_kind: bool) -> Vec<(Duration, String, String)> {
    let (mut groups, mut positions, mut file) = (Vec::<(String, Vec<&Entry>)>::new(), HashMap::new(), 0);
    for entry in entries {
        file += usize::from(entry.what == What::Applied);
        let workload = label(entry, by_kind);
        let key =
            (file, entry.time.as_secs() / seconds, workload.clone(), &entry.message, entry.object.as_ref().map(noun));
        let position = *positions.entry(key).or_insert(groups.len());
        groups.extend((position == groups.len()).then(|| (workload, Vec::new())));
        groups[position].1.push(entry);
    }
    let line = |(workload, group): (String, Vec<&Entry>)| {
        let (first, span) = (group[0], group[group.len() - 1].time.as_secs() - group[0].time.as_secs());
        let names: Vec<_> = group.iter().filter_map(|entry| Some(entry.object.as_ref()?.key.name())).collect();
        let words = match (first.object.as_ref().map(noun), group.len()) {
            (None, 1) => first.message.clone(),
            (None, count) => format!("{} ({count} times)", first.message),
            (Some(noun), 1) => format!("{noun} {} {}", names.concat(), first.message),
            (Some(noun), ..=NAMED) => format!("{noun}s {} {}", names.join(", "), first.message),
            (Some(noun), count) => format!("{count} {noun}s {}", first.message),
        };
        let over = format!(", over {}", oarsman_core::internal::format_duration(Duration::from_secs(span)));
        (first.time, workload, if span > 0 { words + &over } else { words })
    };
    groups.into_iter().map(line).collect()
}

/// The column for the workload, which is empty for the application of a file.
fn label(entry: &Entry, by_kind: bool) -> String {
    let Some(Named { kind, key }) = &entry.workload else {
        return if entry.what == What::Applied { "" } else { "-" }.into();
    };
    match (kind.to_lowercase(), key.namespace()) {
        (kind, _) if by_kind => format!("{kind}s"),
        (kind, "default") => format!("{kind}/{}", key.name()),
        (kind, namespace) => format!("{kind}/{} ({namespace})", key.name()),
    }
}

fn noun(object: &Named) -> &'static str {
    if object.kind == "Pod" { "pod" } else { "claim" }
}
