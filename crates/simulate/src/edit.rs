//! What the last manifest of a workload has done to it. The pods' own history decides that, and no rule about fields.

use serde_json::Value;

use crate::kind::Kind;
use crate::run::{Answer, Change, What};
use crate::workload_state::WorkloadState;

#[derive(Default)]
pub struct Edit {
    /// `None` if it has created the workload.
    before: Option<Before>,
    fields: Vec<String>,
    created: usize,
    deleted: usize,
    resized: usize,
    restarted: usize,
    pub has_made_a_revision: bool,
    pub has_met_a_quota: bool,
}

pub struct Before {
    pub pods: usize,
    pub available: usize,
    /// The manifest names no number of replicas, so fewer pods are nobody's wish.
    pub omits_replicas: bool,
}

impl Edit {
    pub fn of(old: &Value, new: &Value, before: Before) -> Self {
        let mut fields = Vec::new();
        find_differences(&old["spec"], &new["spec"], "spec", &mut fields);
        Self {
            before: Some(before),
            fields,
            ..Self::default()
        }
    }

    pub fn note_pod(&mut self, what: What) {
        match what {
            What::Created => self.created += 1,
            What::Deleted => self.deleted += 1,
            What::Resized => self.resized += 1,
            What::Restarted if self.resized > 0 => self.restarted += 1,
            _ => {}
        }
    }

    pub fn answer(&self, kind: Kind, end: &WorkloadState, fewest_available: usize) -> Answer {
        let wanted = usize::try_from(end.counts().wanted).unwrap_or(0);
        let mut answer = Answer {
            change: Change::Created,
            fields: self.fields.clone(),
            fewest_available: None,
            surge_fits: None,
            downtime: false,
        };
        let Some(before) = &self.before else { return answer };
        answer.change = if self.fields.is_empty() {
            Change::Unchanged
        } else {
            Change::Changed
        };
        if matches!(kind, Kind::Job | Kind::CronJob) {
            return answer;
        }
        if self.replaces_pods(kind, end, before, wanted) {
            answer.change = Change::Restarted;
        } else if self.resized > 0 {
            answer.change = Change::Resized;
        } else if wanted != before.pods && !self.fields.is_empty() {
            answer.change = Change::Scaled;
        }
        answer.fewest_available = Some(fewest_available);
        answer.surge_fits = (self.created > 0 || self.has_met_a_quota).then_some(!self.has_met_a_quota);
        let has_lost_all = fewest_available == 0 && before.available > 0 && wanted > 0;
        let has_shrunk_unasked =
            before.omits_replicas && self.fields.iter().any(|field| field == "spec.replicas") && wanted < before.pods;
        answer.downtime = has_lost_all || has_shrunk_unasked;
        answer
    }

    /// A rollout that is stuck before it has deleted a pod counts too.
    fn replaces_pods(&self, kind: Kind, end: &WorkloadState, before: &Before, wanted: usize) -> bool {
        let has_new_template = self.fields.iter().any(|field| field.starts_with("spec.template"));
        let has_surged = has_new_template && self.created > wanted.saturating_sub(before.pods);
        let is_rolling = match kind {
            Kind::Deployment => self.has_made_a_revision,
            _ => has_new_template && self.resized == 0 && end.has_pods_to_update(kind),
        };
        let has_deleted_more = self.deleted > before.pods.saturating_sub(wanted);
        before.pods > 0 && wanted > 0 && (has_surged || is_rolling || has_deleted_more || self.restarted > 0)
    }
}

/// Paths alone, since values may be secret. An item that has a name goes by that.
fn find_differences(old: &Value, new: &Value, path: &str, found: &mut Vec<String>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) if has_fields(old) || has_fields(new) => {
            let sides = [old, new].into_iter().filter_map(Value::as_object);
            let names: std::collections::BTreeSet<_> = sides.flat_map(|fields| fields.keys()).collect();
            for name in names {
                find_differences(&old[name], &new[name], &format!("{path}.{name}"), found);
            }
        }
        (Value::Array(old), Value::Array(new)) if names(old).is_some() && names(old) == names(new) => {
            for (old, new) in old.iter().zip(new) {
                let name = new["name"].as_str().unwrap_or_default();
                find_differences(old, new, &format!("{path}[{name}]"), found);
            }
        }
        _ => found.push(path.into()),
    }
}

fn has_fields(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| !fields.is_empty())
}

fn names(items: &[Value]) -> Option<Vec<&str>> {
    items.iter().map(|item| item["name"].as_str()).collect()
}
