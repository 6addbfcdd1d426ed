//! What the fake must do exactly as the real server does. No controller runs here.

pub mod applications;
pub mod sizes;
pub mod through_kube;

use futures::StreamExt;
use oarsman_core::{ApiClient, ListOptions, Subresource, WatchEventKind, WatchRequest};

use crate::prelude::*;

scenarios![
    versions_names_and_preconditions,
    status_and_spec_are_written_apart,
    strategic_patches_merge_owners_and_finalizers,
    finalizers_and_grace_periods_delay_deletion,
    lists_page_over_one_snapshot_and_watches_resume,
    dependents_follow_their_owner_under_each_policy,
    quota_limits_the_pods_that_have_not_ended,
    defaults_are_filled_in.needs(Need::Modern),
    invalid_specs_are_refused,
    stateful_sets_need_a_container.needs(Need::Modern),
    invalid_job_statuses_are_refused.needs(Need::Modern),
    invalid_replica_statuses_are_refused,
];

/// `ok`, or the code and reason.
async fn answer(w: &World<'_>, request: Request) -> String {
    let error = w.client.send(request).await.err();
    error
        .as_ref()
        .and_then(ApiError::status)
        .map_or("ok".into(), |status| format!("{} {}", status.code, status.reason))
}

async fn expect(w: &World<'_>, request: Request, expected: &str) -> Result<()> {
    let what = format!("{:?} {}", request.verb, String::from_utf8_lossy(&request.body));
    let actual = answer(w, request).await;
    ensure!(actual == expected, "{actual} instead of {expected} for {what}");
    Ok(())
}

fn create(w: &World<'_>, object: &Value) -> Request {
    Request::create(&resource_of(object), &w.key(object), object.to_string())
}

fn patch(w: &World<'_>, object: &Value, patch: Value) -> Request {
    Request::merge_patch(&resource_of(object), &w.key(object), &patch)
}

