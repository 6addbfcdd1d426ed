//! Writes in words, for `explain` and for the log. Writes that differ only in their child make one sentence.

use super::write::{Words, Write};
use crate::controller::runtime::forecast::Action;
use crate::object::{Meta, ObjectKey, ResourceType, name_some, plural};

struct Group<'a> {
    action: Action,
    kind: Option<&'a ResourceType>,
    words: &'a Words,
    count: usize,
    names: Vec<&'a str>,
}

/// Such as `create 3 pods`, and `delete pods a, b to scale down`.
pub(crate) fn to_do<'a>(writes: impl Iterator<Item = &'a Write>) -> Vec<String> {
    let sentence = |group: &Group| Some(group.sentence(group.words.verb.as_ref()?));
    groups(writes).iter().filter_map(sentence).collect()
}

/// Such as `created 3 pods`. Finalizers come off all the time, and are left out.
pub(crate) fn done<'a>(writes: impl Iterator<Item = &'a Write>) -> Vec<String> {
    let is_news = |write: &&Write| {
        write.kind().is_some() && write.words.verb.is_some() && write.action != Action::RemoveFinalizer
    };
    let groups = groups(writes.filter(is_news));
    groups.iter().map(|group| group.sentence(group.words.past)).collect()
}

/// What people call an object of this kind.
pub(crate) fn noun(kind: &ResourceType) -> &str {
    match kind.kind() {
        "Pod" => "pod",
        "PersistentVolumeClaim" => "claim",
        "ControllerRevision" => "revision",
        other => other,
    }
}

fn groups<'a>(writes: impl Iterator<Item = &'a Write>) -> Vec<Group<'a>> {
    let mut groups: Vec<Group> = Vec::new();
    for write in writes {
        let is_alike = |group: &&mut Group| {
            group.action == write.action && group.kind == write.kind() && *group.words == write.words
        };
        if let Some(group) = groups.iter_mut().find(is_alike) {
            group.count += 1;
            group.names.extend(write.name());
        } else {
            groups.push(Group {
                action: write.action,
                kind: write.kind(),
                words: &write.words,
                count: 1,
                names: write.name().into_iter().collect(),
            });
        }
    }
    groups
}

impl Group<'_> {
    fn sentence(&self, verb: &str) -> String {
        let Some(kind) = self.kind else {
            return verb.to_owned();
        };
        let children = if self.names.len() == self.count {
            name_some(noun(kind), self.names.clone())
        } else {
            plural(self.count, noun(kind))
        };
        let why = &self.words.why;
        let gap = if why.is_empty() || why.starts_with(',') {
            ""
        } else {
            " "
        };
        format!("{verb} {children}{gap}{why}")
    }
}

/// Why a child cannot have the name `key`.
pub(crate) fn name_taken(kind: &ResourceType, key: &ObjectKey, holder: Option<&Meta>) -> String {
    let whose = match holder.and_then(|holder| holder.controller.as_ref()) {
        Some(controller) => format!("belongs to {} {}", controller.kind, controller.name),
        None => "has no controller, as when its labels no longer match the selector".into(),
    };
    format!("{} {} already exists, and {whose}", noun(kind), key.name())
}
