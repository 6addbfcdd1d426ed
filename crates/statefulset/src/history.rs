//! Which revision holds the set's template, and which can go. No I/O.
//!
//! A false "the template changed" restarts someone's database, so a new revision is the last resort.

use std::collections::BTreeSet;
use std::sync::Arc;

use oarsman_core::controller::{Candidates, Membership, Ownership};
use oarsman_core::object::{Str, Time};
use oarsman_core::pods::Pod;

use crate::partition::{self, HeldPods};
use crate::revision::Revisions;
use crate::set::{StatefulSet, revision_of};
use oarsman_core::pods::revisions::{self as canonical, Lookalike, Revision, RevisionTemplate};

const DEFAULT_HISTORY_LIMIT: i32 = 10;

/// What the controller remembers about a set's revisions.
#[derive(Default)]
pub struct HistoryMemory {
    pub template: Option<KnownTemplate>,
    pub held: HeldPods,
    /// The UIDs of the revisions that the server refuses to patch. It does if their data is not in the bytes that it
    /// would write itself, as after a restore. They are used as they are.
    pub unpatchable: BTreeSet<Str>,
}

/// What has been worked out about the set's present template.
pub struct KnownTemplate {
    fingerprint: u64,
    /// The `data` of a revision of it.
    data: Arc<str>,
    pub holder: Holder,
}