async fn versions_names_and_preconditions(w: &World<'_>) -> Result<()> {
    let pod = w.create(bare_pod("p", json!({}))).await?;
    let key = w.key(&pod);
    let label = |value: &str| json!({"metadata": {"labels": {"a": value}}});
    let changed = w.patch(&pod, label("1")).await?;
    ensure!(changed["metadata"]["resourceVersion"] != pod["metadata"]["resourceVersion"]);
    ensure!(w.patch(&pod, label("1")).await?["metadata"]["resourceVersion"] == changed["metadata"]["resourceVersion"]);
    for (request, expected) in [
        (create(w, &bare_pod("p", json!({}))), "409 AlreadyExists"),
        (create(w, &bare_pod("Not_A_Name", json!({}))), "422 Invalid"),
        (Request::get(POD, &key.sibling("none")), "404 NotFound"),
        (patch(w, &pod, label(&"x".repeat(64))), "422 Invalid"),
        (
            patch(
                w,
                &pod,
                json!({"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}}),
            ),
            "409 Conflict",
        ),
        (patch(w, &pod, json!({"metadata": {"uid": "other"}})), "422 Invalid"),
        (Request::new(Verb::Replace, POD, &key, pod.to_string()), "409 Conflict"),
        (
            Request::new(Verb::Replace, POD, &key, merged(changed, label("2")).to_string()),
            "ok",
        ),
        (
            Request::delete(POD, &key, "other", Propagation::Background),
            "409 Conflict",
        ),
    ] {
        expect(w, request, expected).await?;
    }
    let generated = w.create(bare_pod("", json!({"generateName": "g".repeat(70)}))).await?;
    ensure!(generated.name().len() == 63 && generated.name().starts_with(&"g".repeat(58)));
    Ok(())
}

async fn status_and_spec_are_written_apart(w: &World<'_>) -> Result<()> {
    let set = w
        .create(merged(replica_set(1, json!({})), json!({"status": {"replicas": 7}})))
        .await?;
    let both = |number: u32| json!({"spec": {"replicas": number}, "status": {"replicas": number}});
    let facts = |set: Value| {
        json!([
            set["metadata"]["generation"],
            set["spec"]["replicas"],
            set["status"]["replicas"]
        ])
    };
    ensure!(facts(set.clone()) == json!([1, 1, 0]));
    ensure!(facts(w.patch(&set, both(2)).await?) == json!([2, 2, 0]));
    ensure!(facts(w.send(patch(w, &set, both(3)).on(Subresource::Status)).await?) == json!([2, 2, 3]));
    ensure!(facts(w.patch(&set, annotated(json!({}), json!({"a": "b"}))).await?) == json!([2, 2, 3]));
    ensure!(w.scale(4).await?["spec"]["replicas"] == 4);
    Ok(())
}

async fn strategic_patches_merge_owners_and_finalizers(w: &World<'_>) -> Result<()> {
    let a = w.create(bare_pod("a", json!({}))).await?;
    let b = w.create(bare_pod("b", json!({}))).await?;
    let pod = w
        .create(bare_pod(
            "p",
            json!({"ownerReferences": [reference(&a, false)], "finalizers": [HOLD]}),
        ))
        .await?;
    let request = |metadata| Request::strategic_patch(POD, &w.key(&pod), &json!({"metadata": metadata}));
    let sizes = |pod: Value| {
        [
            pod.items("/metadata/ownerReferences").len(),
            pod.items("/metadata/finalizers").len(),
        ]
    };
    ensure!(
        sizes(
            w.send(request(
                json!({"ownerReferences": [reference(&b, true)], "finalizers": ["example.com/more"]})
            ))
            .await?
        ) == [2, 2]
    );
    expect(
        w,
        request(json!({"ownerReferences": [reference(&a, true)]})),
        "422 Invalid",
    )
    .await?;
    let removal = json!({"ownerReferences": [{"$patch": "delete", "uid": b.uid()}], "$deleteFromPrimitiveList/finalizers": [HOLD]});
    ensure!(sizes(w.send(request(removal)).await?) == [1, 1]);
    Ok(())
}

async fn finalizers_and_grace_periods_delay_deletion(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Manual);
    let unbound = |name, metadata| {
        merged(
            bare_pod(name, metadata),
            json!({"spec": {"nodeName": null, "schedulerName": "none"}}),
        )
    };
    for pod in [
        bare_pod("bound", json!({})),
        unbound("free", json!({})),
        unbound("held", json!({"finalizers": [HOLD]})),
    ] {
        w.delete(&w.create(pod).await?).await?;
    }
    w.until("grace periods", |v| {
        v.pods()
            .map(|pod| &pod["metadata"]["deletionGracePeriodSeconds"])
            .eq([30, 0].iter())
    })
    .await?;
    let held = w.read(|v| v.pod("held").clone());
    expect(
        w,
        patch(
            w,
            &held,
            json!({"metadata": {"finalizers": [HOLD, "example.com/more"]}}),
        ),
        "422 Invalid",
    )
    .await?;
    let last = w.patch(&held, json!({"metadata": {"finalizers": null}})).await?;
    ensure!(
        last["metadata"]["resourceVersion"] == held["metadata"]["resourceVersion"],
        "the reply carries a new version"
    );
    w.until("it goes", |v| v.names("Pod") == ["bound"]).await
}

async fn lists_page_over_one_snapshot_and_watches_resume(w: &World<'_>) -> Result<()> {
    for (name, app) in [("a", "w"), ("b", "other"), ("c", "w")] {
        w.create(bare_pod(name, json!({"labels": {"app": app}}))).await?;
    }
    let mut options = ListOptions::default();
    options.limit = Some(1);
    options.label_selector = Some("app in (w),!gone".into());
    let first: Value = w.client.call(Request::list(POD, &w.namespace, options.clone())).await?;
    let late = w.create(bare_pod("d", json!({}))).await?;
    w.patch(&late, json!({"metadata": {"labels": {"gone": "yes"}}})).await?;
    options.limit = Some(9);
    options.continue_token = Some(first.text("/metadata/continue").into());
    let rest: Value = w.client.call(Request::list(POD, &w.namespace, options.clone())).await?;
    ensure!(
        [&first, &rest]
            .iter()
            .flat_map(|page| page.items("/items"))
            .map(Object::name)
            .eq(["a", "c"])
    );
    let mut watch = WatchRequest::new(POD, &w.namespace).since(rest.text("/metadata/resourceVersion"));
    watch.label_selector = options.label_selector;
    let kinds: Vec<_> = w
        .client
        .watch(watch)
        .await?
        .take(2)
        .map(|event| event.map(|event| event.kind))
        .collect()
        .await;
    ensure!(kinds == [Ok(WatchEventKind::Added), Ok(WatchEventKind::Deleted)]);
    Ok(())
}

async fn dependents_follow_their_owner_under_each_policy(w: &World<'_>) -> Result<()> {
    w.slow_stopping(Fate::Manual);
    for (name, policy, expected) in [
        ("b", Propagation::Background, [false, true]),
        ("o", Propagation::Orphan, [false, false]),
        ("f", Propagation::Foreground, [true, true]),
    ] {
        let owner = w.create(named(replica_set(0, json!({})), name)).await?;
        let reference = merged(reference(&owner, true), json!({"blockOwnerDeletion": true}));
        let pod = w
            .create(bare_pod(name, json!({"ownerReferences": [reference]})))
            .await?;
        w.stays(1, "the collector has seen both", |v| v.pod(name).is_active())
            .await?;
        w.delete_with(&owner, policy).await?;
        w.until(&format!("{policy:?}"), |v| {
            [!v.get("ReplicaSet", name).is_null(), v.pod(name).is_deleted()] == expected
        })
        .await?;
        w.finish_stopping(&pod, PodState::Failed(143)).await?;
        w.until("the owner goes", |v| v.get("ReplicaSet", name).is_null())
            .await?;
    }
    Ok(())
}

async fn quota_limits_the_pods_that_have_not_ended(w: &World<'_>) -> Result<()> {
    w.limit_pods(1).await?;
    let first = w.create(bare_pod("a", json!({}))).await?;
    for name in ["a", "b"] {
        ensure!(
            w.client
                .send(create(w, &bare_pod(name, json!({}))))
                .await
                .is_err_and(|error| error.class() == oarsman_core::ErrorClass::Quota)
        );
    }
    w.report(&first, PodState::Succeeded).await?;
    w.until("room", |v| v.get("ResourceQuota", "q")["status"]["used"]["pods"] == "0")
        .await
}

async fn defaults_are_filled_in(w: &World<'_>) -> Result<()> {
    let own = |object: &Value| merged(object["spec"].clone(), json!({"template": null, "selector": null}));
    let plain = w.create(job(json!({}))).await?;
    let expected = json!({
        "parallelism": 1, "completions": 1, "backoffLimit": 6, "completionMode": "NonIndexed", "suspend": false,
        "podReplacementPolicy": "TerminatingOrFailed", "manualSelector": false,
    });
    ensure!(own(&plain) == expected, "{}", own(&plain));
    let labels = json!({"app": "w", "job-name": "w", "batch.kubernetes.io/job-name": "w", "controller-uid": plain.uid(), "batch.kubernetes.io/controller-uid": plain.uid()});
    ensure!(plain["spec"]["template"]["metadata"]["labels"] == labels);
    ensure!(plain["spec"]["selector"] == json!({"matchLabels": {"batch.kubernetes.io/controller-uid": plain.uid()}}));
    let rules = json!({"rules": [{"action": "Ignore", "onExitCodes": {"operator": "In", "values": [1]}}]});
    let strict = w
        .create(named(
            indexed_job(2, json!({"backoffLimitPerIndex": 1, "podFailurePolicy": rules})),
            "strict",
        ))
        .await?;
    ensure!(strict["spec"]["backoffLimit"] == i32::MAX && strict["spec"]["podReplacementPolicy"] == "Failed");
    ensure!(w.create(named(job(json!({"parallelism": 2})), "queue")).await?["spec"]["completions"].is_null());

    let field = json!({"fieldRef": {"fieldPath": "metadata.name"}});
    let container = json!({
        "name": "main", "image": "host:5000/image", "ports": [{"containerPort": 80}], "readinessProbe": {"httpGet": {"port": 80}},
        "livenessProbe": {"grpc": {"port": 80}}, "env": [{"name": "A", "valueFrom": field}, {"name": "B", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}],
    });
    let volumes = json!([{"name": "a"}, {"name": "b", "secret": {"secretName": "s"}}, {"name": "c", "hostPath": {"path": "/c"}},
        {"name": "d", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}]);
    let mut set = stateful_set(
        1,
        json!({"replicas": null, "template": {"spec": {"containers": [container], "volumes": volumes, "serviceAccountName": "a"}}}),
    );
    let stored = w.create(set.clone()).await?;
    let expected = json!({
        "replicas": 1, "serviceName": "svc", "podManagementPolicy": "OrderedReady", "revisionHistoryLimit": 10,
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}},
    });
    ensure!(own(&stored) == expected, "{}", own(&stored));
    set["metadata"]["namespace"] = "any".into();
    let set = oarsman_backend_fake::FakeServer::new().create(&ResourceType::STATEFUL_SET, set)?;
    ensure!(
        stored["spec"]["template"] == set["spec"]["template"],
        "{}",
        stored["spec"]["template"]
    );
    let bare = w
        .create(named(
            stateful_set(1, json!({"updateStrategy": {"type": "RollingUpdate"}})),
            "bare",
        ))
        .await?;
    ensure!(bare["spec"]["updateStrategy"]["rollingUpdate"].is_null());
    Ok(())
}

