//! A plain controller of kube-runtime, which knows nothing of oarsman. It copies each ConfigMap of `default` to `archive`.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::runtime::finalizer::{self, Event, finalizer};
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, ResourceExt};

/// Runs for ever.
pub async fn run(client: Client) {
    Controller::new(Api::namespaced(client.clone(), "default"), watcher::Config::default())
        .run(
            reconcile,
            |_, _, _| Action::requeue(Duration::from_secs(300)),
            Arc::new(client),
        )
        .for_each(async |_| {})
        .await;
}

async fn reconcile(map: Arc<ConfigMap>, client: Arc<Client>) -> Result<Action, finalizer::Error<kube::Error>> {
    let originals = Api::namespaced((*client).clone(), "default");
    let archive = Api::<ConfigMap>::namespaced((*client).clone(), "archive");
    finalizer(&originals, "example.com/mirror", map, async |event| {
        match event {
            Event::Apply(map) => copy(&map, &archive).await?,
            Event::Cleanup(map) => match archive.delete(&map.name_any(), &DeleteParams::default()).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => {}
                result => drop(result?),
            },
        }
        Ok(Action::await_change())
    })
    .await
}

async fn copy(map: &ConfigMap, archive: &Api<ConfigMap>) -> Result<(), kube::Error> {
    let mut copy = ConfigMap::default();
    copy.metadata.name = Some(map.name_any());
    copy.data.clone_from(&map.data);
    let as_mirror = PatchParams::apply("mirror");
    archive
        .patch(&map.name_any(), &as_mirror, &Patch::Apply(copy))
        .await
        .map(drop)
}
