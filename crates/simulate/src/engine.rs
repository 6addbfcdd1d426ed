//! Collects the input, and sets up the server, the controllers and the kubelet that it runs on.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use oarsman_backend_fake::{FakeServer, Kubelet};
use oarsman_core::object::Time;
use oarsman_core::{ApiError, Controller, Manager, Registry, ResourceType};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::applier::Applier;
use crate::error::Error;
use crate::helm::{self, File, Origin};
use crate::kind::Kind;
use crate::limits::rehearse;
use crate::manifest::{Manifest, Reading};
use crate::run::{Progress, Run};
use crate::script::{Script, ScriptedPod};
use crate::settings::Settings;
use crate::settling::Settling;
use crate::stage::Stage;
use crate::summary::sum_up;
use crate::timeline::Timeline;
use crate::{files, lints, yaml};

const WRITES_BETWEEN_REPORTS: u64 = 1000;
const DEFAULT_NODES: u16 = 3;

type MakeControllers = Box<dyn Fn() -> Vec<Box<dyn Controller>> + Send + Sync>;

/// Files of manifests, and the controllers to run them through.
pub struct Simulation {
    controllers: MakeControllers,
    /// The kinds that those controllers run.
    kinds: Vec<Kind>,
    options: Vec<lints::KindOption>,
    files: Vec<File>,
    warnings: Vec<String>,
    skipped_kinds: BTreeSet<String>,
    skipped_workloads: BTreeSet<String>,
    report_progress: Arc<dyn Fn(Progress) + Send + Sync>,
}

impl Simulation {
    /// `controllers` makes the controllers, and is called more than once. Workloads that they cannot run are skipped.
    pub fn new(controllers: impl Fn() -> Vec<Box<dyn Controller>> + Send + Sync + 'static) -> Self {
        let named: Vec<_> = controllers()
            .iter()
            .filter_map(|one| Kind::named(&one.name()))
            .collect();
        let gets_pods = |kind: &Kind| kind.child().is_none_or(|child| named.contains(&child));
        Self {
            options: controllers().iter().flat_map(Controller::options).collect(),
            controllers: Box::new(controllers),
            kinds: named.iter().copied().filter(gets_pods).collect(),
            files: Vec::new(),
            warnings: Vec::new(),
            skipped_kinds: BTreeSet::new(),
            skipped_workloads: BTreeSet::new(),
            report_progress: Arc::new(drop),
        }
    }

    /// Has `report` called now and then during a long run.
    pub fn on_progress(&mut self, report: impl Fn(Progress) + Send + Sync + 'static) {
        self.report_progress = Arc::new(report);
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
        let mut file = File {
            name: name.into(),
            manifests: Vec::new(),
            origin: Origin::of_text(name, text),
        };
        for node in documents.into_iter().flat_map(yaml::Node::objects) {
            file.origin.add(&node.value());
            match Manifest::read(name, node, &self.kinds)? {
                Reading::Simulated(manifest) if helm::is_never_run(&manifest) => {
                    let title = manifest.title();
                    self.skipped_workloads
                        .insert(format!("{title}, a hook that no install or upgrade runs"));
                }
                Reading::Simulated(manifest) => {
                    self.warnings.extend(lints::check(&manifest, &self.options)?);
                    if helm::is_pod_hook(&manifest) {
                        let hook = manifest.title();
                        self.warnings
                            .push(format!("The hook {hook} is not waited for, since only hook Jobs are"));
                    }
                    file.manifests.push(*manifest);
                }
                Reading::Skipped(kind) => _ = self.skipped_kinds.insert(kind),
                Reading::SkippedWorkload(title) => _ = self.skipped_workloads.insert(title),
            }
        }
        self.files.push(file);
        Ok(())
    }

