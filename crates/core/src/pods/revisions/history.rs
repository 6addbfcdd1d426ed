//! Which revision holds an owner's template, and what it takes to make that the newest. No I/O.
//!
//! A false "the template changed" restarts someone's database, so a new revision is the last resort.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::canonical;
use super::lookalike::Lookalike;
use super::revision::{Revision, RevisionTemplate};
use super::source::RevisionSnapshot;
use crate::controller::{Membership, Ownership};
use crate::object::{Labels, Meta, ResourceType, Selector, Str, Template, Time};

/// An owner, as far as its revisions go.
pub struct RevisionOwner<'a> {
    /// Its kind.
    pub kind: ResourceType,
    /// Its metadata.
    pub meta: &'a Meta,
    /// A new revision gets them.
    pub annotations: &'a Labels,
    /// Which revisions are its own.
    pub selector: &'a Selector,
    /// What the newest revision is to hold.
    pub template: &'a Template,
    /// How many names were taken by other revisions. It goes into the hash.
    pub collisions: i32,
    /// The label that a new revision has its hash in.
    pub hash_label: &'static str,
    /// The revision that new pods have been made from so far.
    pub in_use: InUse<'a>,
    /// Whether a pod can name this revision in a label.
    pub is_usable: fn(&Revision) -> bool,
}

