//! Collects the input, and sets up the server, the controllers and the kubelet that it runs on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use oarsman_backend_fake::{FakeServer, Kubelet};
use oarsman_core::object::Time;
use oarsman_core::{ApiError, Client, Controller, Manager, Registry, ResourceType};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::applier::Applier;
use crate::dry_run::DryRun;
use crate::error::Error;
use crate::helm::{self, File, Origin};
use crate::kind::Kind;
use crate::limits::rehearse;
use crate::live::Live;
use crate::manifest::{Manifest, Reader, Reading, limit_ranges};
use crate::run::{Progress, Run};
use crate::script::{Script, ScriptedPod};
use crate::settings::Settings;
use crate::settling::Settling;
use crate::stage::Stage;
use crate::summary::sum_up;
use crate::timeline::Timeline;
use crate::{claims, files, lints, yaml};

const WRITES_BETWEEN_REPORTS: u64 = 1000;
const DEFAULT_NODES: u16 = 3;

type MakeControllers = Box<dyn Fn() -> Vec<Box<dyn Controller>> + Send + Sync>;

/// Files of manifests, and the controllers to run them through.
pub struct Simulation {
    controllers: MakeControllers,
    reader: Reader,
    live: Live,
    options: Vec<lints::KindOption>,
    files: Vec<File>,
    /// Where the objects of each kind and name are.
    namespaces_by_name: BTreeMap<(ResourceType, String), BTreeSet<String>>,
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
            reader: Reader {
                kinds: named.iter().copied().filter(gets_pods).collect(),
                namespace: "default".into(),
                is_live: false,
            },
            live: Live::default(),
            files: Vec::new(),
            namespaces_by_name: BTreeMap::new(),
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

    /// Gives this namespace to the objects that name none, in the files that are added from now on.
    pub fn set_namespace(&mut self, namespace: impl Into<String>) {
        self.reader.namespace = namespace.into();
    }

    /// In place of [`add_path`](Self::add_path): starts from what runs on a cluster, and has that judge each workload of
    /// these paths in a dry run. It stores nothing there. Call it once, and not on paused time.
    pub async fn add_paths_to_live(&mut self, client: &Client, paths: &[PathBuf]) -> Result<(), Error> {
        self.reader.is_live = true;
        for path in paths {
            self.add_path(path)?;
        }
        self.live = Live::read(client, &self.manifests().collect::<Vec<_>>()).await?;
        let mut dry_run = DryRun::new(client, &self.live);
        for file in &mut self.files {
            dry_run.check(file).await?;
        }
        self.warnings.extend(dry_run.warnings);
        Ok(())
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
            match Manifest::read(name, node, &self.reader)? {
                Reading::Simulated(manifest) if helm::is_never_run(&manifest) => {
                    let title = manifest.title();
                    self.skipped_workloads
                        .insert(format!("{title}, a hook that no install or upgrade runs"));
                }
                Reading::Simulated(manifest) => {
                    self.warnings.extend(lints::check(&manifest, &self.options)?);
                    self.warnings.extend(self.second_install(&manifest));
                    if helm::is_pod_hook(&manifest) {
                        let hook = manifest.title();
                        self.warnings
                            .push(format!("The hook {hook} is not waited for, since only hook Jobs are"));
                    }
                    let namesakes = self
                        .namespaces_by_name
                        .entry((manifest.resource.clone(), manifest.key.name().into()));
                    namesakes.or_default().insert(manifest.key.namespace().into());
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
        warnings.extend(lints::guesses(self.manifests()));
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
                kinds: self
                    .reader
                    .kinds
                    .iter()
                    .map(|kind| kind.resource().kind().into())
                    .collect(),
                skipped: self
                    .skipped_workloads
                    .iter()
                    .chain(&self.skipped_kinds)
                    .cloned()
                    .collect(),
            });
        }
        let mut files: Vec<_> = self
            .files
            .iter()
            .zip(helm::steps(&self.files, |manifest| self.live.has(manifest)))
            .collect();
        files.retain(|(_, steps)| !steps.is_empty());
        rehearse(files.iter().flat_map(|(_, steps)| steps))?;

        let mut server = FakeServer::seeded(settings.seed);
        if let Some(start) = settings.start {
            server = server.starting_at(start.into());
        }
        self.add_nodes(&server, settings)?;
        let start = Instant::now();
        let (timeline, written) = self.record(&server, settings);
        self.live.load_into(&server);
        timeline.lock().forget_how_it_began();
        let script = Arc::new(Mutex::new(Script::new(settings.clone(), self.live.uids().clone())));
        let cluster = self.start_cluster(&server, settings, script.clone());
        let mut stage = Stage {
            server: &server,
            settings,
            timeline: &timeline,
            script: &script,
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

    fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.files.iter().flat_map(|file| &file.manifests)
    }

    fn is_empty(&self) -> bool {
        let only_sets_defaults = [ResourceType::NAMESPACE, limit_ranges()];
        self.manifests()
            .all(|manifest| only_sets_defaults.contains(&manifest.resource))
    }

    /// A warning for a workload that names no namespace, if only another one has its namesake.
    fn second_install(&self, manifest: &Manifest) -> Option<String> {
        let Manifest { resource, key, .. } = manifest;
        let namespaces = self.namespaces_by_name.get(&(resource.clone(), key.name().into()))?;
        let other = namespaces
            .first()
            .filter(|_| !manifest.names_its_namespace && !namespaces.contains(key.namespace()))?;
        let why = format!(
            "this installs a second one, in namespace {}; to upgrade the first, pass -n {other}",
            key.namespace()
        );
        Some(format!("Warning: {}", manifest.fault("metadata", &why)))
    }

    fn add_nodes(&self, server: &FakeServer, settings: &Settings) -> Result<(), ApiError> {
        let has = |resource: ResourceType| self.manifests().any(|manifest| manifest.resource == resource);
        let needs_some = has(ResourceType::DAEMON_SET) && !has(ResourceType::NODE) && !self.reader.is_live;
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
    fn start_cluster(&self, server: &FakeServer, settings: &Settings, script: Arc<Mutex<Script>>) -> JoinSet<()> {
        let mut manager = Manager::new(server.clone()).clock(server.clock()).seed(settings.seed);
        // One that has nothing to do would still decode the sets or Jobs of others.
        let is_needed =
            |kind: Kind| kind.child().is_none() || self.manifests().any(|manifest| manifest.kind == Some(kind));
        for controller in (self.controllers)() {
            if Kind::named(&controller.name()).is_none_or(is_needed) {
                manager = manager.controller(controller);
            }
        }
        let kubelet = Kubelet::new(server.clone(), server.clock()).for_any_scheduler();
        let mut tasks = JoinSet::new();
        tasks.spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
        tasks.spawn(kubelet.run(move |pod| {
            script
                .lock()
                .for_pod(&ScriptedPod::deserialize(pod).unwrap_or_default())
        }));
        tasks.spawn(claims::provision(server.clone()));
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
