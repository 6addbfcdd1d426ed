//! ResourceQuotas on the number of pods. Other limits, and scopes, are ignored.

use std::collections::HashMap;

use oarsman_core::{ApiError, Request, ResourceType, Subresource};
use serde_json::{Value, json};

use super::store::Id;
use super::writes::failure;
use super::{State, Write};
use crate::json::text;
use crate::rules::is_terminal;

/// `pods` counts those that have not ended, and `count/pods` all.
const LIMITS: [&str; 2] = ["pods", "count/pods"];

/// By namespace, in the order of `LIMITS`.
pub type Usage = HashMap<String, [i64; 2]>;

impl State {
    pub(super) fn admit_to_quota(&self, id: &Id) -> Result<(), ApiError> {
        if id.0 != ResourceType::POD {
            return Ok(());
        }
        let used = self.usage.get(id.1.namespace()).copied().unwrap_or_default();
        let quotas = self.store.scan(&ResourceType::RESOURCE_QUOTA, id.1.namespace());
        for (key, quota) in quotas {
            let quota = quota.value();
            for (name, used) in LIMITS.into_iter().zip(used) {
                if let Some(limit) = limit(&quota, name).filter(|limit| used >= *limit) {
                    let amounts = format!("requested: {name}=1, used: {name}={used}, limited: {name}={limit}");
                    let what = format!("is forbidden: exceeded quota: {}, {amounts}", key.name());
                    return Err(failure(403, "Forbidden", id, &what));
                }
            }
        }
        Ok(())
    }

    pub(super) fn account_for(&mut self, write: &Write) {
        let counts = |pod: &Option<Value>| pod.as_ref().map_or([0, 0], |pod| [i64::from(!is_terminal(pod)), 1]);
        let before = counts(&write.before);
        let after = counts(&write.after);
        let namespace = write.key.namespace();
        if write.resource == ResourceType::POD && before != after {
            let used = self.usage.entry(namespace.to_owned()).or_default();
            *used = [0, 1].map(|at| used[at] + after[at] - before[at]);
        } else if write.resource != ResourceType::RESOURCE_QUOTA || write.subresource.is_some() {
            return;
        }
        let used = self.usage.get(namespace).copied().unwrap_or_default();
        let quotas: Vec<_> = self
            .store
            .scan(&ResourceType::RESOURCE_QUOTA, namespace)
            .map(|(key, quota)| (key.clone(), quota.value()))
            .collect();
        for (key, quota) in quotas {
            let amounts = LIMITS
                .into_iter()
                .zip(used)
                .map(|(name, used)| (name, limit(&quota, name).map(|_| used.to_string())));
            let limits = LIMITS.map(|name| (name, limit(&quota, name).map(|limit| limit.to_string())));
            let status = json!({"status": {"hard": Value::from_iter(limits), "used": Value::from_iter(amounts)}});
            self.as_system(&Request::merge_patch(&ResourceType::RESOURCE_QUOTA, &key, &status).on(Subresource::Status));
        }
    }
}

fn limit(quota: &Value, name: &str) -> Option<i64> {
    let limit = &quota["spec"]["hard"][name];
    let scaled = |digits: &str| digits.parse::<i64>().ok()?.checked_mul(1000);
    limit
        .as_i64()
        .or(text(limit, "").parse().ok())
        .or_else(|| scaled(text(limit, "").strip_suffix('k')?))
}
