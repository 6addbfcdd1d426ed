//! ControllerRevisions: which one the pods should be on, and which can go.

use std::sync::Arc;

use oarsman_core::internal::{Cached, Interner, Meta, Pod, Template};
use serde::Deserialize;
use serde_json::Value;

use crate::canonical;
use crate::equivalence::Lookalike;
use crate::set::{StatefulSet, revision_of};

pub struct Revision {
    pub meta: Meta,
    pub number: i64,
    pub data: Arc<str>,
}

/// What pods need of a revision.
#[derive(Clone, Debug, PartialEq)]
pub struct Blueprint {
    pub name: String,
    pub data: Arc<str>,
}

pub struct Revisions {
    pub current: Blueprint,
    pub update: Blueprint,
    pub collisions: i32,
}

/// How the set's template becomes the newest revision.
pub enum Choice<'a> {
    Keep(&'a Revision),
    /// A rollback: an older revision gets the highest number.
    Renumber(&'a Revision, i64),
    Create(i64),
}

impl Cached for Revision {
    fn decode(json: &[u8], interner: &mut Interner) -> Result<Self, serde_json::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Raw {
            revision: i64,
            data: Value,
        }
        let raw: Raw = serde_json::from_slice(json)?;
        Ok(Self {
            meta: Meta::decode(json, interner)?,
            number: raw.revision,
            data: canonical::encode(&raw.data).into(),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Revision {
    pub fn blueprint(&self) -> Blueprint {
        Blueprint { name: self.meta.name().into(), data: self.data.clone() }
    }
}

impl Blueprint {
    pub fn template(&self) -> Result<Template, serde_json::Error> {
        #[derive(Deserialize)]
        struct Data {
            spec: Spec,
        }
        #[derive(Deserialize)]
        struct Spec {
            template: Template,
        }
        serde_json::from_str(&self.data).map(|data: Data| data.spec.template)
    }
}

impl Revisions {
    pub fn new(set: &StatefulSet, history: &[Arc<Revision>], update: Blueprint, collisions: i32) -> Self {
        let current = history.iter().find(|revision| revision.meta.name() == set.status.current_revision);
        Self { current: current.map_or_else(|| update.clone(), |revision| revision.blueprint()), update, collisions }
    }
}

/// The set's revisions and the matching orphans, oldest first.
pub fn history(set: &StatefulSet, mut candidates: Vec<Arc<Revision>>) -> Vec<Arc<Revision>> {
    candidates.retain(|revision| {
        let ours = revision.meta.controller.as_ref().is_none_or(|owner| owner.uid == set.meta.uid);
        ours && revision.meta.key.namespace() == set.meta.key.namespace()
            && set.spec.selector.matches(&revision.meta.labels)
    });
    candidates
        .sort_by(|a, b| (a.number, a.meta.created, a.meta.name()).cmp(&(b.number, b.meta.created, b.meta.name())));
    candidates
}

/// `known` names a revision that is known to hold this very template: an earlier sync chose it, or the server said so.
pub fn choose<'a>(set: &StatefulSet, data: &str, history: &'a [Arc<Revision>], known: Option<&str>) -> Choice<'a> {
    let Some(newest) = history.last() else { return Choice::Create(1) };
    let in_use = |revision: &Revision| revision.meta.name() == set.status.update_revision;
    // Whoever last observed this spec chose the newest, perhaps knowing server defaults that we do not.
    if known == Some(newest.meta.name()) || set.status.observed_generation == set.meta.generation && in_use(newest) {
        return Choice::Keep(newest);
    }
    // Among equals, the one in use restarts no pod.
    let best =
        |equal: &dyn Fn(&Revision) -> bool| history.iter().filter(|one| equal(one)).max_by_key(|one| in_use(one));
    let exact = || best(&|revision| *revision.data == *data);
    let found = best(&|revision| known == Some(revision.meta.name())).or_else(exact).or_else(|| {
        let wanted = canonical::normalised(data)?;
        best(&|revision| canonical::normalised(&revision.data).as_ref() == Some(&wanted))
    });
    match found {
        Some(revision) if Arc::ptr_eq(revision, newest) => Choice::Keep(revision),
        Some(revision) => Choice::Renumber(revision, newest.number.saturating_add(1)),
        None => Choice::Create(newest.number.saturating_add(1)),
    }
}

/// The revisions that `choice` would roll pods away from, although they may hold the same template. Each comes with
/// one of those pods, newest first.
pub fn lookalikes<'a>(
    set: &StatefulSet,
    data: &str,
    choice: &Choice,
    history: &[Arc<Revision>],
    pods: &'a [Arc<Pod>],
) -> Vec<(Lookalike, &'a Pod)> {
    let chosen = match choice {
        Choice::Keep(revision) | Choice::Renumber(revision, _) => Some(revision.meta.name()),
        Choice::Create(_) => None,
    };
    if chosen == Some(&set.status.update_revision) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for revision in history.iter().rev() {
        let name = revision.meta.name();
        let Some(pod) = pods.iter().find(|pod| revision_of(pod) == name) else { continue };
        if chosen == Some(name) {
            break;
        }
        found.extend(Lookalike::of(&revision.data, data).map(|lookalike| (lookalike, &**pod)));
    }
    found
}

/// The oldest revisions that nothing uses, beyond `revisionHistoryLimit`.
pub fn expired(
    set: &StatefulSet,
    history: &[Arc<Revision>],
    revisions: &Revisions,
    pods: &[Arc<Pod>],
) -> Vec<Arc<Revision>> {
    let limit = usize::try_from(set.spec.revision_history_limit.unwrap_or(10)).unwrap_or(usize::MAX);
    if history.len() <= limit {
        return Vec::new();
    }
    let live = |name: &str| {
        name == revisions.current.name
            || name == revisions.update.name
            || pods.iter().any(|pod| revision_of(pod) == name)
    };
    let mut unused: Vec<_> =
        history.iter().filter(|one| one.meta.controller.is_some() && !live(one.meta.name())).cloned().collect();
    unused.truncate(unused.len().saturating_sub(limit));
    unused
}

#[cfg(test)]
mod tests {
    use oarsman_core::internal::fixture::decode;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_choice_restarts_no_pod_that_upstream_would_keep() {
        let plain = json!({"metadata": {}, "spec": {}});
        let old_form = json!({"metadata": {"creationTimestamp": null}, "spec": {}});
        let other = json!({"metadata": {}, "spec": {"unknownDefault": 1}});
        for (templates, in_use, observed, expected) in [
            (vec![&other, &plain], "", 1, "keep 1"),
            (vec![&plain, &other], "1", 1, "renumber 0"),
            (vec![&old_form], "0", 1, "keep 0"),
            (vec![&plain, &old_form], "", 1, "renumber 0"),
            (vec![&plain, &plain, &plain], "1", 2, "renumber 1"),
            (vec![&other], "0", 2, "keep 0"),
            (vec![&other], "0", 1, "create"),
        ] {
            let revision = |(name, template): (usize, &Value)| {
                let data: Value = serde_json::from_str(&canonical::data_of(&template.to_string()).unwrap()).unwrap();
                Arc::new(decode(&json!({"metadata": {"name": name.to_string()}, "data": data})))
            };
            let history: Vec<_> = templates.into_iter().enumerate().map(revision).collect();
            let (spec, status) = (
                json!({"selector": {}, "template": {}, "replicas": 1}),
                json!({"updateRevision": in_use, "observedGeneration": observed}),
            );
            let set = decode(&json!({"metadata": {"generation": 2}, "spec": spec, "status": status}));
            let choice = match choose(&set, &canonical::data_of(&plain.to_string()).unwrap(), &history, None) {
                Choice::Keep(revision) => format!("keep {}", revision.meta.name()),
                Choice::Renumber(revision, _) => format!("renumber {}", revision.meta.name()),
                Choice::Create(_) => "create".into(),
            };
            assert_eq!(choice, expected);
        }
    }
}
