//! The fields of a CronJob that the controller reads and writes.

use oarsman_core::controller::Owner;
use oarsman_core::object::{Meta, Str, Template, Time};
use serde::{Deserialize, Serialize};

use crate::timing::Timing;

pub type CronJob = Owner<Spec, Status>;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub schedule: String,
    pub time_zone: Option<String>,
    pub starting_deadline_seconds: Option<i64>,
    #[serde(default)]
    pub concurrency_policy: Concurrency,
    #[serde(default)]
    pub suspend: bool,
    pub job_template: Template,
    pub successful_jobs_history_limit: Option<i32>,
    pub failed_jobs_history_limit: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Concurrency {
    #[default]
    Allow,
    Forbid,
    Replace,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub active: Vec<JobReference>,
    /// The slot of the latest Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_schedule_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_successful_time: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobReference {
    api_version: String,
    kind: String,
    namespace: String,
    pub name: Str,
    pub uid: Str,
    resource_version: String,
}

impl Spec {
    pub fn timing(&self) -> Timing {
        Timing {
            schedule: self.schedule.clone(),
            time_zone: self.time_zone.clone(),
        }
    }
}

impl Status {
    pub fn lists(&self, job: &Meta) -> bool {
        self.active.iter().any(|entry| entry.uid == job.uid)
    }

    pub fn add_active(&mut self, job: &Meta) {
        self.active.push(JobReference {
            api_version: "batch/v1".into(),
            kind: "Job".into(),
            namespace: job.key.namespace().into(),
            name: job.name().into(),
            uid: job.uid.clone(),
            resource_version: job.version.to_string(),
        });
    }

    pub fn remove_active(&mut self, job: &Meta) {
        self.active.retain(|entry| entry.uid != job.uid);
    }
}
