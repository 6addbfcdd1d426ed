//! Collects the input, applies each file once the one before has settled, and sums up how each workload ended.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use oarsman_backend_fake::{FakeServer, Kubelet};
use oarsman_core::controller::{Explanation, Explanations, ToExplain};
use oarsman_core::{ApiError, Client, Controller, Manager, Registry};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::applier::{Applier, rehearse};
use crate::error::Error;
use crate::kind::Kind;
use crate::manifest::{Manifest, Reading};
use crate::run::{Entry, Named, Run, Standing, What, Workload};
use crate::script::{Script, ScriptedPod};
use crate::settings::Settings;
use crate::settling::{Calm, Settling};
use crate::timeline::Timeline;
use crate::workload_state::WorkloadState;
use crate::{files, lints, yaml};

type MakeControllers = Box<dyn Fn() -> Vec<Box<dyn Controller>> + Send + Sync>;

/// Files of manifests, and the controllers to run them through.
pub struct Simulation {
    controllers: MakeControllers,
    /// The kinds that those controllers run.
    kinds: Vec<Kind>,
    files: Vec<File>,
    warnings: Vec<String>,
    skipped: BTreeSet<String>,
}

struct File {
    name: String,
    manifests: Vec<Manifest>,
}

impl Simulation {
    /// `controllers` makes the controllers, and is called more than once. Workloads that none of them runs are skipped.
    pub fn new(controllers: impl Fn() -> Vec<Box<dyn Controller>> + Send + Sync + 'static) -> Self {
        let kinds = controllers()
            .iter()
            .filter_map(|controller| Kind::run_by(&controller.name()))
            .collect();
        Self {
            controllers: Box::new(controllers),
            kinds,
            files: Vec::new(),
            warnings: Vec::new(),
            skipped: BTreeSet::new(),
        }
    }

    /// Adds a file, the YAML and JSON files below a folder, or standard input for `-`.
    pub fn add_path(&mut self, path: &Path) -> Result<(), Error> {
        for file in files::expand(path)? {
            self.add_text(&files::name_of(&file), &files::read(&file)?)?;
        }
        Ok(())
    }

    /// Adds YAML or JSON documents as one file. It is applied once the file before has settled.
    pub fn add_text(&mut self, name: &str, text: &str) -> Result<(), Error> {
        let documents = yaml::documents(text).map_err(|(line, cause)| Error::Invalid {
            file: name.into(),
            line,
            cause,
        })?;
        let mut manifests = Vec::new();
        for node in documents.into_iter().flat_map(yaml::Node::objects) {
            match Manifest::read(name, node, &self.kinds)? {
                Reading::Simulated(manifest) => {
                    self.warnings.extend(lints::check(&manifest)?);
                    manifests.push(*manifest);
                }
                Reading::Skipped(kind) => _ = self.skipped.insert(kind),
            }
        }
        if !manifests.is_empty() {
            self.files.push(File {
                name: name.into(),
                manifests,
            });
        }
        Ok(())
    }