/// Includes upstream's `TestRSSelectorImmutability`.
async fn invalid_specs_are_refused(w: &World<'_>) -> Result<()> {
    let other = json!({"matchLabels": {"app": "other"}});
    let restart = |policy| json!({"template": {"spec": {"restartPolicy": policy}}});
    for object in [
        replica_set(1, json!({"replicas": -1})),
        replica_set(1, json!({"selector": other})),
        replica_set(1, json!({"selector": null})),
        replica_set(1, restart("Never")),
        replica_set(1, json!({"template": {"spec": {"containers": []}}})),
        stateful_set(1, json!({"podManagementPolicy": "Sometimes"})),
        stateful_set(
            1,
            json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": {"partition": 1}}}),
        ),
        job(restart("Always")),
        job(json!({"parallelism": -1})),
        job(json!({"backoffLimitPerIndex": 1})),
        job(json!({"completionMode": "Indexed", "parallelism": 2})),
        indexed_job(2, json!({"successPolicy": {"rules": [{"succeededIndexes": "2"}]}})),
        named(indexed_job(20, json!({})), &"n".repeat(61)),
    ] {
        expect(w, create(w, &object), "422 Invalid").await?;
    }
    let relabel = json!({"selector": other, "template": {"metadata": {"labels": other["matchLabels"]}}});
    for (object, spec) in [
        (replica_set(1, json!({})), relabel),
        (stateful_set(1, json!({})), json!({"serviceName": "other"})),
        (job(json!({})), json!({"completions": 2, "parallelism": 2})),
        (named(job(json!({})), "a"), json!({"managedBy": "example.com/x"})),
        (named(job(json!({})), "b"), image("v2")),
        (named(indexed_job(2, json!({})), "c"), json!({"completions": 3})),
    ] {
        expect(
            w,
            patch(w, &w.create(object).await?, json!({"spec": spec})),
            "422 Invalid",
        )
        .await?;
    }
    let revision = w
        .create(object(REVISION, "r", json!({"revision": 1, "data": {"a": 1}})))
        .await?;
    expect(w, patch(w, &revision, json!({"data": {"a": 2}})), "422 Invalid").await
}

