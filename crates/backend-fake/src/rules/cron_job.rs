//! What the server refuses in a CronJob.

use oarsman_core::cron::{Schedule, Zone};
use serde_json::{Value, json};

use super::Findings;
use super::spec::{self, one_of};
use crate::json::text;

/// A Job's name has 63 characters at most, and ends in its slot.
const LONGEST_NAME: usize = 52;

pub(super) fn check(findings: &mut Findings, old: Option<&Value>, new: &Value) {
    findings.refuse_if(
        old.is_none() && text(new, "/metadata/name").len() > LONGEST_NAME,
        "metadata.name",
        "must be no more than 52 characters",
    );
    let limits = [
        "startingDeadlineSeconds",
        "successfulJobsHistoryLimit",
        "failedJobsHistoryLimit",
    ];
    findings.non_negative(new, "spec", &limits);
    one_of(findings, new, "spec.concurrencyPolicy", &["Allow", "Forbid", "Replace"]);

    let schedule = text(new, "/spec/schedule");
    if schedule.contains("TZ") {
        findings.refuse_if(true, "spec.schedule", "cannot have TZ or CRON_TZ; use timeZone");
    } else if let Err(cause) = Schedule::parse(schedule) {
        findings.refuse_if(true, "spec.schedule", &cause);
    }
    if let Some(name) = new["spec"]["timeZone"].as_str() {
        // The server reads zones from files, whose names have one spelling.
        let is_known = name.parse::<Zone>().is_ok_and(|zone| zone.to_string() == name);
        findings.refuse_if(
            !is_known,
            "spec.timeZone",
            "must be a zone's name, such as Europe/Berlin",
        );
    }
    check_job_template(findings, &new["spec"]["jobTemplate"]["spec"]);
}

fn check_job_template(findings: &mut Findings, job_spec: &Value) {
    let mut own = Findings::default();
    let generated = "is generated for each Job";
    own.refuse_if(!job_spec["selector"].is_null(), "spec.selector", generated);
    own.refuse_if(job_spec["manualSelector"] == true, "spec.manualSelector", generated);
    let job = json!({"metadata": {"name": "job"}, "spec": job_spec});
    spec::pod_template(&mut own, &job, spec::JOB_RESTART_POLICIES);
    spec::job(&mut own, None, &job);
    for mut cause in own.0 {
        cause.field.insert_str(0, "spec.jobTemplate.");
        findings.0.push(cause);
    }
}