    /// What the input asks for that will not be simulated, as lines for the user.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.clone();
        if self.is_empty() {
            return warnings;
        }
        warnings.extend(
            self.skipped_workloads
                .iter()
                .map(|title| format!("Not simulated: {title}")),
        );
        if !self.skipped_kinds.is_empty() {
            let kinds: Vec<_> = self.skipped_kinds.iter().map(String::as_str).collect();
            warnings.push(format!("Skipped, since they are not simulated: {}", kinds.join(", ")));
        }
        warnings
    }

    /// Checks the whole input, and then runs it. The same input and settings give the same result.
    pub async fn run(&self, settings: &Settings) -> Result<Run, Error> {
        if self.is_empty() {
            return Err(Error::Empty {
                kinds: self.kinds.iter().map(|kind| kind.resource().kind().into()).collect(),
                skipped: self
                    .skipped_workloads
                    .iter()
                    .chain(&self.skipped_kinds)
                    .cloned()
                    .collect(),
            });
        }
        let mut files: Vec<_> = self.files.iter().zip(helm::steps(&self.files)).collect();
        files.retain(|(_, steps)| !steps.is_empty());
        rehearse(files.iter().flat_map(|(_, steps)| steps))?;

        let mut server = FakeServer::seeded(settings.seed);
        if let Some(start) = settings.start {
            server = server.starting_at(start.into());
        }
        self.add_nodes(&server, settings)?;
        let start = Instant::now();
        let (timeline, written) = self.record(&server, settings);
        let cluster = self.start_cluster(&server, settings);
        let mut stage = Stage {
            server: &server,
            settings,
            timeline: &timeline,
            settling: Settling::new(&timeline, &written, start + settings.time_allowed()),
            applier: Applier::default(),
            start,
            omissions: Vec::new(),
        };
        let unsettled = stage.play(&files).await?;
        drop(cluster);

        let elapsed = start.elapsed();
        let omissions = stage.omissions;
        let blank = Timeline::new(Time::default(), settings.cron_zone.clone());
        let timeline = std::mem::replace(&mut *timeline.lock(), blank);
        let mut workloads = Vec::new();
        for controller in (self.controllers)() {
            workloads.extend(sum_up(&*controller, &server, &timeline, &unsettled).await?);
        }
        Ok(Run {
            entries: timeline.entries,
            workloads,
            elapsed,
            omissions,
        })
    }

    fn is_empty(&self) -> bool {
        self.files.iter().all(|file| file.manifests.is_empty())
    }

    fn add_nodes(&self, server: &FakeServer, settings: &Settings) -> Result<(), ApiError> {
        let has = |resource: ResourceType| {
            let mut manifests = self.files.iter().flat_map(|file| &file.manifests);
            manifests.any(|manifest| manifest.resource == resource)
        };
        let needs_some = has(ResourceType::DAEMON_SET) && !has(ResourceType::NODE);
        for number in 1..=settings.nodes.unwrap_or(if needs_some { DEFAULT_NODES } else { 0 }) {
            let name = format!("node-{number}");
            let labels =
                json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"});
            server.create(
                &ResourceType::NODE,
                json!({"metadata": {"name": name, "labels": labels}}),
            )?;
        }
        Ok(())
    }

    /// The controllers and the kubelet run until the result is dropped.
    fn start_cluster(&self, server: &FakeServer, settings: &Settings) -> JoinSet<()> {
        let mut manager = Manager::new(server.clone()).clock(server.clock()).seed(settings.seed);
        // One that has nothing to do would still decode the sets or Jobs of others.
        let is_needed = |kind: Kind| {
            let mut manifests = self.files.iter().flat_map(|file| &file.manifests);
            kind.child().is_none() || manifests.any(|manifest| manifest.kind == Some(kind))
        };
        for controller in (self.controllers)() {
            if Kind::named(&controller.name()).is_none_or(is_needed) {
                manager = manager.controller(controller);
            }
        }
        let mut script = Script::new(settings.clone());
        let kubelet = Kubelet::new(server.clone(), server.clock());
        let mut tasks = JoinSet::new();
        tasks.spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
        tasks.spawn(kubelet.run(move |pod| script.for_pod(&ScriptedPod::deserialize(pod).unwrap_or_default())));
        tasks
    }

    /// A timeline that follows the server, and what is notified of each write.
    fn record(&self, server: &FakeServer, settings: &Settings) -> (Arc<Mutex<Timeline>>, Arc<Notify>) {
        let timeline = Arc::new(Mutex::new(Timeline::new(
            server.clock().now(),
            settings.cron_zone.clone(),
        )));
        let written = Arc::new(Notify::new());
        let observer = timeline.clone();
        let notifier = written.clone();
        let report_progress = self.report_progress.clone();
        let mut writes = 0;
        server.on_write(move |write| {
            let mut timeline = observer.lock();
            timeline.observe(write);
            notifier.notify_one();
            writes += 1;
            if writes % WRITES_BETWEEN_REPORTS == 0 {
                report_progress(Progress {
                    elapsed: timeline.elapsed(),
                    pods_created: timeline.pods_created,
                });
            }
        });
        (timeline, written)
    }
}
