//! A plan's writes in the common form, and where they depart from upstream's on purpose.

use oarsman_core::ResourceType;
use oarsman_core::controller::{Action, Difference, Forecast, Upstream, Write};
use oarsman_core::object::Time;
use oarsman_core::pods::{Pod, Waste};

use crate::history::RevisionStep;
use crate::hold::Hold;
use crate::ordinals::PodsByOrdinal;
use crate::plan::{Plan, PodWork, Snapshot};
use crate::set::{Retention, StatefulSet, Status, Strategy, pod_name, revision_of};
use crate::step::{self, Step};

const POD: &ResourceType = &ResourceType::POD;
const CLAIM: &ResourceType = &ResourceType::PERSISTENT_VOLUME_CLAIM;
const REVISION: &ResourceType = &ResourceType::CONTROLLER_REVISION;

const DEFAULTS_ASKED: Difference = Difference::new(
    "defaults-asked",
    "before a rollout in which fields were only added or dropped, a dry run asks whether those are just the server's \
     defaults, and if so no pod restarts",
);
const REVISION_KEPT: Difference = Difference::new(
    "revision-kept",
    "a revision that equals the template is kept or reused, so no pod restarts for it",
);
const DELETES_FIRST: Difference = Difference::new(
    "deletes-first",
    "a Parallel scale-down goes ahead while another pod is refused, which can free its quota",
);
const FAILING_PODS: Difference = Difference::new(
    "failing-pods",
    "a pod that fails again and again is replaced after a growing delay, and a condition says why",
);
const BROKEN_PODS_FIRST: Difference = Difference::new(
    "broken-pods-first",
    "old pods that are down already are replaced whatever maxUnavailable says, so the rollout does not stall",
);
const STUCK_PODS: Difference = Difference::new(
    "replace-stuck-pods",
    "a broken pod on an old revision is replaced, as oarsman/replace-stuck-pods-after asks",
);
const CLAIMS_AT_ONCE: Difference = Difference::new(
    "claims-at-once",
    "missing claims are recreated, and every claim follows the retention policy, even while the set is blocked",
);
const REVISION_CATCHES_UP: Difference = Difference::new(
    "revision-catches-up",
    "under OnDelete, currentRevision catches up once every pod is updated",
);
const ONE_DOWN_AT_A_TIME: Difference = Difference::new(
    "one-down-at-a-time",
    "a Parallel rollout takes no healthy pod while another is down",
);
const SHARED_CLAIMS: Difference = Difference::new(
    "shared-claims",
    "a claim that two sets have a right to is owned by neither, so deleting one set loses no data of the other",
);
const PARTITION_HOLDS: Difference = Difference::new(
    "partition-holds",
    "pods below a partition return on the revision that they had, whatever became of the status",
);
const NEW_CLAIM_TEMPLATES: Difference = Difference::new(
    "new-claim-templates",
    "a set that is made again with another claim template rolls its pods onto the new claims",
);
const SHORT_REVISION_NAMES: Difference = Difference::new(
    "short-revision-names",
    "a revision's name is cut short where it would not fit into a label, so the set gets its pods",
);
const RESTORED_REVISIONS: Difference = Difference::new(
    "restored-revisions",
    "a restored revision that the server refuses to patch is used as it is, so the set goes on working",
);

/// `is_taken` says whether a pod of that name exists, whoever's it is.
pub fn forecast(set: &StatefulSet, snapshot: &Snapshot, plan: &Plan, is_taken: impl Fn(&str) -> bool) -> Forecast {
    let mut forecast = Forecast::default();
    if plan.history.ownership.is_adopting() {
        // Upstream gets no further if the server refuses, and records no event.
        let upstream = Upstream::Unless(&RESTORED_REVISIONS);
        forecast.add_each(Action::Adopt, REVISION, &plan.history.ownership.adopt, upstream);
        forecast.add_each(Action::Adopt, POD, &plan.pods.adopt, upstream);
        forecast.add_each(Action::Release, POD, &plan.pods.release, upstream);
        return forecast;
    }
    plan.pods.foretell(&mut forecast, POD);
    if plan.pods.is_adopting() {
        return forecast;
    }
    forecast.wake_at = plan.work.wake_at;
    add_revisions(&mut forecast, set, snapshot, plan);
    add_claim_owners(&mut forecast, &plan.work);
    add_deletes(&mut forecast, set, &plan.work);
    for step in &plan.work.steps {
        add_step(&mut forecast, set, step, &is_taken);
    }
    if let Some(difference) = damping(plan) {
        forecast.forgo(Action::Delete, difference);
        forecast.forgo(Action::Create, difference);
    }
    let is_rolling = plan.status.updated_replicas < plan.status.replicas;
    if is_rolling && plan.unavailable > 0 && !set.spec.is_ordered() && set.spec.max_unavailable().is_none() {
        forecast.forgo(Action::Delete, &ONE_DOWN_AT_A_TIME);
    }
    add_status(&mut forecast, set, plan);
    if let Some(difference) = departure(set, snapshot, plan) {
        forecast.depart(difference);
    }
    add_counts(&mut forecast, set, plan);
    forecast
}

