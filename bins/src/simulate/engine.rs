//! Applies each file to the fake server and waits for it to settle.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use oarsman_backend_fake::{FakeServer, Kubelet};
use oarsman_core::internal::{merge_diff, parse_duration, seconds};
use oarsman_core::{ApiError, Client, Manager, ObjectKey, Registry, Request, ResourceType};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::input::File;
use super::manifest::Manifest;
use super::timeline::{Entry, Timeline, What, text, true_conditions};
use super::{SimulateArgs, script};
use crate::Linked;
use crate::cli::Kind;

const MOST_PODS: i64 = 200_000;
/// Each step of a StatefulSet passes over all its pods, and an ordered set or a rollout takes a step for each.
const MOST_IN_ORDER: i64 = 5_000;
/// Replacements included.
const MOST_CREATIONS: usize = 500_000;
/// Longer than any controller's retry delay.
const PATIENCE: Duration = Duration::from_secs(20 * 60);

pub struct Run {
    pub entries: Vec<Entry>,
    pub workloads: Vec<Workload>,
    pub elapsed: Duration,
    pub unapplied: Vec<String>,
}

pub struct Workload {
    pub kind: Kind,
    pub key: ObjectKey,
    pub object: Value,
    pub standing: Standing,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Complete,
    Ready,
    Failed,
    Stuck,
    /// Time, or the limit on pods, ran out first.
    Unfinished,
}

impl Standing {
    pub fn is_good(self) -> bool {
        matches!(self, Self::Complete | Self::Ready)
    }
}

type Id = (ResourceType, ObjectKey);

/// Applies manifests as kubectl does: a later one changes only what differs from the one before.
#[derive(Default)]
struct Applier<'a>(BTreeMap<Id, &'a Value>);

impl<'a> Applier<'a> {
    fn apply(&mut self, server: &FakeServer, manifest: &'a Manifest) -> Result<()> {
        let Manifest { resource, key, object, .. } = manifest;
        let earlier =
            self.0.insert((resource.clone(), key.clone()), object).filter(|_| server.get(resource, key).is_some());
        let request = match earlier {
            Some(earlier) => Request::merge_patch(resource, key, &merge_diff(earlier, object)),
            None => Request::create(resource, key, object.to_string()),
        };
        match server.handle(&request) {
            // A claim that a StatefulSet has made in the meantime.
            Ok(_) | Err(ApiError::AlreadyExists(_)) => Ok(()),
            Err(error) => Err(manifest.refused(&error)),
        }
    }
}

/// Finds bad input before anything runs, on a server without controllers.
pub fn rehearse(files: &[File]) -> Result<()> {
    let (server, mut applier, mut sizes, mut total) = (FakeServer::new(), Applier::default(), BTreeMap::new(), 0);
    for (position, manifest) in files.iter().flat_map(|file| &file.manifests).enumerate() {
        applier.apply(&server, manifest)?;
        let spec = &manifest.object["spec"];
        let field = ["replicas", "completions", "parallelism"].into_iter().find(|field| spec[field].is_i64());
        let (pods, field) = (
            field.and_then(|field| spec[field].as_i64()).unwrap_or(1),
            format!("spec.{}", field.unwrap_or("replicas")),
        );
        let generated = manifest.key.name().is_empty().then_some(position);
        total += pods - sizes.insert((&manifest.resource, &manifest.key, generated), pods).unwrap_or(0);
        if total > MOST_PODS {
            return Err(
                manifest.fault(&field, &format!("this makes {total} pods, and at most {MOST_PODS} can be simulated"))
            );
        }
        if manifest.kind == Some(Kind::Statefulset) && spec["podManagementPolicy"] != "Parallel" && pods > MOST_IN_ORDER
        {
            return Err(manifest
                .fault(&field, &format!("an OrderedReady set of at most {MOST_IN_ORDER} pods can be simulated")));
        }
    }
    Ok(())
}