    /// What the input asks for that will not be simulated, as lines for the user.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.clone();
        if !self.skipped.is_empty() && !self.files.is_empty() {
            let kinds: Vec<_> = self.skipped.iter().map(String::as_str).collect();
            warnings.push(format!("Skipped, since they are not simulated: {}", kinds.join(", ")));
        }
        warnings
    }

    /// Checks the whole input, and then runs it. The same input and settings give the same result.
    pub async fn run(&self, settings: &Settings) -> Result<Run, Error> {
        if self.files.is_empty() {
            let kinds = self
                .kinds
                .iter()
                .map(|kind| kind.resource().kind().to_owned())
                .collect();
            return Err(Error::Empty {
                kinds,
                skipped: self.skipped.iter().cloned().collect(),
            });
        }
        rehearse(self.files.iter().flat_map(|file| &file.manifests))?;

        let server = FakeServer::seeded(settings.seed);
        let start = Instant::now();
        let end = start + settings.limit;
        let (timeline, written) = record(&server);
        let cluster = self.start_cluster(&server, settings);
        let mut settling = Settling::new(&timeline, &written, end);
        let mut applier = Applier::default();
        let mut calm = Calm::NothingMoves;
        let mut unapplied = Vec::new();
        for file in &self.files {
            if calm == Calm::LimitReached {
                unapplied.push(file.name.clone());
                continue;
            }
            let message = format!("apply {}", file.name);
            let entry = Entry {
                time: start.elapsed(),
                what: What::Applied,
                workload: None,
                object: None,
                message,
            };
            timeline.lock().entries.push(entry);
            for manifest in &file.manifests {
                applier.apply(&server, manifest)?;
                settling.allow_for(manifest, settings);
            }
            calm = settling.until_calm().await;
            // The next file starts on a whole second, as the timeline shows it.
            sleep_until((start + Duration::from_secs(start.elapsed().as_secs() + 1)).min(end)).await;
        }
        drop(cluster);

        let elapsed = start.elapsed();
        let timeline = std::mem::take(&mut *timeline.lock());
        let unsettled = if calm == Calm::LimitReached {
            Standing::Unfinished
        } else {
            Standing::Stuck
        };
        let workloads = self.sum_up(&server, &timeline, unsettled).await?;
        Ok(Run {
            entries: timeline.entries,
            workloads,
            elapsed,
            unapplied,
        })
    }

    /// The controllers and the kubelet run until the result is dropped.
    fn start_cluster(&self, server: &FakeServer, settings: &Settings) -> JoinSet<()> {
        let mut manager = Manager::new(server.clone()).clock(server.clock()).seed(settings.seed);
        for controller in (self.controllers)() {
            manager = manager.controller(controller);
        }
        let mut script = Script::new(settings.clone());
        let kubelet = Kubelet::new(server.clone(), server.clock());
        let mut tasks = JoinSet::new();
        tasks.spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
        tasks.spawn(kubelet.run(move |pod| script.for_pod(&ScriptedPod::deserialize(pod).unwrap_or_default())));
        tasks
    }

    async fn sum_up(
        &self,
        server: &FakeServer,
        timeline: &Timeline,
        unsettled: Standing,
    ) -> Result<Vec<Workload>, ApiError> {
        let client = Client::new(server.clone());
        let now = server.clock().time();
        let mut workloads = Vec::new();
        for controller in (self.controllers)() {
            let Some(kind) = Kind::run_by(&controller.name()) else {
                continue;
            };
            let of_kind = || timeline.workloads.iter().filter(|((other, _), _)| *other == kind);
            let has_unsettled = of_kind().any(|(_, state)| state.standing(kind).is_none());
            let mut explanations = if has_unsettled {
                controller.explain(&client, &ToExplain::All, now).await?
            } else {
                Explanations::new()
            };
            for ((_, key), state) in of_kind() {
                let standing = state.standing(kind).unwrap_or(unsettled);
                let stored = server.get(&kind.resource(), key).unwrap_or_default();
                workloads.push(Workload {
                    name: Named {
                        kind: kind.resource().kind().into(),
                        key: key.clone(),
                    },
                    standing,
                    reason: reason(standing, state, explanations.remove(key).unwrap_or_default()),
                    counts: state.counts(),
                    status: serde_json::value::to_raw_value(&stored["status"])?,
                });
            }
        }
        Ok(workloads)
    }
}

/// A timeline that follows the server, and what is notified of each write.
fn record(server: &FakeServer) -> (Arc<Mutex<Timeline>>, Arc<Notify>) {
    let start = server.clock().now();
    let timeline = Arc::new(Mutex::new(Timeline::default()));
    let written = Arc::new(Notify::new());
    let observer = timeline.clone();
    let notifier = written.clone();
    server.on_write(move |write| {
        observer.lock().observe(write, start);
        notifier.notify_one();
    });
    (timeline, written)
}

fn reason(standing: Standing, state: &WorkloadState, mut why: Explanation) -> Option<String> {
    if standing.is_good() {
        return None;
    }
    if standing == Standing::Failed {
        return state
            .true_conditions()
            .last()
            .map(|condition| condition.message.clone());
    }
    // The last warning then says whose Job it is.
    if state.names_a_manager()
        && let Some(foreign) = why.warnings.pop()
    {
        return Some(foreign);
    }
    let next = why.next.first().map(|next| format!("about to {next}"));
    Some(why.waiting.or(next).unwrap_or(why.state))
}