/// What an owner's status says of its revision.
#[derive(Clone, Copy, PartialEq)]
pub enum InUse<'a> {
    /// The one of this name, which was chosen for the present spec.
    Observed(&'a str),
    /// The one of this name, which was chosen for an earlier spec.
    Earlier(&'a str),
    /// Nothing, so it is the newest.
    Unrecorded,
}

/// What a workload remembers about one owner's revisions.
#[derive(Default)]
pub struct HistoryMemory {
    pub(super) template: Option<KnownTemplate>,
    /// The UIDs of the revisions that the server refuses to patch. It does if their data is not in the bytes that it
    /// would write itself, as after a restore. They are used as they are.
    pub(super) unpatchable: BTreeSet<Str>,
}

/// What has been worked out about the owner's present template.
pub(super) struct KnownTemplate {
    fingerprint: u64,
    /// The `data` of a revision of it.
    data: Arc<str>,
    pub holder: Holder,
}

/// Which revision holds a template.
#[derive(Clone, PartialEq)]
pub(super) enum Holder {
    NotAsked,
    /// The server has said that no lookalike does.
    NoLookalike,
    /// The server has refused to say. It is asked again at `retry_at`.
    Unanswered {
        refusal: String,
        retry_at: Time,
    },
    /// An earlier sync chose this one, or the server said so.
    Revision(String),
}

/// An owner's revisions, and the one that its pods should be on.
#[non_exhaustive]
pub struct History {
    /// Oldest first.
    pub revisions: Vec<Arc<Revision>>,
    /// Those of them that pods can be made from.
    pub usable: Vec<Arc<Revision>>,
    /// The owner's template, under the name that it has once `step` is done.
    pub update: RevisionTemplate,
    /// For the status.
    pub collisions: i32,
    /// How the template becomes the newest revision.
    pub step: RevisionStep,
    pub(super) ownership: Ownership<Revision>,
}

/// How an owner's template becomes its newest revision.
#[non_exhaustive]
pub enum RevisionStep {
    /// It is already.
    Keep,
    /// A rollback: an older revision gets this number.
    Renumber(Arc<Revision>, i64),
    /// A new revision gets this number, and this hash.
    Create(i64, String),
    /// Only the server can tell whether one of these holds the template. Until it has, the first is taken to.
    Ask(Vec<Doubt>),
    /// The server has refused to say, with these words, and is asked again at this time. No pod may be replaced until then.
    AwaitAnswer(String, Time),
}

/// A revision that pods are on, and that differs from the template only as the server's defaults could make it.
pub struct Doubt {
    pub(super) revision: RevisionTemplate,
    pub(super) lookalike: Lookalike,
}

impl History {
    /// `has_pods` says whether any pod is on a revision.
    pub fn plan(
        owner: &RevisionOwner,
        snapshot: &RevisionSnapshot,
        has_pods: impl Fn(&Revision) -> bool,
        memory: &mut HistoryMemory,
        now: Time,
    ) -> Self {
        let known = KnownTemplate::refresh(&mut memory.template, owner.template);
        let is_patchable = |revision: &Arc<Revision>| !memory.unpatchable.contains(&revision.meta.uid);
        let mut ownership = Ownership::plan(owner.meta, &snapshot.candidates, |revision| owner.membership(revision));
        ownership.adopt.retain(is_patchable);
        let members = snapshot
            .candidates
            .iter()
            .filter(|one| owner.membership(one) == Membership::Member);
        let mut revisions: Vec<_> = members.cloned().collect();
        revisions
            .sort_by(|a, b| (a.number, a.meta.created, a.meta.name()).cmp(&(b.number, b.meta.created, b.meta.name())));
        let mut usable = revisions.clone();
        usable.retain(|revision| (owner.is_usable)(revision));

        let in_use = match owner.in_use {
            InUse::Observed(name) | InUse::Earlier(name) => name,
            InUse::Unrecorded => usable.last().map_or("", |newest| newest.meta.name()),
        };
        let holder = known.find_holder(owner.in_use, in_use, &usable);
        let doubts = known.doubts(holder, in_use, &usable, has_pods);
        let is_newest = |revision: &Arc<Revision>| revisions.last().is_some_and(|newest| Arc::ptr_eq(newest, revision));
        let next_number = revisions.last().map_or(1, |newest| newest.number.saturating_add(1));
        let mut collisions = owner.collisions;

        let kept = holder.filter(|revision| doubts.is_empty() && (is_newest(revision) || !is_patchable(revision)));
        // New pods get the template itself, in case its revision only resembles it.
        let named = |name: &str| RevisionTemplate {
            name: name.into(),
            data: known.data.clone(),
        };
        let (update, step) = if let Some(revision) = kept {
            (named(revision.meta.name()), RevisionStep::Keep)
        } else if owner.meta.deleted.is_some() {
            // The garbage collector is removing them; writing more would keep it going for ever.
            (named(in_use), RevisionStep::Keep)
        } else if let Some(first) = doubts.first() {
            (first.revision.clone(), known.ask(doubts, now))
        } else if let Some(revision) = holder {
            (
                named(revision.meta.name()),
                RevisionStep::Renumber(revision.clone(), next_number),
            )
        } else {
            let hash = free_hash(owner.meta.name(), &known.data, &snapshot.namesakes, &mut collisions);
            let name = canonical::name(owner.meta.name(), &hash);
            // A revision of this name has the same data, or the hash would not be free. No pod may rest on one that the
            // garbage collector is about to take, so then the create fails until that one has gone or is an orphan.
            let namesake = snapshot.namesakes.iter().find(|other| other.meta.name() == name);
            let exists = namesake.is_some_and(|other| !other.meta.belongs_to_predecessor_of(&owner.kind, owner.meta));
            let step = if exists {
                RevisionStep::Keep
            } else {
                RevisionStep::Create(next_number, hash)
            };
            (named(&name), step)
        };
        let history = Self {
            revisions,
            usable,
            update,
            collisions,
            step,
            ownership,
        };
        // An owner that is being deleted names a revision that need not hold its template, and a restore can bring it back.
        if !history.is_in_doubt() && owner.meta.deleted.is_none() {
            known.holder = Holder::Revision(history.update.name.clone());
        }
        history
    }

    /// Whether a revision differs from the template only as the server's defaults could make it.
    pub fn resembles_template(&self, revision: &Revision) -> bool {
        Lookalike::of(&revision.data, &self.update.data).is_some()
    }

    /// Whether the server has yet to say which revision holds the template.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self.step, RevisionStep::Ask(_) | RevisionStep::AwaitAnswer(..))
    }
}

impl HistoryMemory {
    /// False once the server has refused a patch of it.
    pub fn is_patchable(&self, revision: &Revision) -> bool {
        !self.unpatchable.contains(&revision.meta.uid)
    }
}

impl RevisionOwner<'_> {
    /// Revisions are never released: one that no longer matches is only passed over.
    fn membership(&self, revision: &Revision) -> Membership {
        let is_here = revision.meta.key.namespace() == self.meta.key.namespace();
        if is_here && self.selector.matches(&revision.meta.labels) {
            Membership::Member
        } else {
            Membership::Ignored
        }
    }
}