fn damping(plan: &Plan) -> Option<&'static Difference> {
    let waste = match (&plan.work.hold, &plan.failure) {
        (Some(Hold::Damped(damping)), _) => damping.waste,
        (_, Some(failure)) => Waste::of_reason(failure.reason)?,
        _ => return None,
    };
    match waste {
        Waste::Rejected | Waste::Failing => Some(&FAILING_PODS),
        _ => Some(&Waste::DIFFERENCE),
    }
}

/// A state in which upstream is stuck, or takes another way altogether.
fn departure(set: &StatefulSet, snapshot: &Snapshot, plan: &Plan) -> Option<&'static Difference> {
    let revisions = &plan.history.revisions;
    let upstreams_current = match &*set.status.current_revision {
        "" => &revisions.update.name,
        stored => stored,
    };
    let returns_on_another = |step: &Step| {
        let is_held = set.spec.held_range().contains(&step.ordinal);
        is_held && matches!(&step.action, step::Action::Create(revision) if revision.name != upstreams_current)
    };
    let pods = PodsByOrdinal::new(set, revisions, &plan.pods.members, Time::default());
    if !revisions.update.name.starts_with(set.meta.name()) && !is_stored(snapshot, plan) {
        Some(&SHORT_REVISION_NAMES)
    } else if pods.all().any(|pod| pods.has_outdated_claims(pod)) {
        Some(&NEW_CLAIM_TEMPLATES)
    } else {
        plan.work
            .steps
            .iter()
            .any(returns_on_another)
            .then_some(&PARTITION_HOLDS)
    }
}

fn is_stored(snapshot: &Snapshot, plan: &Plan) -> bool {
    let name = &plan.history.revisions.update.name;
    snapshot.revisions.iter().any(|revision| revision.meta.name() == name)
}

/// A hand-over restarts no pod only if both controllers give a template the same revision.
pub fn milestones(status: &Status) -> Vec<String> {
    if status.update_revision.is_empty() {
        return Vec::new();
    }
    vec![format!("the update revision {}", status.update_revision)]
}

pub fn describe_new(pod: &Pod) -> String {
    on_revision(pod.name(), revision_of(pod))
}

fn on_revision(pod: &str, revision: &str) -> String {
    format!("{pod} on revision {revision}")
}

fn add_revisions(forecast: &mut Forecast, set: &StatefulSet, snapshot: &Snapshot, plan: &Plan) {
    let update = &plan.history.revisions.update;
    let write = |action| Write::to_child(action, REVISION, &update.name);
    let mut reason_to_hold = None;
    match plan.history.step {
        RevisionStep::Keep => {}
        RevisionStep::Renumber(..) => forecast.add(write(Action::Update), Upstream::Tries),
        RevisionStep::Create { .. } => forecast.add(write(Action::Create), Upstream::Tries),
        RevisionStep::Ask(_) => reason_to_hold = Some(&DEFAULTS_ASKED),
    }
    // Upstream may choose otherwise unless the chosen revision, and no other, has the template's very bytes.
    let is_chosen = |name: &str| name == update.name;
    let is_open_to_choice = snapshot
        .revisions
        .iter()
        .any(|revision| is_chosen(revision.meta.name()) != (revision.data == update.data));
    if is_open_to_choice {
        reason_to_hold.get_or_insert(&REVISION_KEPT);
    }
    if let Some(reason) = reason_to_hold {
        forecast.forgo(Action::Mark, reason);
        if set.status.observed_generation != set.meta.generation || reason == &DEFAULTS_ASKED {
            forecast.forgo(Action::Create, reason);
            forecast.forgo(Action::Delete, reason);
        }
    }
    forecast.add_each(Action::Delete, REVISION, &plan.history.expired, Upstream::Tries);
}

