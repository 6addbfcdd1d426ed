//! A decision as a list of writes to pods and claims, with the events that upstream records for each.

use std::sync::Arc;

use oarsman_core::controller::{self, Event, OnFailure, Plan, Sent, Upstream, Write};
use oarsman_core::object::Time;
use oarsman_core::pods::revisions::RevisionTemplate;
use oarsman_core::pods::{Pod, resize};
use oarsman_core::{ErrorClass, Request, ResourceType};
use serde_json::json;

use crate::claims::ClaimTemplate;
use crate::decision::{Decision, Memory};
use crate::draft::PodMaker;
use crate::growth::Growth;
use crate::history::HistoryPlan;
use crate::partition::{self, HELD_LABEL, HELD_REVISIONS, is_labelled_held};
use crate::retention::{ClaimOwner, OwnerFix};
use crate::set::{INDEX_LABEL, NAME_LABEL, StatefulSet, Status, Strategy, ordinal_of, pod_name, revision_of};
use crate::step::{Action, Step};
use crate::work::PodWork;
use crate::{assisting, differences, history};

const POD: &ResourceType = &ResourceType::POD;
const CLAIM: &ResourceType = &ResourceType::PERSISTENT_VOLUME_CLAIM;
const REVISION: &ResourceType = &ResourceType::CONTROLLER_REVISION;

#[derive(Clone, Copy, Debug)]
enum Verb {
    Create,
    Update,
    Delete,
}

struct Writes<'a> {
    set: &'a StatefulSet,
    work: &'a PodWork,
    growth: &'a Growth,
    pods: Arc<PodMaker>,
}

pub fn plan(set: &StatefulSet, decision: Decision) -> Plan<Status, Decision> {
    let Decision {
        work, history, growth, ..
    } = &decision;
    let mut plan = Plan::new(decision.status.clone());
    plan.events = decision.warnings(set);
    plan.failure.clone_from(&decision.failure);
    plan.holding(work.hold.as_ref());
    plan.wake_at = work.wake_at;
    let held = partition::annotation(&history.revisions, decision.status.observed_generation);
    if held.as_deref() != set.annotations.get(HELD_REVISIONS) {
        plan.annotations.push((HELD_REVISIONS, held));
    }

    plan.send_or(OnFailure::GiveUp, history.stored.adoptions());
    plan.own(POD, &decision.pods);
    let volumes: Vec<_> = set
        .spec
        .volume_claim_templates
        .iter()
        .map(ClaimTemplate::volume)
        .collect();
    plan.send_or(
        OnFailure::GiveUp,
        history.stored.step_writes(&history::owner(set), &volumes),
    );

    let writes = Writes {
        set,
        work,
        growth,
        pods: Arc::new(PodMaker::of(set)),
    };
    let fix_owners = |fixes: &[OwnerFix]| fixes.iter().map(|fix| writes.fix_owners(fix)).collect::<Vec<_>>();
    plan.send(fix_owners(&work.freed_claims));
    // While a claim's owners are wrong no pod is deleted, since that could take the claim along. Creating is safe.
    plan.send_or(OnFailure::SkipDeletes, fix_owners(&work.condemned_claims));
    plan.send_or(
        OnFailure::SkipDeletes,
        work.condemned.iter().map(|pod| writes.scale_down(pod)),
    );
    plan.send_or(OnFailure::SkipDeletes, fix_owners(&work.claims));
    for round in work.steps.chunk_by(|a, b| a.round(&set.spec) == b.round(&set.spec)) {
        let steps = round.iter().filter_map(|step| writes.step(step));
        if set.spec.is_ordered() {
            plan.send_or(OnFailure::SkipDeletes, steps.reduce(Write::then));
        } else {
            plan.send_or(OnFailure::SkipDeletes, steps);
        }
    }
    plan.send(
        work.outdated
            .iter()
            .map(|pod| writes.replace(pod, &history.revisions.update)),
    );

    let resizes = resize::Step::writes(&work.resizes, &|_| Vec::new(), &mut plan);
    match set.spec.update_strategy.kind {
        Strategy::OnDelete => plan.send(resizes.into_iter().map(Write::assists)),
        _ => plan.send(resizes),
    }

    plan.store_status();
    plan.send(tidy_revisions(history));
    plan.send(growth.writes());
    plan.wake_no_later_than(growth.wake_at);
    plan.with_decision(decision)
}

