//! From the Job's template to one pod.

use std::sync::Arc;

use oarsman_core::controller::Write;
use oarsman_core::pods::{self, PodDraft};
use serde_json::{Value, json};

use crate::index_names;
use crate::job::{BUILT_IN, Job};
use crate::scaling::NewPod;
use crate::tracking::{COMPLETION_INDEX, INDEX_FAILURES, INDEX_IGNORED_FAILURES, MANAGED_BY, TRACKING_FINALIZER};

const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";

/// What all of the Job's pods have in common.
pub fn common(job: &Job) -> PodDraft {
    let mut draft = PodDraft::new(&job.spec.template, &job.meta);
    if !draft.finalizers.iter().any(|finalizer| finalizer == TRACKING_FINALIZER) {
        draft.finalizers.push(TRACKING_FINALIZER.into());
    }
    if job.spec.manager() != BUILT_IN {
        draft.annotations.insert(MANAGED_BY.into(), job.spec.manager().into());
    }
    if job.spec.is_indexed() {
        for list in ["containers", "initContainers"] {
            for container in draft
                .spec
                .get_mut(list)
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
            {
                add_index_variable(container);
            }
        }
    }
    draft
}

fn add_index_variable(container: &mut Value) {
    let Some(fields) = container.as_object_mut() else {
        return;
    };
    let Some(env) = fields.entry("env").or_insert(json!([])).as_array_mut() else {
        return;
    };
    if env.iter().all(|variable| variable["name"] != INDEX_VARIABLE) {
        let path = format!("metadata.labels['{COMPLETION_INDEX}']");
        env.push(json!({"name": INDEX_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": path}}}));
    }
}

pub fn create_for_index(job: &Job, common: &Arc<PodDraft>, index: u32, pod: NewPod) -> Write {
    let name = job.meta.name();
    let hostname = format!("{name}-{index}");
    let counts_failures = job.spec.backoff_limit_per_index.is_some();
    pods::create_adjusted(common, index_names::prefix(job, index), move |draft| {
        draft.spec.insert("hostname".into(), hostname.as_str().into());
        draft.labels.insert(COMPLETION_INDEX.into(), index.to_string());
        let annotations = &mut draft.annotations;
        annotations.insert(COMPLETION_INDEX.into(), index.to_string());
        if counts_failures {
            annotations.insert(INDEX_FAILURES.into(), pod.failures.to_string());
        }
        if counts_failures && pod.ignored_failures > 0 {
            annotations.insert(INDEX_IGNORED_FAILURES.into(), pod.ignored_failures.to_string());
        }
    })
}
