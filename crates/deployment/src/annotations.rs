//! The annotations in which a Deployment and its sets keep their history. kubectl and upstream read the same ones.

use std::collections::BTreeMap;

use oarsman_core::object::Labels;

pub const REVISION: &str = "deployment.kubernetes.io/revision";
pub const REVISION_HISTORY: &str = "deployment.kubernetes.io/revision-history";
pub const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
pub const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";
pub const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";
/// On a set whose template admission has changed.
pub const ALTERED: &str = "oarsman/template-altered";

const NEVER_COPIED: [&str; 7] = [
    REVISION,
    REVISION_HISTORY,
    DESIRED_REPLICAS,
    MAX_REPLICAS,
    ROLLBACK_TO,
    ALTERED,
    "kubectl.kubernetes.io/last-applied-configuration",
];
const LONGEST_HISTORY: usize = 2000;

pub type Annotations = BTreeMap<String, String>;

pub fn number(annotations: &Labels, name: &str) -> Option<i64> {
    annotations.get(name)?.parse().ok()
}

/// Those that pass from a Deployment to its new set, and back in a rollback.
pub fn copied(annotations: &Labels) -> Annotations {
    annotations
        .iter()
        .filter(|(name, _)| !NEVER_COPIED.contains(name))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

/// A set's list of former revisions with one more. The oldest are dropped to keep it short.
pub fn history_with(history: Option<&str>, former: &str) -> String {
    let whole = match history {
        None | Some("") => former.to_owned(),
        Some(history) => format!("{history},{former}"),
    };
    let mut kept = whole.as_str();
    while kept.len() > LONGEST_HISTORY
        && let Some((_, rest)) = kept.split_once(',')
    {
        kept = rest;
    }
    kept.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_history_loses_its_oldest_entries() {
        assert_eq!(history_with(None, "1"), "1");
        assert_eq!(history_with(Some("1,3"), "5"), "1,3,5");
        let full = format!("1,{}2", "22,".repeat(665));
        assert_eq!(history_with(Some(&full), "333"), format!("{},333", &full[2..]));
    }
}
