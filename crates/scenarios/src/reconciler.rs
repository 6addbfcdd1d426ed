//! The example operator, with a real custom resource definition.

use futures::StreamExt;
use kube::CustomResourceExt;
use oarsman_core::{ApiClient, Manager, Registry, WatchRequest};
use tokio::task::JoinSet;

use crate::operator::{Notice, operator};
use crate::prelude::*;

scenarios![a_child_in_another_namespace_never_leaks.ours()];

/// Dropping the result kills the operator.
fn start(w: &World<'_>) -> JoinSet<()> {
    let manager = Manager::new(w.faults.wrap(w.client.clone()))
        .namespace(&w.namespace)
        .clock(w.clock)
        .controller(operator());
    JoinSet::from_iter([manager.build(&mut Registry::default()).run(std::future::pending())])
}

/// Waits until the objects of `resource` in `namespace` satisfy `holds`.
async fn until(
    w: &World<'_>,
    resource: &ResourceType,
    namespace: &str,
    what: &str,
    holds: impl Fn(&[Value]) -> bool,
) -> Result<Vec<Value>> {
    let wait = async {
        loop {
            let list: Value = w
                .client
                .call(Request::list(resource, namespace, oarsman_core::ListOptions::default()))
                .await?;
            let objects: Vec<_> = list
                .items("/items")
                .iter()
                .filter(|object| object.name() != "kube-root-ca.crt")
                .cloned()
                .collect();
            if holds(&objects) {
                return Ok(objects);
            }
            w.client
                .watch(WatchRequest::new(resource, namespace).since(list.text("/metadata/resourceVersion")))
                .await?
                .next()
                .await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), wait)
        .await
        .map_err(|_| anyhow::anyhow!("timed out: {what}"))?
}

async fn a_child_in_another_namespace_never_leaks(w: &World<'_>) -> Result<()> {
    let notices = &ResourceType::of::<Notice>();
    let maps = &ResourceType::namespaced("v1", "ConfigMap", "configmaps");
    let board = &format!("{}-b", w.namespace);
    w.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": board}}))
        .await?;
    let definition = w.create(json!(Notice::crd())).await?;
    let served = |all: &[Value]| all.iter().all(|one| one.has("Established"));
    until(w, &resource_of(&definition), "", "the resource is served", served).await?;
    let notice = |name| object(notices, name, json!({"spec": {"board": board, "text": "one"}}));
    let posted = async |text: &str| {
        until(w, maps, board, text, |all| {
            all.iter().map(|map| map.text("/data/text")).eq([text])
        })
        .await
    };

    let running = start(w);
    let first = w.create(notice("first")).await?;
    posted("one").await?;
    w.patch(&first, json!({"spec": {"text": "two"}})).await?;
    let map = posted("two").await?.remove(0);
    until(w, notices, &w.namespace, "status", |all| {
        all[0].count("observedGeneration") == 2 && all[0]["status"]["postedAs"] == map.name()
    })
    .await?;
    w.send(Request::delete(
        maps,
        &oarsman_core::ObjectKey::new(&**board, map.name()),
        map.uid(),
        Propagation::Background,
    ))
    .await?;
    posted("two").await?;
    let is_post = |request: &Request| request.verb == Verb::Create && request.resource == *maps;
    let post = w.writes(maps).into_iter().map(|one| one.request).rfind(is_post);
    let post = post.ok_or_else(|| anyhow::anyhow!("nothing was posted"))?;
    let late = w.client.send(Request::create(maps, &post.key, post.body)).await;
    ensure!(
        matches!(late, Err(ApiError::AlreadyExists(_))),
        "a late create gives {late:?}"
    );
    let strategic = w
        .client
        .send(Request::strategic_patch(notices, &w.key(&first), &json!({})))
        .await;
    ensure!(strategic.is_err_and(|error| error.status().is_some_and(|status| status.code == 415)));

    // The operator dies between the second notice's finalizer and its child, and both are deleted while it is down.
    let refusal = w.refuse(|request| request.verb == Verb::Create);
    let second = w.create(notice("second")).await?;
    until(w, notices, &w.namespace, "the finalizer", |all| {
        all.iter().all(|one| one.items("/metadata/finalizers").len() == 1)
    })
    .await?;
    drop((running, refusal));
    for notice in [&first, &second] {
        w.delete(notice).await?;
    }
    until(w, notices, &w.namespace, "both wait", |all| {
        all.iter().filter(|one| one.is_deleted()).count() == 2
    })
    .await?;
    let _running = start(w);
    until(w, notices, &w.namespace, "nothing hangs", <[_]>::is_empty).await?;
    until(w, maps, board, "nothing leaks", <[_]>::is_empty).await.map(drop)
}