pub async fn run(args: &SimulateArgs, linked: &[Linked], files: &[File]) -> Result<Run> {
    let (server, start) = (FakeServer::seeded(args.seed), Instant::now());
    let (clock, written) = (server.clock(), Arc::new(Notify::new()));
    let timeline = Arc::new(Mutex::new(Timeline::new(clock.now())));
    let (observer, notifier) = (timeline.clone(), written.clone());
    server.on_write(move |write| {
        observer.lock().observe(write);
        notifier.notify_one();
    });
    let manager = linked.iter().fold(Manager::new(server.clone()).clock(clock).seed(args.seed), |manager, one| {
        manager.controller(one.with_defaults())
    });
    let tasks = [
        tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending())),
        tokio::spawn(Kubelet::new(server.clone(), clock).run(script::script(args))),
    ];

    let mut progress =
        Progress { timeline: &timeline, written: &written, end: start + args.limit, unsettled: BTreeSet::new() };
    let (mut applier, mut patience, mut otherwise) = (Applier::default(), PATIENCE, Standing::Stuck);
    let mut files = files.iter();
    while let Some(file) = (otherwise != Standing::Unfinished).then(|| files.next()).flatten() {
        let entry = Entry {
            time: start.elapsed(),
            what: What::Applied,
            workload: None,
            object: None,
            message: format!("apply {}", file.name),
        };
        timeline.lock().entries.push(entry);
        file.manifests.iter().try_for_each(|manifest| applier.apply(&server, manifest))?;
        patience = file.manifests.iter().map(|manifest| longest_wait(args, manifest)).fold(patience, Duration::max);
        otherwise = progress.settle(patience).await;
        // The next file starts on a whole second, as the timeline shows it.
        sleep_until((start + Duration::from_secs(start.elapsed().as_secs() + 1)).min(progress.end)).await;
    }
    tasks.iter().for_each(tokio::task::JoinHandle::abort);

    let (elapsed, now, client) = (start.elapsed(), clock.time(), Client::new(server.clone()));
    let Timeline { entries, workloads: objects, .. } =
        std::mem::replace(&mut *timeline.lock(), Timeline::new(clock.now()));
    let mut workloads = Vec::new();
    for one in linked {
        for ((_, key), object) in objects.iter().filter(|(id, _)| id.0 == one.kind.resource()) {
            let standing = standing(object).unwrap_or(otherwise);
            let reason = match standing {
                Standing::Complete | Standing::Ready => String::new(),
                Standing::Failed => {
                    true_conditions(object).last().map(|last| text(&last["message"]).to_owned()).unwrap_or_default()
                }
                Standing::Stuck | Standing::Unfinished => {
                    let why = one.with_defaults().explain(&client, key, now).await?;
                    let foreign =
                        why.warnings.into_iter().next_back().filter(|_| !object["spec"]["managedBy"].is_null());
                    foreign
                        .or(why.waiting)
                        .or(why.next.first().map(|next| format!("about to {next}")))
                        .unwrap_or(why.state)
                }
            };
            workloads.push(Workload { kind: one.kind, key: key.clone(), object: object.clone(), standing, reason });
        }
    }
    Ok(Run { entries, workloads, elapsed, unapplied: files.map(|file| file.name.clone()).collect() })
}

/// The longest that this manifest can show no progress without being stuck.
fn longest_wait(args: &SimulateArgs, manifest: &Manifest) -> Duration {
    let timers =
        ["activeDeadlineSeconds", "minReadySeconds"].map(|field| manifest.object["spec"][field].as_i64().map(seconds));
    let annotations = manifest.object["metadata"]["annotations"].as_object().into_iter().flatten();
    let options =
        annotations.filter(|(name, _)| name.starts_with("oarsman/")).map(|(_, value)| parse_duration(text(value)).ok());
    let life = script::longest_life(manifest.pod_metadata().1).max(args.start_time + args.run_time + args.stop_time);
    timers
        .into_iter()
        .chain(options)
        .flatten()
        .fold(PATIENCE + life, Duration::saturating_add)
        .min(args.limit.max(PATIENCE) * 2)
}

struct Progress<'a> {
    timeline: &'a Mutex<Timeline>,
    written: &'a Notify,
    end: Instant,
    unsettled: BTreeSet<Id>,
}

impl Progress<'_> {
    /// Waits until every workload has settled, or none has reached a new state for `patience`. Returns what an
    /// unsettled workload then is.
    async fn settle(&mut self, patience: Duration) -> Standing {
        let (mut states, mut give_up) = (HashSet::new(), Instant::now() + patience);
        loop {
            let (settled, exhausted) = {
                let timeline = &mut *self.timeline.lock();
                if std::mem::take(&mut timeline.job_retried) {
                    give_up = Instant::now() + patience;
                }
                for id in timeline.changed.drain(..) {
                    let object = &timeline.workloads[&id];
                    let counts = ["succeeded", "failed", "readyReplicas", "availableReplicas", "updatedReplicas"];
                    if states.insert((id.clone(), counts.map(|count| object["status"][count].as_i64()))) {
                        give_up = Instant::now() + patience;
                    }
                    if standing(object).is_some() {
                        self.unsettled.remove(&id)
                    } else {
                        self.unsettled.insert(id)
                    };
                }
                (self.unsettled.is_empty() && timeline.pods_terminating == 0, timeline.pods_created > MOST_CREATIONS)
            };
            // Even a settled workload gets a moment to react, since a pod or a quota changes no generation.
            let quiet = if settled { Instant::now() + Duration::from_millis(250) } else { give_up };
            if exhausted || Instant::now() >= self.end {
                return Standing::Unfinished;
            }
            let silent = timeout_at(quiet.min(self.end), self.written.notified()).await.is_err();
            if (silent || Instant::now() >= give_up) && Instant::now() < self.end {
                return Standing::Stuck;
            }
        }
    }
}

/// `None` while the workload is still on its way.
fn standing(object: &Value) -> Option<Standing> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let (number, has) =
        (|value: &Value| value.as_i64().unwrap_or(0), |kind| true_conditions(object).any(|one| one["type"] == kind));
    if object["kind"] == "Job" {
        return has("Complete").then_some(Standing::Complete).or(has("Failed").then_some(Standing::Failed));
    }
    let (replicas, strategy) = (number(&spec["replicas"]), &spec["updateStrategy"]);
    let to_update = if strategy.is_null() || strategy["type"] == "OnDelete" {
        0
    } else {
        replicas - number(&strategy["rollingUpdate"]["partition"])
    };
    let ready = status["observedGeneration"] == object["metadata"]["generation"]
        && [number(&status["replicas"]), number(&status["availableReplicas"])] == [replicas; 2]
        && number(&status["updatedReplicas"]) >= to_update;
    ready.then_some(Standing::Ready)
}
