//! What the blocks of embedding.md leave to the reader.

use std::path::Path;

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use oarsman_backend_fake::{FakeServer, Fate, Kubelet};
use oarsman_backend_kube::{KubeBackend, RequestLimit};
use oarsman_core::cache::{Cache, Whole};
use oarsman_core::events::{Recorder, Subject};
use oarsman_core::object::Selector;
use oarsman_core::{ApiClient, Client, Clock, EventType, LeaderElection, Manager, Registry, ResourceType, WatchRequest};
use oarsman_job::JobController;
use oarsman_queue::{WorkQueue, default_limiter};
use oarsman_simulate::{Settings, Simulation};
use serde_json::json;

async fn queue(sync: impl AsyncFn(&&str) -> Result<()>) {
    // The page's next block.
}

async fn controller(mut config: kube::Config, unique_name: String, mut registry: Registry) -> Result<()> {
    let shutdown = std::future::pending();
    // The page's next block.
    Ok(())
}

async fn run_my_controller(_: kube::Client) {}

async fn pieces(kube: kube::Client, identity: String, map: ConfigMap) {
    // The page's next block.
}

// The page's next block.

async fn simulation() -> Result<()> {
    // The page's next block.
    Ok(())
}
