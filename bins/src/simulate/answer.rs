//! What a manifest does to a workload, in one sentence.

use oarsman_simulate::{Answer, Change};

/// Further fields are counted.
const FIELDS_NAMED: usize = 4;

pub fn in_words(answer: &Answer) -> String {
    let mut text = String::from(match answer.change {
        Change::Created => "created",
        Change::Unchanged => "unchanged",
        Change::Scaled => "scaled",
        Change::Resized => "resized in place",
        Change::Restarted => "restarted",
        _ => "changed, and no pod restarts",
    });
    if !answer.fields.is_empty() {
        let named = answer.fields.iter().take(FIELDS_NAMED);
        let named: Vec<_> = named
            .map(|path| path.strip_prefix("spec.template.spec.").unwrap_or(path))
            .collect();
        let more = match answer.fields.len() - named.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        text += &format!(" ({}{more})", named.join(", "));
    }
    if let Some(fewest) = answer.fewest_available.filter(|_| answer.change != Change::Unchanged) {
        text += &format!("; at least {fewest} available");
    }
    if answer.downtime {
        text += ", which is downtime";
    }
    match answer.surge_fits {
        Some(true) => text + "; the new pods fit",
        Some(false) => text + "; new pods wait for the quota",
        None => text,
    }
}