impl KnownTemplate {
    /// Starts anew if the template has changed.
    fn refresh<'a>(known: &'a mut Option<Self>, template: &Template) -> &'a mut Self {
        let fingerprint = template.fingerprint();
        known.take_if(|known| known.fingerprint != fingerprint);
        known.get_or_insert_with(|| Self {
            fingerprint,
            data: canonical::data_of(template.json()).into(),
            holder: Holder::NotAsked,
        })
    }

    /// The revision of `history`, which is oldest first, that is known to hold the template or visibly does.
    fn find_holder<'a>(&self, status: InUse, in_use: &str, history: &'a [Arc<Revision>]) -> Option<&'a Arc<Revision>> {
        let newest = history.last()?;
        // Whoever last observed this spec chose the newest, perhaps knowing server defaults that we do not.
        if status == InUse::Observed(newest.meta.name()) {
            return Some(newest);
        }
        if let Holder::Revision(name) = &self.holder
            && let Some(revision) = history.iter().find(|revision| revision.meta.name() == name)
        {
            return Some(revision);
        }
        // Among equals, the one in use restarts no pod.
        let best = |equal: &dyn Fn(&Revision) -> bool| {
            let equals = history.iter().filter(|one| equal(one));
            equals.max_by_key(|one| one.meta.name() == in_use)
        };
        best(&|revision| revision.data == self.data).or_else(|| {
            let wanted = canonical::normalised(&self.data)?;
            best(&|revision| canonical::normalised(&revision.data).as_ref() == Some(&wanted))
        })
    }

    /// The revisions that pods would be rolled away from, although they may hold the template. Newest first.
    fn doubts(
        &self,
        holder: Option<&Arc<Revision>>,
        in_use: &str,
        history: &[Arc<Revision>],
        has_pods: impl Fn(&Revision) -> bool,
    ) -> Vec<Doubt> {
        let holder = holder.map(|revision| revision.meta.name());
        let is_answered = matches!(self.holder, Holder::NoLookalike | Holder::Revision(_));
        if is_answered || holder == Some(in_use) {
            return Vec::new();
        }
        let mut doubts = Vec::new();
        for revision in history.iter().rev().filter(|revision| has_pods(revision)) {
            if holder == Some(revision.meta.name()) {
                break;
            }
            if let Some(lookalike) = Lookalike::of(&revision.data, &self.data) {
                doubts.push(Doubt {
                    revision: revision.template(),
                    lookalike,
                });
            }
        }
        doubts
    }

    fn ask(&self, doubts: Vec<Doubt>, now: Time) -> RevisionStep {
        match self.holder.clone() {
            Holder::Unanswered { refusal, retry_at } if now < retry_at => RevisionStep::AwaitAnswer(refusal, retry_at),
            _ => RevisionStep::Ask(doubts),
        }
    }
}

