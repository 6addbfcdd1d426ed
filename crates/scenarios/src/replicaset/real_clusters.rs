//! What upgrades, storage limits and slow admission do to a ReplicaSet.

use crate::prelude::*;

scenarios![
    a_settled_set_gets_terminating_replicas_once_that_is_served
        .ours()
        .needs(Need::Gates),
    a_status_that_is_too_large_is_backed_off_and_reported.ours(),
    a_create_that_the_server_gives_up_on_is_reported.ours(),
    an_event_for_a_namespace_that_is_going_is_not_counted_as_dropped.ours(),
];

async fn a_settled_set_gets_terminating_replicas_once_that_is_served(w: &World<'_>) -> Result<()> {
    for name in ["w", "other"] {
        let set = w.create(named(replica_set(0, json!({})), name)).await?;
        w.patch_status(&set, json!({"observedGeneration": 1})).await?;
    }
    w.restart().await?;
    w.until("both have the field", |v| {
        v.all("ReplicaSet").all(|set| set["status"]["terminatingReplicas"] == 0)
    })
    .await
}

async fn a_status_that_is_too_large_is_backed_off_and_reported(w: &World<'_>) -> Result<()> {
    let too_large = ApiError::new(500, "", "etcdserver: request is too large");
    let _full = w
        .faults
        .inject(move |request| request.subresource.map(|_| Fault::Refuse(too_large.clone())));
    w.start(replica_set(0, json!({}))).await?;
    w.event("FailedSync", "request is too large").await?;
    // At one try a second it would be 25.
    w.stays(25, "the tries thin out", |_| {
        w.writes(&ResourceType::REPLICA_SET).len() < 18
    })
    .await
}

async fn a_create_that_the_server_gives_up_on_is_reported(w: &World<'_>) -> Result<()> {
    let timeout = ApiError::new(
        504,
        "Timeout",
        "Timeout: request did not complete within requested timeout",
    );
    let _slow = w.faults.inject(move |request| {
        (request.resource == *POD && request.verb == Verb::Create).then(|| Fault::Refuse(timeout.clone()))
    });
    w.start(replica_set(1, json!({}))).await?;
    ensure!(
        w.condition("ReplicaFailure", "FailedCreate")
            .await?
            .contains("did not complete")
    );
    Ok(())
}

async fn an_event_for_a_namespace_that_is_going_is_not_counted_as_dropped(w: &World<'_>) -> Result<()> {
    let mut status = oarsman_core::Status::new(403, "Forbidden", "the namespace is being terminated");
    status.causes.push(oarsman_core::Cause {
        reason: "NamespaceTerminating".into(),
        ..Default::default()
    });
    let _going = w
        .faults
        .inject(move |request| (request.resource == ResourceType::EVENT).then(|| Fault::Refuse(status.clone().into())));
    w.start(replica_set(2, json!({}))).await?;
    w.until("both events are refused", |_| w.writes(&ResourceType::EVENT).len() == 2)
        .await?;
    w.metric(r#"oarsman_events_dropped_total{controller="replicaset"}"#, 0)
        .await
}
