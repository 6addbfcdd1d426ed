//! A plan in plain words.

use std::sync::Arc;

use oarsman_core::internal::{Explanation, Snapshot, Time, name_some};
use oarsman_core::{ApiError, Client};

use crate::canonical;
use crate::claims::Claim;
use crate::controller::Sets;
use crate::failures::Failures;
use crate::plan::plan;
use crate::revision::{Blueprint, Choice, Revision, Revisions, choose, history, lookalikes};
use crate::roster::Roster;
use crate::set::{pod_name, revision_of};
use crate::status::REPLICA_FAILURE;
use crate::step::Action;

/// Steps named one by one before the rest are counted.
const SHOWN: usize = 5;

pub async fn explain(
    client: &Client,
    snapshot: Snapshot<Sets>,
    revisions: Vec<Arc<Revision>>,
    claims: &[Arc<Claim>],
    now: Time,
) -> Result<Explanation, ApiError> {
    let Snapshot { owner: set, pods, adoptions: mut next } = snapshot;
    let (history, data) = (history(&set, revisions), canonical::data_of(set.spec.template.json())?);
    let collisions = set.status.collision_count.unwrap_or(0);
    let mut known = None;
    for (lookalike, pod) in lookalikes(&set, &data, &choose(&set, &data, &history, None), &history, &pods.members) {
        if lookalike.is_same_in(client, pod).await? {
            known = Some(revision_of(pod));
            break;
        }
    }
    let update = match choose(&set, &data, &history, known) {
        Choice::Keep(revision) => revision.blueprint(),
        Choice::Renumber(revision, _) => {
            next.push(format!("return to revision {}", revision.meta.name()));
            revision.blueprint()
        }
        Choice::Create(_) => {
            let name = canonical::name(set.meta.name(), &canonical::hash(&data, collisions));
            next.push(format!("create revision {name}"));
            Blueprint { name, data: data.into() }
        }
    };
    let revisions = Revisions::new(&set, &history, update, collisions);
    let roster = Roster::new(&set, &revisions, &pods.members, now);
    let is_owned = |claim: &&Arc<Claim>| claim.meta.controller.as_ref().is_some_and(|owner| owner.uid == set.meta.uid);
    let owned: Vec<_> = claims.iter().filter(is_owned).cloned().collect();
    let plan = plan(
        &roster,
        &|name| claims.iter().find(|claim| claim.meta.name() == name).cloned(),
        &owned,
        &Failures::default(),
    );

    let fixes = plan.freed_claims.iter().chain(&plan.condemned_claims).chain(&plan.claims).take(SHOWN);
    next.extend(
        fixes.map(|fix| format!("make the owners of claim {} follow the retention policy", fix.claim.meta.name())),
    );
    next.extend((!plan.condemned.is_empty()).then(|| format!("delete {} to scale down", name_some(&plan.condemned))));
    let mut waiting = None;
    for step in plan.steps.iter().take(SHOWN) {
        let pod = pod_name(&set, step.ordinal);
        match &step.action {
            Action::Create(revision) => next.push(format!("create pod {pod} on revision {}", revision.name)),
            Action::Delete(_) => next.push(format!("replace pod {pod}, which has ended")),
            Action::OnlyClaims => next.push(format!("create the missing claims of pod {pod}")),
            Action::Relabel(_) => next.push(format!("restore the labels of pod {pod}")),
            Action::CannotRepair { volume } => {
                waiting = Some(format!("waiting for someone to delete pod {pod}, which lacks volume {volume}"))
            }
            Action::CannotCreate { .. } => {}
        }
    }
    next.extend((plan.steps.len() > SHOWN).then(|| format!("do likewise for {} more", plan.steps.len() - SHOWN)));
    next.extend(
        (!plan.outdated.is_empty())
            .then(|| format!("replace {} with revision {}", name_some(&plan.outdated), revisions.update.name)),
    );

    let condition = set.status.conditions.get_true(REPLICA_FAILURE);
    let failure = condition.map(|failure| format!("waiting to try again: {}", failure.message));
    let refused = failure.clone().filter(|_| !next.is_empty());
    let remembered = failure.is_some() || plan.steps.iter().any(|step| matches!(step.action, Action::Delete(_)));
    let status = &plan.status;
    Ok(Explanation {
        state: format!(
            "{} of {} ready, {} on revision {}",
            status.ready_replicas, set.spec.replicas, status.updated_replicas, status.update_revision
        ),
        next,
        waiting: waiting.or(refused).or(plan.hold.map(|hold| hold.to_string())).or(failure),
        until: plan.wake_at,
        caveat: remembered.then(|| "Only a running controller knows how long repeated failures make it wait".into()),
        warnings: plan.complaints,
    })
}
