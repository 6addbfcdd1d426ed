//! The invariant that a workload which gets no further for a minute says why, and that `explain` says the same.

use std::time::Duration;

use fastrand::Rng;
use oarsman_backend_fake::{FakeServer, Faults};
use oarsman_core::{Client, ObjectKey};
use tokio::time::sleep;

use super::draw::{self, KINDS, pick};
use super::neighbours::create;
use crate::explaining::explain;
use crate::prelude::*;

const NAMESPACE: &str = "troubled";
const CAUSE: &str = "a lasting cause";
const MINUTE: Duration = Duration::from_secs(60);

/// One sort of write keeps failing while a random workload starts and is then cut down.
pub async fn check(server: &FakeServer, faults: &Faults, rng: &mut Rng) -> Result<()> {
    let (kind, _) = pick(rng, &KINDS);
    let resource = pick(rng, &[POD, POD, POD, CLAIM, REVISION, &kind]).clone();
    let is_chosen = pick::<fn(&Verb) -> bool>(
        rng,
        &[
            |verb| *verb == Verb::Create,
            |verb| *verb == Verb::Delete,
            |verb| matches!(verb, Verb::Patch(_)),
        ],
    );
    let (code, reason) = pick(
        rng,
        &[(403, "Forbidden"), (409, "Conflict"), (429, ""), (500, ""), (503, "")],
    );
    let _refusal = faults.inject(move |request| {
        let is_hit = request.key.namespace() == NAMESPACE && request.resource == resource && is_chosen(&request.verb);
        is_hit.then(|| Fault::Refuse(ApiError::new(code, reason, CAUSE)))
    });
    let key = ObjectKey::new(NAMESPACE, "troubled");
    create(server, NAMESPACE, &named(draw::workload(rng, &kind), key.name()))?;
    sleep(MINUTE / 6).await;
    let size = if kind == ResourceType::JOB {
        "parallelism"
    } else {
        "replicas"
    };
    let cut = json!({"spec": {size: 1}});
    server.handle(&Request::merge_patch(&kind, &key, &cut))?;
    sleep(2 * MINUTE).await;

    let refusals: Vec<_> = faults
        .log()
        .into_iter()
        .filter(|one| {
            one.error
                .as_ref()
                .is_some_and(|error| error.to_string().contains(CAUSE))
        })
        .map(|one| one.time)
        .collect();
    let workload = server.get(&kind, &key).unwrap_or_default();
    let has_lasted = refusals
        .first()
        .zip(refusals.last())
        .is_some_and(|(first, last)| *last - *first >= MINUTE);
    if has_lasted && !workload.has("Complete") && !workload.has("Failed") {
        return says(server, &workload, CAUSE).await;
    }
    Ok(())
}

/// Checks that every workload whose plan has been holding back for a minute has said so. Nothing may change meanwhile.
pub async fn check_holds(server: &FakeServer) -> Result<()> {
    let client = Client::new(server.clone());
    let mut holds = Vec::new();
    for set in server.list(&ResourceType::STATEFUL_SET) {
        let explanation = explain(&client, server.clock(), &set).await?;
        if let Some(waiting) = explanation.waiting
            && explanation.next.is_empty()
        {
            holds.push((set, waiting));
        }
    }
    sleep(MINUTE).await;
    for (set, waiting) in holds {
        let key = ObjectKey::new(set.text("/metadata/namespace"), set.name());
        let is_unchanged = server.get(&ResourceType::STATEFUL_SET, &key).as_ref() == Some(&set);
        if is_unchanged && !set.has("ReplicaFailure") {
            says(server, &set, &waiting).await?;
        }
    }
    Ok(())
}

async fn says(server: &FakeServer, workload: &Value, cause: &str) -> Result<()> {
    let events = server.list(&ResourceType::EVENT);
    let events = events
        .iter()
        .filter(|event| event["involvedObject"]["uid"] == workload.uid());
    let mut reports = events.chain(workload.items("/status/conditions"));
    let kind = workload.text("/kind");
    ensure!(
        reports.any(|report| report.text("/message").contains(cause)),
        "no event or condition of the {kind} says {cause:?}"
    );
    let explanation = explain(&Client::new(server.clone()), server.clock(), workload).await?;
    let waiting = explanation.waiting.unwrap_or_default();
    ensure!(
        waiting.contains(cause),
        "explain says of the {kind} {waiting:?}, and not {cause:?}"
    );
    Ok(())
}
