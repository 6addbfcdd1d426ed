//! Whether the real binary's memory levels off while short Jobs come and go on the fake server.

use std::path::Path;

use anyhow::Result;
use oarsman_backend_fake::FakeServer;
use oarsman_core::{ApiClient, Client, Clock, ObjectKey, Request, ResourceType, Verb};
use oarsman_scenarios::Object;
use serde_json::json;

use super::subject::{Limit, Subject};
use super::workloads::{job, kubelet, run_to_end, until_first_action};
use crate::gateway::Gateway;

const JOBS: usize = 200_000;
/// This many run at once, and are then deleted.
const WAVE: usize = 200;
const REPORT_EVERY: usize = 20_000;

pub async fn run(binary: &Path, folder: &Path) -> Result<()> {
    let client = Client::new(FakeServer::new());
    let gateway = Gateway::open(client.clone(), None, "", &folder.join("churn.kubeconfig")).await?;
    let start = || Subject::oarsman(binary, &gateway.kubeconfig, Limit(100_000, 5000));
    let (subject, _) = until_first_action(&client, "canary", start).await?;
    let _kubelet = kubelet(&client, Clock::system());
    println!("\n| Jobs run and deleted | Resident memory, MiB |\n|---|---|");
    for done in (WAVE..=JOBS).step_by(WAVE) {
        let numbers = done - WAVE..done;
        let jobs: Vec<_> = numbers.map(|number| job(&format!("w{number}"), json!({}))).collect();
        let keys: Vec<_> = jobs.iter().map(|job| ObjectKey::new("default", job.name())).collect();
        run_to_end(&client, jobs).await?;
        for key in &keys {
            let options = json!({"propagationPolicy": "Background"}).to_string();
            client
                .send(Request::new(Verb::Delete, &ResourceType::JOB, key, options))
                .await?;
        }
        if done % REPORT_EVERY == 0 {
            println!("| {done} | {:.1} |", subject.resident_kib()? as f64 / 1024.0);
        }
    }
    Ok(())
}
