//! The contract for programs on kube-rs, through a `kube::Client`.

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams, WatchEvent,
    WatchParams,
};
use kube::discovery::{Discovery, Scope, pinned_kind};
use kube::{Api, ResourceExt};

use crate::prelude::*;

scenarios![
    apply_tracks_who_owns_each_field,
    apply_merges_lists_by_their_keys,
    field_selectors_narrow_lists_and_watches,
    json_patches_test_before_they_change,
    discovery_names_kinds_scopes_and_subresources,
    a_status_subresource_exists_only_where_the_definition_has_one,
];

fn maps(w: &World<'_>) -> Api<ConfigMap> {
    Api::namespaced(w.kube_client(), &w.namespace)
}

async fn create_map(w: &World<'_>, name: &str) -> Result<ConfigMap> {
    let map = serde_json::from_value(json!({"metadata": {"name": name}, "data": {"a": "1"}}))?;
    Ok(maps(w).create(&PostParams::default(), &map).await?)
}

/// The HTTP status of a refusal.
fn refusal<T>(result: &kube::Result<T>) -> Option<u16> {
    match result {
        Err(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

async fn apply_tracks_who_owns_each_field(w: &World<'_>) -> Result<()> {
    let apply = async |manager: PatchParams, data: Value| {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": data});
        maps(w).patch("m", &manager, &Patch::Apply(map)).await
    };
    let manager = PatchParams::apply;
    let nameless = Patch::Apply(ConfigMap::default());
    let result = maps(w).patch("m", &manager("one"), &nameless).await;
    ensure!(refusal(&result).is_some(), "{result:?}");
    apply(manager("one"), json!({"a": "1", "b": "1", "shared": "1"})).await?;
    let both = apply(manager("two"), json!({"c": "2", "shared": "1"})).await?;
    let again = apply(manager("two"), json!({"c": "2", "shared": "1"})).await?;
    ensure!(again.resource_version() == both.resource_version());

    let contested = json!({"a": "2", "c": "2", "shared": "1"});
    ensure!(refusal(&apply(manager("two"), contested.clone()).await) == Some(409));
    apply(manager("two").force(), contested).await?;
    let left = apply(manager("one"), json!({})).await?;
    ensure!(
        json!(left.data) == json!({"a": "2", "c": "2", "shared": "1"}),
        "{:?}",
        left.data
    );

    // An ordinary write takes a field from whoever has applied it.
    let edit = Patch::Merge(json!({"data": {"c": "edited"}}));
    maps(w).patch("m", &PatchParams::default(), &edit).await?;
    ensure!(refusal(&apply(manager("two"), json!({"c": "2"})).await) == Some(409));
    ensure!(json!(apply(manager("two"), json!({})).await?.data) == json!({"c": "edited"}));
    Ok(())
}

async fn apply_merges_lists_by_their_keys(w: &World<'_>) -> Result<()> {
    let sets = Api::<ReplicaSet>::namespaced(w.kube_client(), &w.namespace);
    let apply = async |manager: &str, names: &[&str]| {
        let containers: Vec<_> = names.iter().map(|name| json!({"name": name, "image": "i"})).collect();
        let set = replica_set(0, json!({"template": {"spec": {"containers": containers}}}));
        let set = json!(
            sets.patch("w", &PatchParams::apply(manager), &Patch::Apply(set))
                .await?
        );
        let mut names: Vec<_> = set
            .items("/spec/template/spec/containers")
            .iter()
            .map(|one| one.text("/name"))
            .collect();
        names.sort_unstable();
        anyhow::Ok(names.join(" "))
    };
    apply("author", &["main", "old"]).await?;
    ensure!(apply("injector", &["sidecar"]).await? == "main old sidecar");
    ensure!(apply("author", &["main"]).await? == "main sidecar");
    Ok(())
}

async fn field_selectors_narrow_lists_and_watches(w: &World<'_>) -> Result<()> {
    let version = create_map(w, "a").await?.resource_version().unwrap_or_default();
    create_map(w, "b").await?;
    create_map(w, "c").await?;
    let everywhere = Api::<ConfigMap>::all(w.kube_client());
    let here = format!("metadata.namespace={},metadata.name!=kube-root-ca.crt", w.namespace);
    for (fields, expected) in [("metadata.name=b", "b"), ("metadata.name!=b", "ac")] {
        let narrowed = ListParams::default().fields(&format!("{here},{fields}"));
        let names: String = everywhere
            .list(&narrowed)
            .await?
            .iter()
            .map(ResourceExt::name_any)
            .collect();
        ensure!(names == expected, "{names} for {fields}");
    }
    ensure!(refusal(&everywhere.list(&ListParams::default().fields("data.a=1")).await) == Some(400));

    let narrowed = WatchParams::default().fields("metadata.name=c").disable_bookmarks();
    let mut events = maps(w).watch(&narrowed, &version).await?.boxed();
    maps(w).delete("c", &DeleteParams::default()).await?;
    ensure!(matches!(events.try_next().await?, Some(WatchEvent::Added(map)) if map.name_any() == "c"));
    ensure!(matches!(events.try_next().await?, Some(WatchEvent::Deleted(_))));
    Ok(())
}

async fn json_patches_test_before_they_change(w: &World<'_>) -> Result<()> {
    create_map(w, "m").await?;
    let replace = async |old: &str| {
        let steps = json!([
            {"op": "test", "path": "/metadata/finalizers", "value": null},
            {"op": "test", "path": "/data/a", "value": old},
            {"op": "replace", "path": "/data/a", "value": "2"},
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(steps)?);
        anyhow::Ok(maps(w).patch("m", &PatchParams::default(), &patch).await)
    };
    ensure!(refusal(&replace("0").await?) == Some(422));
    ensure!(json!(replace("1").await??.data) == json!({"a": "2"}));
    Ok(())
}

async fn discovery_names_kinds_scopes_and_subresources(w: &World<'_>) -> Result<()> {
    let discovery = Discovery::new(w.kube_client()).filter(&["", "apps"]).run().await?;
    let (sets, abilities) = discovery
        .resolve_gvk(&GroupVersionKind::gvk("apps", "v1", "StatefulSet"))
        .ok_or_else(|| anyhow::anyhow!("no StatefulSets"))?;
    ensure!(sets.plural == "statefulsets" && abilities.scope == Scope::Namespaced);
    ensure!(abilities.supports_operation("watch"));
    ensure!(abilities.subresources.iter().any(|(part, _)| part.plural == "status"));
    let (_, abilities) = pinned_kind(&w.kube_client(), &GroupVersionKind::gvk("", "v1", "Namespace")).await?;
    ensure!(abilities.scope == Scope::Cluster);
    ensure!(w.kube_client().apiserver_version().await?.major == "1");
    Ok(())
}

/// Returns once the server serves it.
async fn define(w: &World<'_>, kind: &str, subresources: Value) -> Result<Api<DynamicObject>> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("contract.example.com", "v1", kind));
    let name = format!("{}.{}", resource.plural, resource.group);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": subresources});
    let names = json!({"kind": kind, "plural": resource.plural});
    let spec = json!({"group": resource.group, "scope": "Namespaced", "names": names, "versions": [version]});
    let definitions = Api::<CustomResourceDefinition>::all(w.kube_client());
    let definition = serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec}))?;
    let mut definition = definitions.create(&PostParams::default(), &definition).await?;

    let this_one = WatchParams::default().fields(&format!("metadata.name={name}"));
    while !json!(definition).has("Established") {
        let version = definition.resource_version().unwrap_or_default();
        definitions.watch(&this_one, &version).await?.boxed().next().await;
        definition = definitions.get(&name).await?;
    }
    Ok(Api::namespaced_with(w.kube_client(), &w.namespace, &resource))
}

async fn a_status_subresource_exists_only_where_the_definition_has_one(w: &World<'_>) -> Result<()> {
    for (kind, subresources, expected) in [
        ("Apart", json!({"status": {}}), json!([null, null, 1])),
        ("Together", json!({}), json!([404, {"a": 1}, 2])),
    ] {
        let api = define(w, kind, subresources).await?;
        let object = json!({"apiVersion": "contract.example.com/v1", "kind": kind, "metadata": {"name": "o"}});
        api.create(&PostParams::default(), &serde_json::from_value(object)?)
            .await?;
        let status = Patch::Merge(json!({"status": {"a": 1}}));
        let patched = api.patch("o", &PatchParams::default(), &status).await?;
        let on_status = api.patch_status("o", &PatchParams::default(), &status).await;
        let facts = json!([refusal(&on_status), patched.data["status"], patched.metadata.generation]);
        ensure!(facts == expected, "{facts} for {kind}");
    }
    Ok(())
}
