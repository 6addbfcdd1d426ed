//! What each simulated pod does, by flag or by annotation.

use std::collections::HashMap;
use std::time::Duration;

use oarsman_backend_fake::{Fate, PodScript};
use oarsman_core::internal::{parse_duration, seconds};
use serde_json::Value;

use super::SimulateArgs;

pub const PREFIX: &str = "oarsman/simulate-";
const TIMES: [&str; 3] = ["start-time", "run-time", "stop-time"];

/// One fate for each attempt; the last repeats. Never empty.
#[derive(Clone)]
pub struct Fates(Vec<Fate>);

impl Fates {
    pub fn parse(text: &str) -> Result<Self, String> {
        let fate = |word: &str| match word.trim() {
            "ready" => Some(Fate::Ready),
            "unready" => Some(Fate::Unready),
            "succeed" => Some(Fate::Succeed),
            "fail" => Some(Fate::Fail(1)),
            "reject" => Some(Fate::Reject),
            "pending" => Some(Fate::Pending),
            other => other.strip_prefix("fail:")?.parse().ok().filter(|code| (1..=255).contains(code)).map(Fate::Fail),
        };
        let fates = text.split(',').map(|word| {
            fate(word).ok_or(format!(
                "{word:?} is not ready, unready, succeed, fail, fail:CODE (1 to 255), reject or pending"
            ))
        });
        fates.collect::<Result<_, _>>().map(Self)
    }
}

/// Our annotations in `metadata`: the full name, the setting without its `.INDEX`, and the value.
pub fn settings(metadata: &Value) -> impl Iterator<Item = (&str, &str, &str)> {
    metadata["annotations"].as_object().into_iter().flatten().filter_map(|(name, value)| {
        let setting = name.strip_prefix(PREFIX)?;
        let indexed = setting.split_once('.').filter(|(_, index)| index.parse::<u32>().is_ok());
        Some((name.as_str(), indexed.map_or(setting, |(setting, _)| setting), value.as_str()?.trim()))
    })
}

/// The first annotation that cannot be used, and why.
pub fn check(metadata: &Value) -> Result<(), (String, String)> {
    settings(metadata).try_for_each(|(name, setting, value)| {
        let result = match setting {
            "pods" => Fates::parse(value).map(drop),
            _ if TIMES.contains(&setting) => parse_duration(value).map(drop),
            _ => Err(format!("unknown; the settings are {PREFIX}pods, -start-time, -run-time and -stop-time, each with an optional .INDEX")),
        };
        result.map_err(|why| (name.to_owned(), why))
    })
}

/// The longest life that an annotation asks for.
pub fn longest_life(metadata: &Value) -> Duration {
    settings(metadata).filter_map(|(_, _, value)| parse_duration(value).ok()).max().unwrap_or_default() * 3
}

pub fn script(args: &SimulateArgs) -> impl FnMut(&Value) -> PodScript + Send + use<> {
    let (flag, times) = (args.pods.clone(), [args.start_time, args.run_time, args.stop_time]);
    let mut attempts = HashMap::<String, usize>::new();
    move |pod| {
        let (meta, labels) = (&pod["metadata"], &pod["metadata"]["labels"]);
        let index = labels["batch.kubernetes.io/job-completion-index"]
            .as_str()
            .or(labels["apps.kubernetes.io/pod-index"].as_str());
        let annotation = |name: String| meta["annotations"][name].as_str().map(str::trim);
        let setting = |name| {
            index
                .and_then(|index| annotation(format!("{PREFIX}{name}.{index}")))
                .or(annotation(format!("{PREFIX}{name}")))
        };
        let owner = &meta["ownerReferences"][0];
        let restart_policy = &pod["spec"]["restartPolicy"];
        let (crashes, fate) = match setting("pods").and_then(|text| Fates::parse(text).ok()).or(flag.clone()) {
            Some(Fates(fates)) => {
                let attempt = attempts.entry(format!("{} {index:?} {fates:?}", owner["uid"])).or_default();
                let left = &fates[(*attempt).min(fates.len() - 1)..];
                let crashes = if restart_policy == "Never" { 0 } else { crashes_before_recovery(left) };
                *attempt += crashes + 1;
                (crashes, left[crashes])
            }
            None if owner["kind"] == "Job" => (0, Fate::Succeed),
            None => (0, Fate::Ready),
        };
        // A container that must always run is restarted even after a clean exit.
        let loops = fate == Fate::Succeed && restart_policy == "Always";
        let mut script = PodScript::from(if loops { Fate::Fail(0) } else { fate });
        script.crashes = u32::try_from(crashes).unwrap_or(u32::MAX);
        [script.start, script.run, script.stop] =
            [0, 1, 2].map(|at| setting(TIMES[at]).and_then(|text| parse_duration(text).ok()).unwrap_or(times[at]));
        script.stop = script.stop.min(seconds(pod["spec"]["terminationGracePeriodSeconds"].as_i64().unwrap_or(30)));
        script
    }
}

/// A container that restarts in place spends the leading failures itself, if they lead to a fate that it can reach.
fn crashes_before_recovery(fates: &[Fate]) -> usize {
    let failures = fates.iter().take_while(|fate| matches!(fate, Fate::Fail(_))).count();
    if matches!(fates.get(failures), Some(Fate::Ready | Fate::Unready | Fate::Succeed)) { failures } else { 0 }
}