/// Which revision holds a template.
#[derive(Clone, PartialEq)]
pub enum Holder {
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

pub struct HistoryPlan {
    pub ownership: Ownership<Revision>,
    pub step: RevisionStep,
    /// As they are once `step` is done.
    pub revisions: Revisions,
    /// The oldest revisions that nothing uses, beyond `revisionHistoryLimit`.
    pub expired: Vec<Arc<Revision>>,
    /// Those that should gain the [label](partition::HELD_LABEL) if they lack it, and lose it if they have it.
    pub relabel: Vec<Arc<Revision>>,
}

/// How the set's template becomes the newest revision.
pub enum RevisionStep {
    Keep,
    /// A rollback: an older revision gets the highest number.
    Renumber(Arc<Revision>, i64),
    Create {
        number: i64,
        hash: String,
    },
    /// Only the server can tell whether one of these holds the template. Until it has, the first is taken to.
    Ask(Vec<Doubt>),
    /// The server has refused to say. No pod is replaced until it does.
    AwaitAnswer {
        refusal: String,
        retry_at: Time,
    },
}

/// A revision that pods are on, and that differs from the template only as the server's defaults could make it.
pub struct Doubt {
    pub revision: RevisionTemplate,
    pub lookalike: Lookalike,
}

pub fn plan(
    set: &StatefulSet,
    candidates: &Candidates<Revision>,
    namesakes: &[Arc<Revision>],
    pods: &[Arc<Pod>],
    memory: &mut HistoryMemory,
    now: Time,
) -> HistoryPlan {
    let known = KnownTemplate::refresh(&mut memory.template, set);
    let is_patchable = |revision: &Arc<Revision>| !memory.unpatchable.contains(&revision.meta.uid);
    let mut ownership = Ownership::plan(&set.meta, candidates, |revision| membership(set, revision));
    ownership.adopt.retain(is_patchable);
    let mut history: Vec<_> = candidates
        .iter()
        .filter(|one| membership(set, one) == Membership::Member)
        .cloned()
        .collect();
    history.sort_by(|a, b| (a.number, a.meta.created, a.meta.name()).cmp(&(b.number, b.meta.created, b.meta.name())));
    // No pod can be made of a revision whose name is too long for its label.
    let mut usable = history.clone();
    usable.retain(|revision| canonical::fits_a_label(revision.meta.name()));

    let holder = find_holder(set, known, &usable);
    let doubts = if matches!(known.holder, Holder::NotAsked | Holder::Unanswered { .. }) {
        doubts(set, &known.data, holder, &usable, pods)
    } else {
        Vec::new()
    };
    let is_newest = |revision: &Arc<Revision>| history.last().is_some_and(|newest| Arc::ptr_eq(newest, revision));
    let next_number = history.last().map_or(1, |newest| newest.number.saturating_add(1));
    let mut collisions = set.status.collision_count.unwrap_or(0);

    let kept = holder.filter(|revision| doubts.is_empty() && (is_newest(revision) || !is_patchable(revision)));
    // New pods get the template itself, in case its revision only resembles it.
    let named = |name: &str| RevisionTemplate {
        name: name.into(),
        data: known.data.clone(),
    };
    let (update, step) = if let Some(revision) = kept {
        (named(revision.meta.name()), RevisionStep::Keep)
    } else if set.meta.deleted.is_some() {
        // The garbage collector is removing them; writing more would keep it going for ever.
        (named(&set.status.update_revision), RevisionStep::Keep)
    } else if let Some(first) = doubts.first() {
        (first.revision.clone(), known.ask(doubts, now))
    } else if let Some(revision) = holder {
        (
            named(revision.meta.name()),
            RevisionStep::Renumber(revision.clone(), next_number),
        )
    } else {
        let hash = free_hash(set, &known.data, namesakes, &mut collisions);
        let name = canonical::name(set.meta.name(), &hash);
        // A revision of this name has the same data, or the hash would not be free.
        let exists = namesakes.iter().any(|other| other.meta.name() == name);
        (
            named(&name),
            if exists {
                RevisionStep::Keep
            } else {
                RevisionStep::Create {
                    number: next_number,
                    hash,
                }
            },
        )
    };
    let revisions = revisions(set, &usable, update, collisions, &memory.held);
    let expired = expired(set, &history, &revisions, pods);
    let mut relabel = mislabelled(set, &history, &revisions);
    // A set that is being deleted names a revision that need not hold its template, and a restore can bring it back.
    let is_answered = !matches!(step, RevisionStep::Ask(_) | RevisionStep::AwaitAnswer { .. });
    if is_answered && set.meta.deleted.is_none() {
        known.holder = Holder::Revision(revisions.update.name.clone());
    }
    relabel.retain(|revision| is_patchable(revision) && !expired.iter().any(|other| Arc::ptr_eq(other, revision)));
    HistoryPlan {
        ownership,
        step,
        revisions,
        expired,
        relabel,
    }
}

fn revisions(
    set: &StatefulSet,
    history: &[Arc<Revision>],
    update: RevisionTemplate,
    collisions: i32,
    held: &HeldPods,
) -> Revisions {
    let held = held.revisions(history);
    let current = partition::current_revision(set, history, &held, &update.name);
    let names = history.iter().map(|revision| revision.meta.name().to_owned());
    Revisions {
        current: current.map_or_else(|| update.clone(), |revision| revision.template()),
        held: held
            .iter()
            .map(|(ordinal, revision)| (*ordinal, revision.template()))
            .collect(),
        names: names.chain([update.name.clone()]).collect(),
        update,
        collisions,
    }
}

fn mislabelled(set: &StatefulSet, history: &[Arc<Revision>], revisions: &Revisions) -> Vec<Arc<Revision>> {
    if set.meta.deleted.is_some() {
        return Vec::new();
    }
    let is_holding = !set.spec.held_range().is_empty() && revisions.current.name != revisions.update.name;
    let is_held = |revision: &Revision| is_holding && revision.meta.name() == revisions.current.name;
    let wrong = history
        .iter()
        .filter(|one| partition::is_labelled_held(one) != is_held(one));
    wrong.cloned().collect()
}

impl KnownTemplate {
    fn ask(&self, doubts: Vec<Doubt>, now: Time) -> RevisionStep {
        match self.holder.clone() {
            Holder::Unanswered { refusal, retry_at } if now < retry_at => {
                RevisionStep::AwaitAnswer { refusal, retry_at }
            }
            _ => RevisionStep::Ask(doubts),
        }
    }