fn add_claim_owners(forecast: &mut Forecast, work: &PodWork) {
    let fixes = work
        .freed_claims
        .iter()
        .chain(&work.condemned_claims)
        .chain(&work.claims);
    let difference = if work.shared.is_some() {
        &SHARED_CLAIMS
    } else {
        &CLAIMS_AT_ONCE
    };
    for fix in fixes {
        let write = Write::to_child(Action::Update, CLAIM, fix.claim.meta.name());
        forecast.add(write, Upstream::MayNot(difference));
    }
}

fn add_deletes(forecast: &mut Forecast, set: &StatefulSet, work: &PodWork) {
    let scale_down = if !set.spec.is_ordered() && !work.steps.is_empty() {
        Upstream::MayNot(&DELETES_FIRST)
    } else {
        Upstream::Tries
    };
    forecast.add_each(Action::Delete, POD, &work.condemned, scale_down);
    for pod in &work.outdated {
        let upstream = if work.out_of_turn {
            Upstream::MayNot(&STUCK_PODS)
        } else if !pod.ready {
            Upstream::MayNot(&BROKEN_PODS_FIRST)
        } else {
            Upstream::Tries
        };
        forecast.add(Write::to_child(Action::Delete, POD, pod.name()), upstream);
    }
}

fn add_step(forecast: &mut Forecast, set: &StatefulSet, step: &Step, is_taken: impl Fn(&str) -> bool) {
    let name = pod_name(set, step.ordinal);
    let mut upstream = Upstream::MayNot(&CLAIMS_AT_ONCE);
    match &step.action {
        // Either controller's create would be refused, with no event.
        step::Action::Create(_) if is_taken(&name) => {}
        step::Action::Create(revision) => {
            // Upstream waits in silence for the claim of a pod that was scaled away, and is not woken when that goes.
            let may_have_waited = set.spec.retention.when_scaled == Retention::Delete
                && !step.missing_claims.is_empty()
                && set.status.observed_generation == set.meta.generation;
            if !may_have_waited {
                upstream = Upstream::Tries;
            }
            forecast.add(
                Write::to_child(Action::Create, POD, on_revision(&name, &revision.name)),
                upstream,
            );
        }
        step::Action::Delete(_) => forecast.add(Write::to_child(Action::Delete, POD, name), Upstream::Tries),
        step::Action::Relabel(_) => forecast.add(Write::to_child(Action::Update, POD, name), Upstream::Tries),
        step::Action::OnlyClaims | step::Action::CannotCreate { .. } | step::Action::CannotRepair { .. } => {}
    }
    let templates = &set.spec.volume_claim_templates;
    for template in step
        .missing_claims
        .iter()
        .filter_map(|position| templates.get(*position))
    {
        let claim = template.claim_name(set.meta.name(), step.ordinal);
        forecast.add(Write::to_child(Action::Create, CLAIM, claim), upstream);
    }
}

/// What upstream keeps true even where it takes another way, and so shows whether it runs.
fn add_counts(forecast: &mut Forecast, set: &StatefulSet, plan: &Plan) {
    let stored = &set.status;
    let planned = &plan.status;
    // Upstream writes no status if it is refused the revision.
    let promptly = match plan.history.step {
        RevisionStep::Keep => Upstream::Always,
        _ => Upstream::Tries,
    };
    forecast.add_status(
        "observedGeneration",
        stored.observed_generation,
        planned.observed_generation,
        promptly,
    );
    forecast.add_status("replicas", stored.replicas, planned.replicas, promptly);
    forecast.add_status("readyReplicas", stored.ready_replicas, planned.ready_replicas, promptly);
}

fn add_status(forecast: &mut Forecast, set: &StatefulSet, plan: &Plan) {
    let stored = &set.status;
    let planned = &plan.status;
    forecast.add_milestones(&milestones(stored), &milestones(planned), Upstream::Tries);
    forecast.add_status(
        "availableReplicas",
        stored.available_replicas,
        planned.available_replicas,
        Upstream::Tries,
    );
    forecast.add_status(
        "updatedReplicas",
        stored.updated_replicas,
        planned.updated_replicas,
        Upstream::Tries,
    );
    let catching_up = if set.spec.update_strategy.kind == Strategy::OnDelete {
        Upstream::MayNot(&REVISION_CATCHES_UP)
    } else if !set.spec.held_range().is_empty() {
        Upstream::Unless(&PARTITION_HOLDS)
    } else {
        Upstream::Tries
    };
    forecast.add_status(
        "currentRevision",
        &stored.current_revision,
        &planned.current_revision,
        catching_up,
    );
    forecast.add_status(
        "currentReplicas",
        stored.current_replicas,
        planned.current_replicas,
        catching_up,
    );
}
