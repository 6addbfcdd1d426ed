//! Which workloads `explain` and `wait` are about, by names, kinds, files, labels and a Helm release.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use oarsman_core::ObjectKey;
use oarsman_core::controller::ToExplain;
use oarsman_core::object::{Labels, Meta, Selector};

use super::request::Request;
use crate::LinkedController;
use crate::cli::{WorkloadArgs, dns_name};
use crate::kind::Kind;

/// Helm puts this on all that it installs. Its own records are Secrets, which the role `view` cannot read.
const RELEASE: &str = "meta.helm.sh/release-name";

pub type Id = (Kind, ObjectKey);

pub struct Choice {
    pub kinds: BTreeSet<Kind>,
    /// `None` for all of those kinds.
    pub names: Option<BTreeSet<Id>>,
    /// Whether no kind was asked for by name.
    pub is_of_any_kind: bool,
    /// `None` for all.
    pub namespace: Option<String>,
    labels: Selector,
    release: Option<String>,
}

impl Choice {
    pub fn new(args: &WorkloadArgs, linked: &[LinkedController], default_namespace: &str) -> Result<Self> {
        let namespace = args.namespace.as_deref().unwrap_or(default_namespace);
        let every_kind: Vec<_> = linked.iter().map(|one| one.kind).collect();
        let mut names = BTreeSet::new();
        let mut kinds = BTreeSet::new();
        match Request::parse(&args.workloads, &every_kind)? {
            _ if !args.filename.is_empty() => names = named_in_files(args, namespace)?,
            Request::Kinds(asked) => kinds = asked,
            Request::Names(_) if args.all_namespaces => {
                bail!("a name needs its namespace; use -n in place of -A, or give the kind alone")
            }
            Request::Names(_) if args.selector.is_some() || args.release.is_some() => {
                bail!("a name cannot go with -l or --release; give the kind alone")
            }
            Request::Names(asked) => {
                for (kind, of_kind) in asked {
                    names.extend(of_kind.into_iter().map(|name| (kind, ObjectKey::new(namespace, name))));
                }
            }
        }
        kinds.extend(names.iter().map(|(kind, _)| *kind));
        Ok(Self {
            kinds,
            is_of_any_kind: names.is_empty() && (args.workloads.is_empty() || args.workloads == ["all"]),
            names: (!names.is_empty()).then_some(names),
            namespace: (!args.all_namespaces).then(|| namespace.into()),
            labels: args.selector.clone().unwrap_or_default(),
            release: args.release.clone(),
        })
    }

    /// Files can name several namespaces, and the credential may not reach beyond those.
    pub fn scopes(&self) -> Vec<ToExplain> {
        let Some(names) = &self.names else {
            return vec![self.namespace.clone().map_or(ToExplain::All, ToExplain::Namespace)];
        };
        let namespaces: BTreeSet<_> = names.iter().map(|(_, key)| key.namespace()).collect();
        namespaces
            .into_iter()
            .map(|name| ToExplain::Namespace(name.into()))
            .collect()
    }

    pub fn includes(&self, kind: Kind, meta: &Meta, annotations: &Labels) -> bool {
        let is_named = self
            .names
            .as_ref()
            .is_none_or(|names| names.contains(&(kind, meta.key.clone())));
        let is_in_release = self.release.is_none() || annotations.get(RELEASE) == self.release.as_deref();
        is_named && is_in_release && self.labels.matches(&meta.labels)
    }

    pub fn nothing_matches(&self) -> String {
        let is_narrowed = self.release.is_some() || !self.labels.is_empty();
        let none = if is_narrowed { "none that match" } else { "none" };
        match &self.namespace {
            Some(namespace) => format!("are {none} in namespace {namespace}; choose another with -n, or all with -A"),
            None => format!("are {none}"),
        }
    }
}

fn named_in_files(args: &WorkloadArgs, namespace: &str) -> Result<BTreeSet<Id>> {
    let mut names = BTreeSet::new();
    for path in &args.filename {
        for object in oarsman_simulate::objects_in(path, namespace)? {
            let Some(kind) = Kind::named(&object.kind) else {
                continue;
            };
            let is_valid = dns_name(object.key.name()).is_ok() && dns_name(object.key.namespace()).is_ok();
            ensure!(
                is_valid,
                "{}: {:?} is no {}'s name",
                path.display(),
                object.key.to_string(),
                object.kind
            );
            names.insert((kind, object.key));
        }
    }
    ensure!(!names.is_empty(), "the files hold no workload");
    Ok(names)
}