async fn stateful_sets_need_a_container(w: &World<'_>) -> Result<()> {
    expect(
        w,
        create(w, &stateful_set(1, json!({"template": {"spec": {"containers": []}}}))),
        "422 Invalid",
    )
    .await
}

/// Each case creates `object`, writes the first status, and expects an answer to the second.
async fn check_statuses(w: &World<'_>, cases: Vec<(&Value, Value, Value, &str)>) -> Result<()> {
    for (number, (object, before, after, expected)) in cases.into_iter().enumerate() {
        let object = w.create(named(object.clone(), &format!("case-{number}"))).await?;
        w.patch_status(&object, before).await?;
        expect(
            w,
            patch(w, &object, json!({"status": after})).on(Subresource::Status),
            expected,
        )
        .await?;
    }
    Ok(())
}

async fn invalid_job_statuses_are_refused(w: &World<'_>) -> Result<()> {
    let [early, start, late] = [1, 2, 3].map(|day| format!("2030-01-0{day}T00:00:00Z"));
    let with = |kinds: &[&str], rest| {
        merged(
            json!({"startTime": start, "conditions": kinds.iter().map(|kind| json!({"type": kind, "status": "True"})).collect::<Value>()}),
            rest,
        )
    };
    let none = || json!({});
    let no = "422 Invalid";
    let failed = |rest| with(&["FailureTarget", "Failed"], rest);
    let complete = |rest| {
        merged(
            with(&["SuccessCriteriaMet", "Complete"], json!({"completionTime": late})),
            rest,
        )
    };
    let lists = |succeeded: &[&str], failed: &[&str]| json!({"uncountedTerminatedPods": {"succeeded": succeeded, "failed": failed}});
    let plain = &job(json!({}));
    let suspended = &job(json!({"suspend": true, "completions": 0}));
    let indexed = &indexed_job(4, json!({}));
    let per_index = &indexed_job(4, json!({"backoffLimitPerIndex": 1}));
    let resumed = json!({"startTime": late, "conditions": [{"type": "Suspended", "status": "False"}]});
    check_statuses(
        w,
        vec![
            (plain, none(), json!({"active": -1}), no),
            (plain, none(), lists(&[""], &[]), no),
            (plain, none(), lists(&["a", "a"], &[]), no),
            (plain, none(), lists(&["a"], &["a"]), no),
            (
                plain,
                none(),
                with(&["SuccessCriteriaMet", "FailureTarget"], none()),
                no,
            ),
            (plain, with(&["SuccessCriteriaMet"], none()), with(&[], none()), no),
            (plain, with(&["FailureTarget"], none()), with(&[], none()), no),
            (plain, failed(none()), with(&["FailureTarget"], none()), no),
            (plain, complete(none()), with(&["SuccessCriteriaMet"], none()), no),
            (plain, none(), with(&["Failed"], none()), no),
            (plain, none(), with(&["Complete"], json!({"completionTime": late})), no),
            (plain, none(), failed(json!({"active": 1})), no),
            (plain, none(), failed(json!({"terminating": 1})), no),
            (plain, none(), failed(lists(&["a"], &[])), no),
            (plain, none(), failed(json!({"startTime": null})), no),
            (suspended, none(), complete(json!({"startTime": null})), "ok"),
            (plain, none(), json!({"ready": 2, "active": 1}), no),
            (plain, json!({"failed": 2}), json!({"failed": 1}), no),
            (plain, json!({"succeeded": 1}), json!({"succeeded": 0}), no),
            (indexed, json!({"succeeded": 1}), json!({"succeeded": 0}), "ok"),
            (plain, none(), complete(json!({"completionTime": null})), no),
            (plain, none(), failed(json!({"completionTime": late})), no),
            (plain, complete(none()), json!({"completionTime": start}), no),
            (plain, none(), complete(json!({"completionTime": early})), no),
            (plain, with(&[], none()), json!({"startTime": late}), no),
            (plain, with(&[], none()), json!({"startTime": null}), no),
            (suspended, with(&[], none()), json!({"startTime": null}), "ok"),
            (plain, with(&["Suspended"], none()), resumed, "ok"),
            (indexed, none(), json!({"completedIndexes": "1,0"}), no),
            (indexed, none(), json!({"completedIndexes": "1-1"}), no),
            (indexed, none(), json!({"completedIndexes": "4"}), no),
            (indexed, none(), json!({"completedIndexes": "0-1"}), "ok"),
            (plain, none(), json!({"completedIndexes": "0"}), no),
            (indexed, none(), json!({"failedIndexes": ""}), no),
            (
                per_index,
                none(),
                json!({"completedIndexes": "0-2", "failedIndexes": "1"}),
                no,
            ),
        ],
    )
    .await
}

async fn invalid_replica_statuses_are_refused(w: &World<'_>) -> Result<()> {
    let replicas = &replica_set(1, json!({}));
    let stateful = &stateful_set(1, json!({}));
    let one = || json!({"replicas": 1});
    let no = "422 Invalid";
    let mut cases = vec![
        (replicas, one(), json!({"fullyLabeledReplicas": 2}), no),
        (stateful, one(), json!({"currentReplicas": 2}), no),
        (stateful, one(), json!({"updatedReplicas": 2}), no),
        (stateful, one(), json!({"currentReplicas": -1}), no),
        (stateful, json!({"collisionCount": 1}), json!({"collisionCount": 0}), no),
    ];
    for set in [replicas, stateful] {
        let statuses = [
            json!({"replicas": -1}),
            json!({"readyReplicas": 2}),
            json!({"availableReplicas": 1}),
        ];
        cases.extend(statuses.map(|status| (set, one(), status, no)));
        cases.push((set, one(), json!({"readyReplicas": 1, "availableReplicas": 1}), "ok"));
    }
    check_statuses(w, cases).await
}