/// A hash whose name no revision of another template has. Each that is taken adds to `collisions`.
fn free_hash(owner: &str, data: &str, namesakes: &[Arc<Revision>], collisions: &mut i32) -> String {
    loop {
        let hash = canonical::hash(data, *collisions);
        let name = canonical::name(owner, &hash);
        // Owners whose names were cut short can come to one name with one template.
        let is_shortened = !name.starts_with(owner);
        let is_anothers = |other: &Revision| *other.data != *data || is_shortened && other.meta.controller.is_some();
        let is_taken = namesakes
            .iter()
            .any(|other| other.meta.name() == name && is_anothers(other));
        if !is_taken || *collisions == i32::MAX {
            return hash;
        }
        *collisions += 1;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;
    use crate::fixture::{self, NOW, decode};

    fn plain() -> Value {
        json!({"metadata": {}, "spec": {}})
    }

    fn revision(name: &str, template: &Value) -> Revision {
        let data: Value = serde_json::from_str(&canonical::data_of(&template.to_string())).unwrap();
        decode(&json!({"metadata": {"name": name}, "data": data}))
    }

    /// Each revision is named after its position.
    fn stored(templates: &[&Value]) -> RevisionSnapshot {
        let revisions = templates
            .iter()
            .enumerate()
            .map(|(name, template)| revision(&name.to_string(), template));
        RevisionSnapshot {
            candidates: fixture::owned(revisions),
            namesakes: Vec::new(),
        }
    }

    /// For an owner of the plain template, with pods on the revisions that `with_pods` names.
    fn plan(snapshot: &RevisionSnapshot, in_use: InUse, with_pods: &[&str], memory: &mut HistoryMemory) -> History {
        let owner = RevisionOwner {
            kind: ResourceType::STATEFUL_SET,
            meta: &decode(&json!({"metadata": {"name": "s"}})),
            annotations: &Labels::default(),
            selector: &Selector::default(),
            template: &serde_json::from_str(&plain().to_string()).unwrap(),
            collisions: 0,
            hash_label: "hash",
            in_use,
            is_usable: |_| true,
        };
        History::plan(
            &owner,
            snapshot,
            |one| with_pods.contains(&one.meta.name()),
            memory,
            NOW,
        )
    }

    fn describe(history: &History) -> String {
        let name = &history.update.name;
        match history.step {
            RevisionStep::Keep => format!("keep {name}"),
            RevisionStep::Renumber(..) => format!("renumber {name}"),
            RevisionStep::Create(..) => "create".into(),
            RevisionStep::Ask(_) => format!("ask about {name}"),
            RevisionStep::AwaitAnswer(..) => "wait".into(),
        }
    }

    #[test]
    fn the_choice_restarts_no_pod_that_upstream_would_keep() {
        let plain = plain();
        let old_form = json!({"metadata": {"creationTimestamp": null}, "spec": {}});
        let other = json!({"metadata": {}, "spec": {"unknownDefault": 1}});
        for (templates, in_use, expected) in [
            (vec![&other, &plain], InUse::Earlier(""), "keep 1"),
            (vec![&plain, &other], InUse::Earlier("1"), "renumber 0"),
            (vec![&old_form], InUse::Earlier("0"), "keep 0"),
            (vec![&plain, &old_form], InUse::Earlier(""), "renumber 0"),
            (vec![&plain, &plain, &plain], InUse::Observed("1"), "renumber 1"),
            (vec![&plain, &plain], InUse::Unrecorded, "keep 1"),
            (vec![&other], InUse::Observed("0"), "keep 0"),
            (vec![&other], InUse::Earlier("0"), "create"),
        ] {
            let history = plan(&stored(&templates), in_use, &[], &mut HistoryMemory::default());
            assert_eq!(describe(&history), expected);
        }
    }

    #[test]
    fn the_server_is_asked_once_before_pods_leave_a_lookalike() {
        let snapshot = stored(&[&json!({"metadata": {}, "spec": {"unknownDefault": 1}})]);
        let mut memory = HistoryMemory::default();
        let step = |memory: &mut HistoryMemory| describe(&plan(&snapshot, InUse::Earlier("0"), &["0"], memory));
        let unanswered = |seconds| Holder::Unanswered {
            refusal: String::new(),
            retry_at: NOW + Duration::from_secs(seconds),
        };
        assert_eq!(step(&mut memory), "ask about 0");
        for (answer, expected) in [
            (Holder::Revision("0".into()), "keep 0"),
            (Holder::NoLookalike, "create"),
            (unanswered(60), "wait"),
            (unanswered(0), "ask about 0"),
        ] {
            memory.template.as_mut().unwrap().holder = answer;
            assert_eq!(step(&mut memory), expected);
        }
    }

    #[test]
    fn no_pod_is_made_from_the_revision_of_a_deleted_owner() {
        let choose =
            |snapshot: &RevisionSnapshot| plan(snapshot, InUse::Unrecorded, &[], &mut HistoryMemory::default());
        let name = choose(&stored(&[])).update.name;
        for (kind, expected) in [
            ("StatefulSet", "create".to_owned()),
            ("DaemonSet", format!("keep {name}")),
        ] {
            let controller =
                json!({"apiVersion": "apps/v1", "kind": kind, "name": "s", "uid": "other", "controller": true});
            let mut namesake = revision(&name, &plain());
            namesake.meta.controller = Some(Arc::new(serde_json::from_value(controller).unwrap()));
            let mut snapshot = stored(&[]);
            snapshot.namesakes.push(Arc::new(namesake));
            let history = choose(&snapshot);
            assert_eq!(describe(&history), expected);
            assert_eq!(history.update.name, name);
        }
    }

    #[test]
    fn a_name_that_another_template_has_is_passed_over() {
        let choose =
            |snapshot: &RevisionSnapshot| plan(snapshot, InUse::Unrecorded, &[], &mut HistoryMemory::default());
        let mut snapshot = stored(&[]);
        let first_choice = choose(&snapshot).update.name;
        snapshot
            .namesakes
            .push(Arc::new(revision(&first_choice, &json!({"spec": {"other": 1}}))));
        let history = choose(&snapshot);
        assert_eq!(history.collisions, 1);
        assert_ne!(history.update.name, first_choice);
    }
}
