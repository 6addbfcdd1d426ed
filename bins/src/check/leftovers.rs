//! What would be left behind, or stop working, once oarsman has been removed.

use oarsman_core::controller::{Explanations, Setting, Standing};
use oarsman_core::object::Conditions;
use oarsman_core::{Client, ResourceType};
use serde::Deserialize;

use super::report::{Grade, Line};
use crate::cli::Target;
use crate::kind::Kind;
use crate::rival::Signs;

/// Workloads that a line names before the rest are counted.
const NAMED: usize = 3;

pub fn of_controller(signs: &Signs, target: &Target, workloads: &Explanations) -> Vec<Line> {
    let name = signs.kind.name();
    let mut lines = Vec::new();
    if signs.both_are_on() {
        lines.push(if target.stands_down() {
            Grade::Ok.line(format!("oarsman's {name} controller stands down"))
        } else {
            Grade::Fail.line(format!("oarsman's {name} controller does not stand down; stop it now"))
        });
    }
    let active = workloads.iter().filter(|(_, one)| one.standing == Standing::Active);
    let annotated: Vec<_> = active
        .clone()
        .filter(|(_, one)| !one.options.is_empty())
        .map(|(key, one)| {
            format!(
                "{key} ({})",
                one.options.iter().map(Setting::title).collect::<Vec<_>>().join(", ")
            )
        })
        .collect();
    if !annotated.is_empty() {
        lines.push(Grade::Note.line(format!(
            "upstream will ignore the annotations of {name} {}",
            some_of(&annotated)
        )));
    }
    let mut writers = active.filter_map(|(_, one)| one.status_writer.as_ref());
    let has_own_conditions = matches!(signs.kind, Kind::Job | Kind::Statefulset | Kind::Daemonset);
    if has_own_conditions && writers.any(|writer| writer.is_ours()) {
        lines.push(Grade::Note.line(format!(
            "once oarsman has stopped, run `oarsman hand-back` to remove its conditions from each {name}"
        )));
    }
    lines
}

#[derive(Deserialize)]
struct Job {
    metadata: JobName,
    spec: JobSpec,
    #[serde(default)]
    status: JobStatus,
}

#[derive(Deserialize)]
struct JobName {
    namespace: String,
    name: String,
}

#[derive(Deserialize)]
struct JobSpec {
    #[serde(default, rename = "managedBy")]
    managed_by: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobStatus {
    conditions: Conditions,
}

/// Upstream never runs a Job that names another manager. Without `manager`, this looks for names like ours.
pub async fn managed_jobs(client: &Client, namespace: &str, manager: Option<&str>) -> Option<Line> {
    let jobs: Vec<Job> = match client.list(&ResourceType::JOB, namespace, None).await {
        Ok(jobs) => jobs,
        Err(error) => return Some(Grade::Unsure.line(format!("cannot look for Jobs that only oarsman runs: {error}"))),
    };
    let is_ours = |name: &str| manager.map_or(name.starts_with("oarsman/"), |manager| name == manager);
    let mut in_flight = Vec::new();
    for job in jobs {
        let is_finished = ["Complete", "Failed"]
            .iter()
            .any(|kind| job.status.conditions.get_true(kind).is_some());
        if !is_finished && is_ours(&job.spec.managed_by) {
            in_flight.push(format!("{}/{}", job.metadata.namespace, job.metadata.name));
        }
    }
    if in_flight.is_empty() {
        return manager.map(|manager| Grade::Ok.line(format!("no unfinished Job is managed by {manager}")));
    }
    Some(Grade::Fail.line(format!(
        "only oarsman runs these Jobs, since they name it in managedBy: {}; let them finish first",
        some_of(&in_flight)
    )))
}

fn some_of(names: &[String]) -> String {
    match names.split_at_checked(NAMED) {
        Some((named, rest)) if !rest.is_empty() => format!("{} and {} more", named.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
