//! From the Job's template to one pod.

use oarsman_core::internal::defaults::each;
use oarsman_core::internal::{PodDraft, TRACKING_FINALIZER, annotation};
use serde_json::{Value, json};

use crate::job::{BUILT_IN, Job};
use crate::scaling::NewPod;

const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";
/// What the server keeps of a `generateName`.
const LONGEST_PREFIX: usize = 58;

/// What all of the Job's pods have in common.
pub fn common(job: &Job) -> Result<PodDraft, serde_json::Error> {
    let mut draft = job.spec.template.draft(&job.meta)?;
    if !draft.finalizers.iter().any(|finalizer| finalizer == TRACKING_FINALIZER) {
        draft.finalizers.push(TRACKING_FINALIZER.into());
    }
    if job.spec.manager() != BUILT_IN {
        draft.annotations.insert(annotation::MANAGED_BY.into(), job.spec.manager().into());
    }
    if job.spec.is_indexed() {
        let containers =
            draft.spec.iter_mut().filter(|(field, _)| ["containers", "initContainers"].contains(&field.as_str()));
        containers.filter_map(|(_, list)| list.as_array_mut()).flatten().for_each(add_index_variable);
    }
    Ok(draft)
}

fn add_index_variable(container: &mut Value) {
    if each(container, "env").any(|variable| variable["name"] == INDEX_VARIABLE) {
        return;
    }
    let path = format!("metadata.labels['{}']", annotation::COMPLETION_INDEX);
    let env = container.as_object_mut().and_then(|fields| fields.entry("env").or_insert(json!([])).as_array_mut());
    env.into_iter()
        .for_each(|env| env.push(json!({"name": INDEX_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": path}}})));
}

pub fn for_index(job: &Job, common: &PodDraft, index: u32, pod: NewPod) -> PodDraft {
    let (mut draft, name, suffix) = (common.clone(), job.meta.name(), format!("-{index}-"));
    draft.generate_name = name.chars().take(LONGEST_PREFIX - suffix.len()).chain(suffix.chars()).collect();
    draft.spec.insert("hostname".into(), format!("{name}-{index}").into());
    draft.labels.insert(annotation::COMPLETION_INDEX.into(), index.to_string());
    draft.annotations.insert(annotation::COMPLETION_INDEX.into(), index.to_string());
    if job.spec.backoff_limit_per_index.is_some() {
        draft.annotations.insert(annotation::INDEX_FAILURES.into(), pod.failures.to_string());
        if pod.ignored_failures > 0 {
            draft.annotations.insert(annotation::INDEX_IGNORED_FAILURES.into(), pod.ignored_failures.to_string());
        }
    }
    draft
}
