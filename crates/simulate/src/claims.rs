//! A storage driver that binds every claim and grows it at once.

use futures::StreamExt;
use oarsman_backend_fake::FakeServer;
use oarsman_core::{ApiClient, ObjectKey, Request, ResourceType, Subresource, WatchEventKind, WatchRequest};
use serde_json::{Value, json};

const CLAIM: &ResourceType = &ResourceType::PERSISTENT_VOLUME_CLAIM;

pub fn storage_classes() -> ResourceType {
    ResourceType::cluster_scoped("storage.k8s.io/v1", "StorageClass", "storageclasses")
}

/// A class that is not known allows expansion.
pub async fn provision(server: FakeServer) {
    let Ok(mut events) = server.watch(WatchRequest::new(CLAIM, "")).await else {
        return;
    };
    while let Some(Ok(event)) = events.next().await {
        if !matches!(event.kind, WatchEventKind::Added | WatchEventKind::Modified) {
            continue;
        }
        let claim: Value = serde_json::from_slice(&event.object).unwrap_or_default();
        let text = |pointer| claim.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let class = text("/spec/storageClassName");
        if server.get(&storage_classes(), &ObjectKey::new("", class)).is_none() {
            let metadata = json!({"name": class, "uid": format!("class-{class}")});
            server.load(
                &storage_classes(),
                json!({"metadata": metadata, "allowVolumeExpansion": true}),
            );
        }
        let key = ObjectKey::new(text("/metadata/namespace"), text("/metadata/name"));
        let bound =
            json!({"status": {"phase": "Bound", "capacity": {"storage": text("/spec/resources/requests/storage")}}});
        // It may have gone.
        let _ = server.handle(&Request::merge_patch(CLAIM, &key, &bound).on(Subresource::Status));
    }
}
