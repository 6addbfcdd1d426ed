//! Keeps a Job that would delete itself until its run is recorded.
//!
//! Until the status shows that a slot has run, only its Job does. So that starts with a long `ttlSecondsAfterFinished`,
//! and gets the template's afterwards.

use std::collections::BTreeMap;

use oarsman_core::controller::Write;
use oarsman_core::object::{Meta, Template};
use oarsman_core::{Request, ResourceType};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

const FIELD: &str = "ttlSecondsAfterFinished";
/// The annotation of a Job that holds the template's value meanwhile.
pub const OWN_TTL: &str = "oarsman/ttl-seconds-after-finished";
/// It is not left out, so that the Job goes even if upstream takes over at that moment.
const UNTIL_RECORDED: i64 = 24 * 3600;

/// If the `spec` of a new Job has a short one, lengthens that and returns it.
pub fn lengthen(spec: &mut BTreeMap<String, Box<RawValue>>) -> Result<Option<i64>, serde_json::Error> {
    let own = spec.get(FIELD).and_then(|value| value.get().parse().ok());
    let short = own.filter(|seconds| *seconds < UNTIL_RECORDED);
    if short.is_some() {
        spec.insert(FIELD.into(), to_raw_value(&UNTIL_RECORDED)?);
    }
    Ok(short)
}

/// Upstream can miss the success of such a Job.
pub fn is_zero(template: &Template) -> bool {
    serde_json::from_str::<serde_json::Value>(template.json()).is_ok_and(|template| template["spec"][FIELD] == 0)
}

/// For a Job whose run is recorded. A `present` value that someone else has set since stays.
pub fn restore(job: &Meta, present: Option<i64>, own: i64) -> Write {
    let mut patch = json!({"metadata": {"uid": job.uid, "annotations": {OWN_TTL: null}}});
    if present == Some(UNTIL_RECORDED) {
        patch["spec"][FIELD] = own.into();
    }
    let request = Request::merge_patch(&ResourceType::JOB, &job.key, &patch);
    Write::change(job, request).unmentioned()
}
