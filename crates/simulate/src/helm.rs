//! The order in which Helm would apply a file: hooks by phase and weight, and deleting what an upgrade drops.
//!
//! A file with no sign of Helm is applied from top to bottom, and deletes nothing.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::manifest::Manifest;

pub const HOOK: &str = "helm.sh/hook";
const WEIGHT: &str = "helm.sh/hook-weight";
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// `helm template` writes this, the chart's name and the template's path above each object.
const SOURCE: &str = "# Source: ";
const PHASES: [&str; 4] = ["pre-install", "post-install", "pre-upgrade", "post-upgrade"];

pub struct File {
    pub name: String,
    pub manifests: Vec<Manifest>,
    pub origin: Origin,
}

/// What a file shows of the release that it belongs to.
#[derive(Default)]
pub struct Origin {
    /// Only if the file is all of a release, and not one template of it, as `--output-dir` writes them.
    chart: Option<String>,
    /// The paths of the templates that it was made from.
    sources: BTreeSet<String>,
    instance: Option<String>,
    /// Those that its objects name.
    namespaces: BTreeSet<String>,
    has_helms_marks: bool,
    /// The kinds and names of all its objects, simulated or not.
    objects: BTreeSet<String>,
}

pub enum Step<'a> {
    Apply(&'a Manifest),
    /// Replaces an earlier object of its name. The steps after a Job wait until that has completed.
    Hook(&'a Manifest),
    /// Deletes the object if this is the manifest that was last applied to it.
    Delete(&'a Manifest),
}

impl Origin {
    pub fn of_text(file: &str, text: &str) -> Self {
        let sources = text.lines().filter_map(|line| line.strip_prefix(SOURCE)).map(str::trim);
        let whole = sources
            .clone()
            .next()
            .filter(|source| !Path::new(file).ends_with(source));
        Self {
            chart: whole.and_then(|source| Some(source.split_once('/')?.0.into())),
            sources: sources.map(String::from).collect(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, object: &Value) {
        let metadata = &object["metadata"];
        let labels = &metadata["labels"];
        self.objects.insert(format!(
            "{} {} {}",
            object["kind"], metadata["namespace"], metadata["name"]
        ));
        self.namespaces.extend(metadata["namespace"].as_str().map(String::from));
        self.has_helms_marks |= labels["app.kubernetes.io/managed-by"] == "Helm"
            || labels["heritage"] == "Helm"
            || labels["helm.sh/chart"].is_string()
            || metadata["annotations"][HOOK].is_string();
        if self.instance.is_none() {
            let instance = labels["app.kubernetes.io/instance"].as_str();
            self.instance = instance.or(labels["release"].as_str()).map(String::from);
        }
    }

    pub fn is_whole_release(&self) -> bool {
        self.chart.is_some()
    }

    /// The release's name, by convention.
    pub fn instance(&self) -> Option<&str> {
        self.instance.as_deref()
    }

    /// Names do not tell the next version of a release from another part of it, but a shared object or template does.
    fn upgrades(&self, earlier: &Self) -> bool {
        let has_other_name = self.instance.is_some() && earlier.instance.is_some() && self.instance != earlier.instance;
        let name_namespaces = !self.namespaces.is_empty() && !earlier.namespaces.is_empty();
        if has_other_name || name_namespaces && self.namespaces.is_disjoint(&earlier.namespaces) {
            return false;
        }
        let shares_an_object = !self.objects.is_disjoint(&earlier.objects);
        if self.chart.is_some() && earlier.chart.is_some() {
            return self.chart == earlier.chart && (shares_an_object || !self.sources.is_disjoint(&earlier.sources));
        }
        self.has_helms_marks && earlier.has_helms_marks && shares_an_object
    }
}

/// Whether it is a bare Pod that Helm would wait for.
pub fn is_pod_hook(manifest: &Manifest) -> bool {
    is_hook(manifest) && manifest.resource == oarsman_core::ResourceType::POD
}

/// Whether it is a hook that no install or upgrade runs, such as a test.
pub fn is_never_run(manifest: &Manifest) -> bool {
    is_hook(manifest) && !PHASES.iter().any(|phase| runs_in(manifest, phase))
}

/// The steps of each file. One that has a workload which `is_running` already is an upgrade.
pub fn steps(files: &[File], is_running: impl Fn(&Manifest) -> bool) -> Vec<Vec<Step<'_>>> {
    // The files of each release so far, oldest first.
    let mut releases: Vec<Vec<&File>> = Vec::new();
    let mut all = Vec::new();
    for file in files {
        let is_upgraded = |release: &Vec<&File>| release.last().is_some_and(|last| file.origin.upgrades(&last.origin));
        let upgraded = releases.iter().position(is_upgraded);
        let mut release = upgraded.map(|position| releases.remove(position)).unwrap_or_default();
        let is_new = release.is_empty() && !file.manifests.iter().any(&is_running);
        all.push(steps_of(file, &release, if is_new { "install" } else { "upgrade" }));
        if file.origin.chart.is_some() || file.origin.has_helms_marks {
            release.push(file);
            releases.push(release);
        }
    }
    all
}

fn steps_of<'a>(file: &'a File, earlier: &[&'a File], action: &str) -> Vec<Step<'a>> {
    let mut steps = hooks(file, &format!("pre-{action}"));
    let ordinary = file.manifests.iter().filter(|manifest| !is_hook(manifest));
    steps.extend(ordinary.map(Step::Apply));
    steps.extend(dropped(earlier, file).into_iter().map(Step::Delete));
    steps.extend(hooks(file, &format!("post-{action}")));
    steps
}

fn hooks<'a>(file: &'a File, phase: &str) -> Vec<Step<'a>> {
    // Helm takes a weight that is no number for 0.
    let weight = |hook: &Manifest| annotation(hook, WEIGHT).and_then(|text| text.parse::<i64>().ok());
    let mut hooks: Vec<_> = file.manifests.iter().filter(|one| runs_in(one, phase)).collect();
    hooks.sort_by_key(|hook| (weight(hook).unwrap_or(0), hook.key.name()));
    hooks.into_iter().map(Step::Hook).collect()
}

/// From every earlier file, since the last may have ended at a hook before it deleted anything.
fn dropped<'a>(earlier: &[&'a File], later: &'a File) -> Vec<&'a Manifest> {
    let identity = |manifest: &'a Manifest| (&manifest.resource, &manifest.key);
    let remaining: BTreeSet<_> = later.manifests.iter().map(identity).collect();
    let is_kept = |manifest: &'a Manifest| {
        is_hook(manifest)
            || annotation(manifest, RESOURCE_POLICY) == Some("keep")
            || remaining.contains(&identity(manifest))
    };
    let manifests = earlier.iter().flat_map(|file| &file.manifests);
    manifests.filter(|manifest| !is_kept(manifest)).collect()
}

fn annotation<'a>(manifest: &'a Manifest, name: &str) -> Option<&'a str> {
    manifest
        .outline
        .metadata
        .annotations
        .get(name)
        .map(|value| value.trim())
}

pub fn is_hook(manifest: &Manifest) -> bool {
    annotation(manifest, HOOK).is_some()
}

fn runs_in(manifest: &Manifest, phase: &str) -> bool {
    let mut phases = annotation(manifest, HOOK).unwrap_or_default().split(',');
    phases.any(|named| named.trim().eq_ignore_ascii_case(phase))
}