pub fn fold(plan: &mut Plan<Status, Decision>, sent: &mut [Sent], memory: &mut Memory, now: Time) {
    let Decision { history, growth, .. } = &plan.decision;
    let has_refused_sizes = memory.refused_sizes.fold(&history.revisions.update.name, sent);
    let has_refused_claims = growth.fold(sent, &mut memory.refused_claims, now);
    if has_refused_sizes || has_refused_claims {
        plan.wake_no_later_than(now);
    }
    for one in sent {
        // Whoever has made that claim, it is the one to use, and its arrival wakes the set.
        if one.write.kind() == Some(CLAIM) {
            one.error.take_if(|error| error.class() == ErrorClass::NameTaken);
        }
        if one.did(controller::Action::Delete) && one.write.kind() == Some(POD) {
            let mut outdated = plan.decision.work.outdated.iter();
            let replaced = outdated.find(|pod| one.write.name() == Some(pod.name()));
            if replaced.is_some_and(|pod| revision_of(pod) == plan.status.current_revision) {
                plan.status.current_replicas -= 1;
            }
        }
    }
}

impl Writes<'_> {
    /// Its missing claims, and then its pod.
    fn step(&self, step: &Step) -> Option<Write> {
        let name = pod_name(self.set, step.ordinal);
        let upstream = differences::of_step(self.set, step);
        let templates = step
            .missing_claims
            .iter()
            .filter_map(|position| self.set.spec.volume_claim_templates.get(*position));
        let claims = templates.map(|template| {
            self.create_claim(template, step.ordinal, &name)
                .ranked(step.ordinal)
                .upstream(upstream)
        });
        let write = match &step.action {
            Action::OnlyClaims => return claims.reduce(Write::then),
            Action::Create(revision) => self.create_pod(&name, step.ordinal, revision).upstream(upstream),
            Action::Delete(pod) => self.delete(pod).called("replace").because(", which has ended"),
            Action::Relabel(pod) => self.announced(Verb::Update, &name, relabel(pod, step.ordinal)),
            Action::CannotCreate { claim } => {
                let write = Write::impossible(controller::Action::Create, format!("pvc {claim} is being deleted"));
                self.announced(Verb::Create, &name, write)
            }
            Action::CannotRepair { volume } => {
                let why = format!(
                    "pod {name} lacks the claim of volume {volume}, and volumes cannot be changed; delete the pod"
                );
                self.announced(Verb::Update, &name, Write::impossible(controller::Action::Update, why))
            }
        };
        Some(write.ranked(step.ordinal).after(claims))
    }

    fn create_pod(&self, name: &str, ordinal: u32, revision: &RevisionTemplate) -> Write {
        let pods = self.pods.clone();
        let template = revision.clone();
        let key = self.set.meta.key.sibling(name);
        let write = Write::create(POD.clone(), key, move |key, owner| {
            pods.draft(&template, ordinal)?.to_json(key, owner)
        })
        .because(format!("on revision {}", revision.name))
        .known_as(differences::on_revision(name, &revision.name));
        let write = if self.work.starts_new_version {
            write.confirmed()
        } else {
            write
        };
        self.announced(Verb::Create, name, write)
    }

    fn create_claim(&self, template: &ClaimTemplate, ordinal: u32, pod: &str) -> Write {
        let set = self.set.meta.name();
        let claim = template.claim_name(set, ordinal);
        let key = self.set.meta.key.sibling(&*claim);
        let json = template.to_json(
            &key,
            &self.set.spec.selector.match_labels,
            self.growth.sizes.get(template.volume()),
        );
        let created = format!("Create Claim {claim} Pod {pod} in StatefulSet {set} success");
        Write::create(CLAIM.clone(), key, move |_, _| Ok(json.clone()))
            .on_success(Event::normal("SuccessfulCreate", created))
            .on_failure(
                "FailedCreate",
                format!("Create Claim {claim} for Pod {pod} in StatefulSet {set} failed error: "),
            )
    }

    fn fix_owners(&self, fix: &OwnerFix) -> Write {
        let claim = &fix.claim.meta;
        let patch = json!({"metadata": {"resourceVersion": claim.version.to_string(), "ownerReferences": fix.owners}});
        let write = Write::change(claim, Request::merge_patch(CLAIM, &claim.key, &patch))
            .called("make the owners of")
            .logged_as("made the owners of")
            .because("follow the retention policy")
            .on_failure(
                "FailedUpdate",
                format!("{} failed error: ", self.subject(Verb::Update, &fix.pod)),
            )
            .upstream(differences::of_claim_owners(self.work));
        // An owner hands the claim to the garbage collector.
        if fix.owner == ClaimOwner::Nobody {
            write
        } else {
            write.confirmed()
        }
    }

    fn scale_down(&self, pod: &Pod) -> Write {
        self.delete(pod)
            .because("to scale down")
            .upstream(differences::of_scale_down(self.set, self.work))
    }

    fn replace(&self, pod: &Pod, update: &RevisionTemplate) -> Write {
        let write = self
            .delete(pod)
            .called("replace")
            .logged_as("began to replace")
            .because(format!("with revision {}", update.name))
            .upstream(differences::of_replacement(self.work, pod));
        if self.work.stuck_too_long.as_deref() != Some(pod.name()) {
            return write;
        }
        let message = format!("Replaced pod {}: it is stuck on an old revision", pod.name());
        let write = write.on_success(Event::warning("ReplacedStuckPod", message));
        if ordinal_of(pod).is_some_and(|ordinal| assisting::would_return_outdated(self.set, ordinal)) {
            return write;
        }
        write.assists()
    }

    fn delete(&self, pod: &Pod) -> Write {
        let write = self.announced(Verb::Delete, pod.name(), Write::delete(POD, &pod.meta));
        if self.work.claim_owners.contains(pod.name()) {
            write.confirmed()
        } else {
            write
        }
    }

    fn announced(&self, verb: Verb, pod: &str, write: Write) -> Write {
        let subject = self.subject(verb, pod);
        write
            .on_success(Event::normal(
                &format!("Successful{verb:?}"),
                format!("{subject} successful"),
            ))
            .on_failure(&format!("Failed{verb:?}"), format!("{subject} failed error: "))
    }

    fn subject(&self, verb: Verb, pod: &str) -> String {
        format!("{verb:?} Pod {pod} in StatefulSet {}", self.set.meta.name())
    }
}

fn relabel(pod: &Pod, ordinal: u32) -> Write {
    let labels = json!({NAME_LABEL: pod.name(), INDEX_LABEL: ordinal.to_string()});
    let patch = json!({"metadata": {"uid": pod.meta.uid, "labels": labels}});
    Write::change(&pod.meta, Request::merge_patch(POD, &pod.meta.key, &patch))
        .called("restore the labels of")
        .logged_as("restored the labels of")
}

/// The writes that no pod waits for.
fn tidy_revisions(history: &HistoryPlan) -> Vec<Write> {
    let mut writes = Vec::new();
    for revision in &history.relabel {
        let value = (!is_labelled_held(revision)).then_some("true");
        let patch = json!({"metadata": {"uid": revision.meta.uid, "labels": {HELD_LABEL: value}}});
        let write = Write::change(
            &revision.meta,
            Request::merge_patch(REVISION, &revision.meta.key, &patch),
        );
        writes.push(
            write
                .unmentioned()
                .upstream(Upstream::MayNot(&differences::PARTITION_HOLDS)),
        );
    }
    for revision in &history.expired {
        writes.push(Write::delete(REVISION, &revision.meta).confirmed().unmentioned());
    }
    writes
}