    /// Starts anew if the template has changed.
    fn refresh<'a>(known: &'a mut Option<Self>, set: &StatefulSet) -> &'a mut Self {
        let fingerprint = set.spec.template.fingerprint();
        known.take_if(|known| known.fingerprint != fingerprint);
        known.get_or_insert_with(|| Self {
            fingerprint,
            data: canonical::data_of(set.spec.template.json()).into(),
            holder: Holder::NotAsked,
        })
    }
}

/// Revisions are never released: one that no longer matches is only passed over.
fn membership(set: &StatefulSet, revision: &Revision) -> Membership {
    let is_here = revision.meta.key.namespace() == set.meta.key.namespace();
    if is_here && set.spec.selector.matches(&revision.meta.labels) {
        Membership::Member
    } else {
        Membership::Ignored
    }
}

/// The revision of `history`, which is oldest first, that is known to hold the template or visibly does.
fn find_holder<'a>(
    set: &StatefulSet,
    known: &KnownTemplate,
    history: &'a [Arc<Revision>],
) -> Option<&'a Arc<Revision>> {
    let newest = history.last()?;
    let is_in_use = |revision: &Revision| revision.meta.name() == set.status.update_revision;
    // Whoever last observed this spec chose the newest, perhaps knowing server defaults that we do not.
    if set.status.observed_generation == set.meta.generation && is_in_use(newest) {
        return Some(newest);
    }
    if let Holder::Revision(name) = &known.holder
        && let Some(revision) = history.iter().find(|revision| revision.meta.name() == name)
    {
        return Some(revision);
    }
    // Among equals, the one in use restarts no pod.
    let best =
        |equal: &dyn Fn(&Revision) -> bool| history.iter().filter(|one| equal(one)).max_by_key(|one| is_in_use(one));
    best(&|revision| revision.data == known.data).or_else(|| {
        let wanted = canonical::normalised(&known.data)?;
        best(&|revision| canonical::normalised(&revision.data).as_ref() == Some(&wanted))
    })
}

/// The revisions that pods would be rolled away from, although they may hold the template. Newest first.
fn doubts(
    set: &StatefulSet,
    data: &str,
    holder: Option<&Arc<Revision>>,
    history: &[Arc<Revision>],
    pods: &[Arc<Pod>],
) -> Vec<Doubt> {
    let holder = holder.map(|revision| revision.meta.name());
    if holder == Some(&set.status.update_revision) {
        return Vec::new();
    }
    let mut doubts = Vec::new();
    for revision in history.iter().rev() {
        let name = revision.meta.name();
        if pods.iter().all(|pod| revision_of(pod) != name) {
            continue;
        }
        if holder == Some(name) {
            break;
        }
        if let Some(lookalike) = Lookalike::of(&revision.data, data) {
            doubts.push(Doubt {
                revision: revision.template(),
                lookalike,
            });
        }
    }
    doubts
}

