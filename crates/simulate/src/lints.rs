//! What a manifest asks for that the simulation will not do.

use std::collections::BTreeMap;
use std::ops::Range;

use oarsman_backend_fake::enforces_limit;
use oarsman_core::ResourceType;
use oarsman_core::controller::is_option;

use crate::error::Error;
use crate::kind::Kind;
use crate::manifest::{Manifest, Source};
use crate::outline::CompletionMode;
use crate::script::{PREFIX, directives};

/// An opt-in annotation, with a kind that reads it.
pub type KindOption = (ResourceType, &'static str);

struct Linter<'a> {
    manifest: &'a Manifest,
    warnings: Vec<String>,
}

/// Returns the warnings, or the first fault that makes a run pointless.
pub fn check(manifest: &Manifest, options: &[KindOption]) -> Result<Vec<String>, Error> {
    let mut linter = Linter {
        manifest,
        warnings: Vec::new(),
    };
    linter.check_template()?;
    linter.check_quota();
    if let Some(kind) = manifest.kind {
        linter.check_workload(kind, options);
    }
    linter.check_directives()?;
    Ok(linter.warnings)
}

/// A warning for each workload that is applied over an export with no record of its last manifest.
pub fn guesses<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> Vec<String> {
    let why =
        "its export does not record what was last applied, so all that this lacks counts as removed; --live knows";
    let mut latest = BTreeMap::new();
    let mut warnings = Vec::new();
    for manifest in manifests.filter(|manifest| manifest.kind.is_some()) {
        let earlier = latest.insert((&manifest.resource, &manifest.key), &manifest.source);
        if matches!((earlier, &manifest.source), (Some(Source::Guessed(_)), Source::Written)) {
            warnings.push(format!("Warning: {}", manifest.fault("spec", why)));
        }
    }
    warnings
}

impl Linter<'_> {
    /// The fake server lets these two kinds go without.
    fn check_template(&self) -> Result<(), Error> {
        let field = match self.manifest.kind {
            Some(Kind::Deployment) => "template",
            Some(Kind::CronJob) => "jobTemplate",
            _ => return Ok(()),
        };
        if self.manifest.body["spec"][field].is_null() {
            return Err(self.manifest.fault(&format!("spec.{field}"), "is required"));
        }
        Ok(())
    }

    fn check_quota(&mut self) {
        for name in self
            .manifest
            .outline
            .spec
            .hard
            .keys()
            .filter(|name| !enforces_limit(name))
        {
            self.warn(
                &format!("spec.hard.{name}"),
                "ignored; only limits on pods, CPU and memory are simulated",
            );
        }
        for field in ["scopes", "scopeSelector"] {
            if !self.manifest.body["spec"][field].is_null() {
                self.warn(
                    &format!("spec.{field}"),
                    "ignored with the whole quota; scopes are not simulated",
                );
            }
        }
    }

    fn check_workload(&mut self, kind: Kind, options: &[KindOption]) {
        const NO_SUCH_OPTION: &str = "ignored; this kind has no such option";
        let outline = &self.manifest.outline;
        let is_meant_as_option = |name: &&String| name.starts_with("oarsman/") && !name.starts_with(PREFIX);
        let takes = |name: &str, kind: Kind| {
            let reader = kind.child().unwrap_or(kind);
            let mut known = options.iter().filter(|(resource, _)| *resource == reader.resource());
            known.any(|(_, option)| is_option(name, option))
        };
        let misplaced = "ignored; it belongs on the workload, not on its pod template";
        let (pod_path, pod_metadata) = self.manifest.pod_metadata();
        let places = [
            ("metadata", &outline.metadata, Some(kind)),
            ("spec.jobTemplate.metadata", &outline.job_metadata, Some(Kind::Job)),
            (pod_path.as_str(), pod_metadata, None),
        ];
        for (path, metadata, read_by) in places {
            if read_by.is_some() {
                for directive in directives(&metadata.annotations) {
                    let field = format!("{path}.annotations.{}", directive.annotation);
                    self.warn(&field, "ignored; it belongs on the pod template");
                }
            }
            for name in metadata.annotations.keys().filter(is_meant_as_option) {
                if !read_by.is_some_and(|kind| takes(name, kind)) {
                    let why = if takes(name, kind) { misplaced } else { NO_SUCH_OPTION };
                    self.warn(&format!("{path}.annotations.{name}"), why);
                }
            }
        }
        if outline.spec.template.spec.active_deadline_seconds.is_some() {
            self.warn(
                &format!("{}.template.spec.activeDeadlineSeconds", self.manifest.spec_path()),
                "ignored; the kubelet's deadline for a pod is not simulated",
            );
        }
    }

    fn check_directives(&mut self) -> Result<(), Error> {
        let (path, metadata) = self.manifest.pod_metadata();
        let indexes = self.indexes();
        for directive in directives(&metadata.annotations) {
            let field = format!("{path}.annotations.{}", directive.annotation);
            directive.check().map_err(|why| self.manifest.fault(&field, &why))?;
            if let Some((_, index)) = directive.annotation.split_once('.')
                && !index
                    .parse()
                    .is_ok_and(|number: i64| indexes.contains(&number) && number.to_string() == index)
            {
                self.warn(&field, "ignored; no pod has that index");
            }
        }
        Ok(())
    }

    /// The ordinals or completion indexes of its pods.
    fn indexes(&self) -> Range<i64> {
        let spec = &self.manifest.outline.spec;
        if self.manifest.kind == Some(Kind::StatefulSet) {
            return spec.ordinals.start..spec.ordinals.start + spec.replicas.unwrap_or(1);
        }
        if spec.completion_mode == CompletionMode::Indexed {
            0..spec.completions.unwrap_or(0)
        } else {
            0..0
        }
    }

    fn warn(&mut self, field: &str, why: &str) {
        self.warnings
            .push(format!("Warning: {}", self.manifest.fault(field, why)));
    }
}
