//! The fields of a manifest that the simulation itself reads. What is applied stays raw, so unknown fields survive.

use std::collections::BTreeMap;
use std::time::Duration;

use oarsman_core::object::seconds;
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Outline {
    pub metadata: Metadata,
    /// For a CronJob, that of its Jobs.
    pub spec: Spec,
    /// That of a CronJob's Jobs.
    #[serde(skip)]
    pub job_metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub annotations: BTreeMap<String, String>,
}

/// Of any of the simulated kinds.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: Option<i64>,
    pub completions: Option<i64>,
    pub parallelism: Option<i64>,
    pub completion_mode: CompletionMode,
    pub pod_management_policy: PodManagement,
    pub active_deadline_seconds: Option<i64>,
    pub min_ready_seconds: Option<i64>,
    pub ordinals: Ordinals,
    pub template: Template,
    job_template: Option<Box<Outline>>,
    pub progress_deadline_seconds: Option<i64>,
    /// A ResourceQuota's limits.
    pub hard: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, PartialEq, Eq, Deserialize)]
pub enum CompletionMode {
    Indexed,
    #[default]
    #[serde(other)]
    NonIndexed,
}

#[derive(Default, PartialEq, Eq, Deserialize)]
pub enum PodManagement {
    Parallel,
    #[default]
    #[serde(other)]
    OrderedReady,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Template {
    pub metadata: Metadata,
    pub spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub active_deadline_seconds: Option<i64>,
    pub containers: Vec<Probes>,
}

/// Those of a container that must pass before it is ready.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probes {
    startup_probe: Option<Probe>,
    readiness_probe: Option<Probe>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    initial_delay_seconds: i32,
}

/// From a pod's start until it can be ready.
pub fn readiness_delay(containers: &[Probes]) -> Duration {
    let probes = containers
        .iter()
        .flat_map(|one| one.startup_probe.iter().chain(&one.readiness_probe));
    seconds(probes.map(|probe| probe.initial_delay_seconds).max().unwrap_or(0))
}

impl Outline {
    /// Lets a CronJob be read like one of its Jobs.
    pub fn lift_job_template(&mut self) {
        if let Some(job) = self.spec.job_template.take() {
            self.spec = job.spec;
            self.job_metadata = job.metadata;
        }
    }
}

impl Spec {
    /// How many pods it asks for, and its field that says so.
    pub fn size(&self) -> (i64, &'static str) {
        let fields = [
            (self.replicas, "replicas"),
            (self.completions, "completions"),
            (self.parallelism, "parallelism"),
        ];
        fields
            .into_iter()
            .find_map(|(count, field)| Some((count?, field)))
            .unwrap_or((1, "replicas"))
    }
}