/// A hash whose name no revision of another template has. Each that is taken adds to `collisions`.
fn free_hash(set: &StatefulSet, data: &str, namesakes: &[Arc<Revision>], collisions: &mut i32) -> String {
    loop {
        let hash = canonical::hash(data, *collisions);
        let name = canonical::name(set.meta.name(), &hash);
        // Sets whose names were cut short can come to one name with one template.
        let is_shortened = !name.starts_with(set.meta.name());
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

fn expired(
    set: &StatefulSet,
    history: &[Arc<Revision>],
    revisions: &Revisions,
    pods: &[Arc<Pod>],
) -> Vec<Arc<Revision>> {
    // A negative limit keeps all.
    let limit = usize::try_from(set.spec.revision_history_limit.unwrap_or(DEFAULT_HISTORY_LIMIT)).unwrap_or(usize::MAX);
    // What becomes of the revisions of a set that is being deleted is for the deletion to say.
    if history.len() <= limit || set.meta.deleted.is_some() {
        return Vec::new();
    }
    let is_used = |name: &str| {
        name == revisions.current.name
            || name == revisions.update.name
            || revisions.held.values().any(|held| held.name == name)
            || pods.iter().any(|pod| revision_of(pod) == name)
    };
    let mut unused: Vec<_> = history
        .iter()
        .filter(|one| one.meta.controller.is_some() && !is_used(one.meta.name()))
        .cloned()
        .collect();
    unused.truncate(unused.len().saturating_sub(limit));
    unused
}

#[cfg(test)]
mod tests {
    use oarsman_core::fixture::{self, decode};
    use oarsman_core::object::Decoder;
    use oarsman_core::pods::Phase;
    use serde_json::{Value, json};

    use super::*;
    use crate::set::REVISION_LABEL;

    fn plain() -> Value {
        json!({"metadata": {}, "spec": {}})
    }

    fn revision(name: &str, template: &Value) -> Revision {
        let data: Value = serde_json::from_str(&canonical::data_of(&template.to_string())).unwrap();
        decode(&json!({"metadata": {"name": name}, "data": data}))
    }

    /// A set of the plain template, at generation 2.
    fn set(in_use: &str, observed: i64) -> StatefulSet {
        let spec = json!({"selector": {}, "template": plain(), "replicas": 1});
        let status = json!({"updateRevision": in_use, "observedGeneration": observed});
        decode(&json!({"metadata": {"name": "s", "generation": 2}, "spec": spec, "status": status}))
    }

    fn describe(plan: &HistoryPlan) -> String {
        match plan.step {
            RevisionStep::Keep => format!("keep {}", plan.revisions.update.name),
            RevisionStep::Renumber(..) => format!("renumber {}", plan.revisions.update.name),
            RevisionStep::Create { .. } => "create".into(),
            RevisionStep::Ask(_) => format!("ask about {}", plan.revisions.update.name),
            RevisionStep::AwaitAnswer { .. } => "wait".into(),
        }
    }

    #[test]
    fn the_choice_restarts_no_pod_that_upstream_would_keep() {
        let plain = plain();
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
            let history = templates
                .into_iter()
                .enumerate()
                .map(|(name, template)| revision(&name.to_string(), template));
            assert_eq!(
                describe(&plan(
                    &set(in_use, observed),
                    &fixture::owned(history),
                    &[],
                    &[],
                    &mut HistoryMemory::default(),
                    fixture::NOW
                )),
                expected
            );
        }
    }

    #[test]
    fn the_server_is_asked_once_before_pods_leave_a_lookalike() {
        let history = fixture::owned([revision("0", &json!({"metadata": {}, "spec": {"unknownDefault": 1}}))]);
        let mut pod = fixture::pod("s-0", Phase::Running);
        pod.meta.labels = Decoder::default().labels([(REVISION_LABEL, "0")]);
        let pods = [Arc::new(pod)];
        let mut known = HistoryMemory::default();
        let unanswered = |seconds| Holder::Unanswered {
            refusal: String::new(),
            retry_at: fixture::NOW + std::time::Duration::from_secs(seconds),
        };
        assert_eq!(
            describe(&plan(&set("0", 1), &history, &[], &pods, &mut known, fixture::NOW)),
            "ask about 0"
        );
        for (answer, expected) in [
            (Holder::Revision("0".into()), "keep 0"),
            (Holder::NoLookalike, "create"),
            (unanswered(60), "wait"),
            (unanswered(0), "ask about 0"),
        ] {
            known.template.as_mut().unwrap().holder = answer;
            assert_eq!(
                describe(&plan(&set("0", 1), &history, &[], &pods, &mut known, fixture::NOW)),
                expected
            );
        }
    }

    #[test]
    fn a_name_that_another_template_has_is_passed_over() {
        let first_choice = plan(
            &set("", 1),
            &fixture::owned([]),
            &[],
            &[],
            &mut HistoryMemory::default(),
            fixture::NOW,
        )
        .revisions
        .update
        .name;
        let squatter = Arc::new(revision(&first_choice, &json!({"spec": {"other": 1}})));
        let revisions = plan(
            &set("", 1),
            &fixture::owned([]),
            &[squatter],
            &[],
            &mut HistoryMemory::default(),
            fixture::NOW,
        )
        .revisions;
        assert_eq!(revisions.collisions, 1);
        assert_ne!(revisions.update.name, first_choice);
    }
}
