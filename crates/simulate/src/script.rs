//! What each simulated pod does, by the settings or by its `oarsman/simulate-…` annotations.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use oarsman_backend_fake::{Fate, PodScript};
use oarsman_core::object::{OwnerRef, parse_duration, seconds};
use serde::Deserialize;

use crate::outline::{Probes, readiness_delay};
use crate::settings::{Fates, Settings};

pub const PREFIX: &str = "oarsman/simulate-";
const INDEX_LABELS: [&str; 2] = [
    "batch.kubernetes.io/job-completion-index",
    "apps.kubernetes.io/pod-index",
];
const DEFAULT_GRACE_SECONDS: i64 = 30;

/// One of our annotations: `oarsman/simulate-<setting>`, with an optional `.<index>`.
pub struct Directive<'a> {
    pub annotation: &'a str,
    setting: &'a str,
    value: &'a str,
}

pub fn directives(annotations: &BTreeMap<String, String>) -> impl Iterator<Item = Directive<'_>> {
    annotations.iter().filter_map(|(annotation, value)| {
        let rest = annotation.strip_prefix(PREFIX)?;
        let setting = match rest.split_once('.') {
            Some((setting, index)) if index.parse::<u32>().is_ok() => setting,
            _ => rest,
        };
        Some(Directive {
            annotation,
            setting,
            value: value.trim(),
        })
    })
}

impl Directive<'_> {
    /// Why it cannot be used, if it cannot.
    pub fn check(&self) -> Result<(), String> {
        match self.setting {
            "pods" => Fates::parse(self.value).map(drop),
            "start-time" | "run-time" | "stop-time" => parse_duration(self.value).map(drop),
            _ => Err(format!(
                "unknown; the settings are {PREFIX}pods, -start-time, -run-time and -stop-time, each with an optional .INDEX"
            )),
        }
    }

    pub fn duration(&self) -> Option<Duration> {
        parse_duration(self.value).ok()
    }
}

/// What the script reads of a pod.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ScriptedPod {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    owner_references: Vec<OwnerRef>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    restart_policy: RestartPolicy,
    termination_grace_period_seconds: Option<i64>,
    containers: Vec<Probes>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum RestartPolicy {
    #[default]
    Always,
    Never,
    #[serde(other)]
    OnFailure,
}

/// Decides for each new pod. It counts attempts, so that a replacement gets the next fate of a list.
pub struct Script {
    settings: Settings,
    /// By owner, index and list of fates.
    attempts: HashMap<String, usize>,
    /// The UIDs of the objects that a cluster had.
    live: HashSet<String>,
    /// The [versions](ScriptedPod::version) that have had a pod before the last file.
    old_versions: HashSet<String>,
    has_last_file_begun: bool,
}

impl Script {
    pub fn new(settings: Settings, live: HashSet<String>) -> Self {
        Self {
            settings,
            attempts: HashMap::new(),
            live,
            old_versions: HashSet::new(),
            has_last_file_begun: false,
        }
    }

    pub fn last_file_begins(&mut self) {
        self.has_last_file_begun = true;
    }

    pub fn for_pod(&mut self, pod: &ScriptedPod) -> PodScript {
        if !self.has_last_file_begun || self.live.contains(&pod.metadata.uid) {
            self.old_versions.insert(pod.version().into());
        }
        let (crashes, fate) = self.next_fate(pod);
        // A container that must always run is restarted even after a clean exit.
        let loops = fate == Fate::Succeed && pod.spec.restart_policy == RestartPolicy::Always;
        let time = |setting, otherwise| {
            pod.setting(setting)
                .and_then(|text| parse_duration(text).ok())
                .unwrap_or(otherwise)
        };
        let grace = seconds(
            pod.spec
                .termination_grace_period_seconds
                .unwrap_or(DEFAULT_GRACE_SECONDS),
        );

        let mut script = PodScript::from(if loops { Fate::Fail(0) } else { fate });
        script.crashes = u32::try_from(crashes).unwrap_or(u32::MAX);
        script.start = time("start-time", self.settings.start_time);
        script.run = time("run-time", self.settings.run_time);
        if pod.spec.restart_policy == RestartPolicy::Always {
            script.run = script.run.max(readiness_delay(&pod.spec.containers));
        }
        script.stop = time("stop-time", self.settings.stop_time).min(grace);
        script
    }

    /// How often the pod's container crashes first, and what then becomes of it.
    fn next_fate(&mut self, pod: &ScriptedPod) -> (usize, Fate) {
        let owner = pod.metadata.owner_references.first();
        let is_of_job = owner.is_some_and(|owner| &*owner.kind == "Job");
        if self.live.contains(&pod.metadata.uid) {
            return (0, if is_of_job { Fate::Succeed } else { Fate::Manual });
        }
        let own = pod.setting("pods").and_then(|text| Fates::parse(text).ok());
        let as_new = self
            .settings
            .new_pods
            .as_ref()
            .filter(|_| !self.old_versions.contains(pod.version()));
        let Some(Fates(fates)) = as_new.or(own.as_ref()).or(self.settings.pods.as_ref()) else {
            return (0, if is_of_job { Fate::Succeed } else { Fate::Ready });
        };
        let series = format!("{:?} {:?} {fates:?}", owner.map(|owner| &owner.uid), pod.index());
        let attempt = self.attempts.entry(series).or_default();
        let left = &fates[(*attempt).min(fates.len() - 1)..];
        let crashes = if pod.spec.restart_policy == RestartPolicy::Never {
            0
        } else {
            crashes_before_recovery(left)
        };
        *attempt += crashes + 1;
        (crashes, left[crashes])
    }
}

impl ScriptedPod {
    /// The same for the pods of one template.
    fn version(&self) -> &str {
        let Metadata {
            uid,
            labels,
            owner_references,
            ..
        } = &self.metadata;
        let revision = labels.get("controller-revision-hash").map(String::as_str);
        revision
            .or(owner_references.first().map(|owner| &*owner.uid))
            .unwrap_or(uid)
    }

    fn index(&self) -> Option<&String> {
        INDEX_LABELS.iter().find_map(|label| self.metadata.labels.get(*label))
    }

    /// The annotation for its own index goes before the one for all.
    fn setting(&self, name: &str) -> Option<&str> {
        let annotations = &self.metadata.annotations;
        let for_index = self
            .index()
            .and_then(|index| annotations.get(&format!("{PREFIX}{name}.{index}")));
        for_index
            .or_else(|| annotations.get(&format!("{PREFIX}{name}")))
            .map(|value| value.trim())
    }
}

/// A container that restarts in place spends the leading failures itself, if they lead to a fate that it can reach.
fn crashes_before_recovery(fates: &[Fate]) -> usize {
    let failures = fates.iter().take_while(|fate| matches!(fate, Fate::Fail(_))).count();
    if matches!(fates.get(failures), Some(Fate::Ready | Fate::Unready | Fate::Succeed)) {
        failures
    } else {
        0
    }
}
