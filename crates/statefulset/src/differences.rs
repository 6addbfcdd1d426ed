//! Where a plan departs from upstream's on purpose, and which of its status upstream would write too.

use oarsman_core::controller::{Action, Difference, Forecast, Upstream};
use oarsman_core::object::Time;
use oarsman_core::pods::revisions::{History, RevisionStep};
use oarsman_core::pods::{Pod, PodTrouble, resize};

use crate::decision::Decision;
use crate::hold::Hold;
use crate::ordinals::PodsByOrdinal;
use crate::set::{Retention, StatefulSet, Status, Strategy, revision_of};
use crate::step::{self, Step};
use crate::work::PodWork;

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
pub const PARTITION_HOLDS: Difference = Difference::new(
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

pub fn compare(set: &StatefulSet, decision: &Decision, forecast: &mut Forecast) {
    add_revisions(forecast, set, decision);
    if let Some(difference) = damping(decision) {
        forecast.forgo(Action::Delete, difference);
        forecast.forgo(Action::Create, difference);
    }
    if !decision.work.resizes.is_empty() {
        forecast.forgo(Action::Delete, &resize::DIFFERENCE);
    }
    let is_rolling = decision.status.updated_replicas < decision.status.replicas;
    if is_rolling && decision.unavailable > 0 && !set.spec.is_ordered() && set.spec.max_unavailable().is_none() {
        forecast.forgo(Action::Delete, &ONE_DOWN_AT_A_TIME);
    }
    add_status(forecast, set, decision);
    if let Some(difference) = departure(set, decision) {
        forecast.depart(difference);
    }
    add_counts(forecast, set, decision);
}

fn damping(decision: &Decision) -> Option<&'static Difference> {
    let trouble = match (&decision.work.hold, &decision.failure) {
        (Some(Hold::Damped(damping)), _) => damping.trouble,
        (_, Some(failure)) => PodTrouble::of_reason(failure.reason)?,
        _ => return None,
    };
    match trouble {
        PodTrouble::Rejected | PodTrouble::Failing => Some(&FAILING_PODS),
        _ => Some(&PodTrouble::DIFFERENCE),
    }
}

/// A state in which upstream is stuck, or takes another way altogether.
fn departure(set: &StatefulSet, decision: &Decision) -> Option<&'static Difference> {
    let revisions = &decision.history.revisions;
    let upstreams_current = match &*set.status.current_revision {
        "" => &revisions.update.name,
        stored => stored,
    };
    let returns_on_another = |step: &Step| {
        let is_held = set.spec.held_range().contains(&step.ordinal);
        is_held && matches!(&step.action, step::Action::Create(revision) if revision.name != upstreams_current)
    };
    let pods = PodsByOrdinal::new(set, revisions, &decision.pods.members, Time::default());
    if !revisions.update.name.starts_with(set.meta.name()) && !is_stored(decision) {
        Some(&SHORT_REVISION_NAMES)
    } else if pods.all().any(|pod| pods.has_outdated_claims(pod)) {
        Some(&NEW_CLAIM_TEMPLATES)
    } else {
        decision
            .work
            .steps
            .iter()
            .any(returns_on_another)
            .then_some(&PARTITION_HOLDS)
    }
}

fn is_stored(decision: &Decision) -> bool {
    let name = &decision.history.revisions.update.name;
    decision
        .history
        .stored
        .revisions
        .iter()
        .any(|revision| revision.meta.name() == name)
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

pub fn on_revision(pod: &str, revision: &str) -> String {
    format!("{pod} on revision {revision}")
}

fn add_revisions(forecast: &mut Forecast, set: &StatefulSet, decision: &Decision) {
    let history = &decision.history.stored;
    let reason = if history.is_in_doubt() {
        &History::DEFAULTS_ASKED
    } else if history.is_open_to_choice() {
        &History::REVISION_KEPT
    } else {
        return;
    };
    forecast.forgo(Action::Mark, reason);
    if set.status.observed_generation != set.meta.generation || history.is_in_doubt() {
        forecast.forgo(Action::Create, reason);
        forecast.forgo(Action::Delete, reason);
    }
}

pub fn of_claim_owners(work: &PodWork) -> Upstream {
    Upstream::MayNot(if work.shared.is_some() {
        &SHARED_CLAIMS
    } else {
        &CLAIMS_AT_ONCE
    })
}

pub fn of_scale_down(set: &StatefulSet, work: &PodWork) -> Upstream {
    if !set.spec.is_ordered() && !work.steps.is_empty() {
        Upstream::MayNot(&DELETES_FIRST)
    } else {
        Upstream::Tries
    }
}

pub fn of_replacement(work: &PodWork, pod: &Pod) -> Upstream {
    if work.out_of_turn {
        Upstream::MayNot(&STUCK_PODS)
    } else if !pod.ready {
        Upstream::MayNot(&BROKEN_PODS_FIRST)
    } else {
        Upstream::Tries
    }
}

/// Of the claims and the pod that a step creates.
pub fn of_step(set: &StatefulSet, step: &Step) -> Upstream {
    // Upstream waits in silence for the claim of a pod that was scaled away, and is not woken when that goes.
    let may_have_waited = set.spec.retention.when_scaled == Retention::Delete
        && !step.missing_claims.is_empty()
        && set.status.observed_generation == set.meta.generation;
    match step.action {
        step::Action::Create(_) if !may_have_waited => Upstream::Tries,
        _ => Upstream::MayNot(&CLAIMS_AT_ONCE),
    }
}

/// What upstream keeps true even where it takes another way.
fn add_counts(forecast: &mut Forecast, set: &StatefulSet, decision: &Decision) {
    let stored = &set.status;
    let planned = &decision.status;
    // Upstream writes no status if it is refused the revision.
    let promptly = match decision.history.stored.step {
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

fn add_status(forecast: &mut Forecast, set: &StatefulSet, decision: &Decision) {
    let stored = &set.status;
    let planned = &decision.status;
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
        Upstream::MayNot(&PARTITION_HOLDS)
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
