//! What one namespace's trouble does to a bystander in another, on a real server at 100 requests a second.

use std::cell::RefCell;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use futures::future::LocalBoxFuture;
use oarsman_core::{Client, Clock};
use oarsman_scenarios::tenants::{ENDINGS, Figures, Operation, QUOTA, Trouble, Venue, Webhook};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::report::{Row, both, medians};
use super::server_load;
use super::subject::{Audit, Binaries, Limit, Subject, Who};
use super::workloads::{create, until_first_action};
use crate::cluster::{self, Cluster, Extras};
use crate::process::Process;
use crate::tools::{KUBERNETES_VERSION, Programs};

const LIMIT: Limit = Limit(100, 200);

struct Real<'a> {
    cluster: &'a Cluster,
    client: Client,
    /// They never answer, so the server waits out each webhook's timeout.
    listeners: RefCell<Vec<TcpListener>>,
}

struct Sample {
    figures: Figures,
    server_busy: f64,
    refusals: usize,
    peak_kib: u64,
}

pub async fn row(trouble: Trouble, binaries: &Binaries, folder: &Path, rounds: u8) -> Result<Row> {
    let mut samples: [Vec<Sample>; 2] = Default::default();
    for round in 1..=rounds {
        for who in [Who::Baseline, Who::Oarsman] {
            let folder = folder.join(format!("{trouble:?}-{round}-{who:?}"));
            let sample = measure(trouble, binaries, who, &folder).await?;
            eprintln!("{}, round {round}, {who:?}: {:.2?}", trouble.name(), sample.figures);
            samples[who as usize].push(sample);
        }
    }
    Ok(Row {
        name: format!("Bystander: {}", trouble.name()),
        wall_seconds: medians(&samples, |sample| sample.figures.bystander.as_secs_f64()),
        server_busy: medians(&samples, |sample| sample.server_busy),
        mebibytes: medians(&samples, |sample| sample.peak_kib as f64 / 1024.0),
        cpu_milliseconds: None,
        writes: None,
        remarks: own_outcome(trouble, &samples),
    })
}

/// How the troubled namespaces themselves fared.
fn own_outcome(trouble: Trouble, samples: &[Vec<Sample>; 2]) -> Vec<String> {
    let mut remarks = Vec::new();
    for tenant in 0..samples[0].first().map_or(0, |sample| sample.figures.own.len()) {
        let seconds = medians(samples, |sample| sample.figures.own[tenant].as_secs_f64());
        remarks.push(format!("done in {} s", both(seconds, 1)));
    }
    if trouble == Trouble::FullQuota {
        let refusals = medians(samples, |sample| sample.refusals as f64);
        let admitted = medians(samples, |sample| sample.figures.admitted as f64);
        remarks.push(format!("{} refusals", both(refusals, 0)));
        remarks.push(format!("{} of {} places filled", both(admitted, 0), QUOTA + ENDINGS));
    }
    remarks
}

async fn measure(trouble: Trouble, binaries: &Binaries, who: Who, folder: &Path) -> Result<Sample> {
    let cluster = Cluster::start(&cluster::Options::local(), folder, Extras::Audit).await?;
    let _quota_controller = count_quotas(&cluster)?;
    let venue = Real {
        cluster: &cluster,
        client: Client::new(cluster.admin.clone()),
        listeners: RefCell::default(),
    };
    let start = || Subject::start(binaries, who, &cluster.folder.join("measured.kubeconfig"), LIMIT);
    let (subject, _) = until_first_action(&venue.client, "default", start).await?;
    let audit = Audit::from_now(&cluster.folder);
    let figures = trouble.play(&venue).await?;
    let peak_kib = subject.peak_kib()?;
    drop(subject);
    Ok(Sample {
        server_busy: server_load::share(figures.server_cpu, figures.bystander)?,
        figures,
        refusals: audit.finish().await?.refusals,
        peak_kib,
    })
}

fn count_quotas(cluster: &Cluster) -> Result<Process> {
    let mut command = Command::new(Programs::of_version(KUBERNETES_VERSION)?.path("kube-controller-manager"));
    command.args(["--controllers=resourcequota", "--secure-port=0", "--leader-elect=false"]);
    command.arg("--kubeconfig").arg(&cluster.kubeconfig);
    Process::spawn(&mut command, &cluster.folder.join("quota.log"))
}

impl Venue for Real<'_> {
    fn server_cpu(&self) -> Result<Duration> {
        server_load::cpu(self.cluster)
    }

    fn client(&self) -> Client {
        self.client.clone()
    }

    fn clock(&self) -> Clock {
        Clock::system()
    }

    fn install(&self, webhook: Webhook, namespaces: Vec<String>) -> LocalBoxFuture<'_, Result<()>> {
        let (operation, seconds, policy) = match webhook {
            Webhook::Hangs(operation) => (operation, 10, "Fail"),
            Webhook::Slow => (Operation::Create, 2, "Ignore"),
        };
        Box::pin(async move {
            let silent = TcpListener::bind("127.0.0.1:0").await?;
            let chosen = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces});
            let operation = format!("{operation:?}").to_uppercase();
            let configuration = json!({
                "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": "trouble"},
                "webhooks": [{
                    "name": "trouble.example.com", "clientConfig": {"url": format!("https://{}", silent.local_addr()?)},
                    "failurePolicy": policy, "timeoutSeconds": seconds,
                    "sideEffects": "None", "admissionReviewVersions": ["v1"],
                    "namespaceSelector": {"matchExpressions": [chosen]},
                    "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["pods"]}],
                }],
            });
            create(&self.client, "", &configuration).await?;
            self.listeners.borrow_mut().push(silent);
            // The server loads it, and the request budget fills again.
            sleep(Duration::from_secs(3)).await;
            Ok(())
        })
    }
}
