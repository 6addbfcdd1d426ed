//! From a pod's JSON or protobuf straight to the slim view.

use std::time::Duration;

use tracing::warn;

use super::pod::{ContainerRole, Crash, Pending, Phase, Pod};
use super::wire::{Condition, Container, ContainerStatus, RawPod, Run, Spec, State, Status};
use crate::api::ApiError;
use crate::cache::Cached;
use crate::object::protobuf::Message;
use crate::object::size::MEMORY_LIMIT;
use crate::object::{Decoder, Meta, RawMeta, Time, length};

/// The bytes that are kept of each end of a text from a container. A log's tail is as telling as a message's head.
const KEPT_END: usize = 200;

impl Cached for Pod {
    const READS_PROTOBUF: bool = true;

    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        let raw = serde_json::from_slice(json).or_else(|_| RawMeta::of(json).map(RawPod::unreadable))?;
        Ok(raw.slim(decoder))
    }

    fn decode_protobuf(message: &[u8], decoder: &mut Decoder) -> Result<Self, ApiError> {
        let message = Message(message);
        let raw = message
            .read()
            .or_else(|_| RawMeta::of_message(message).map(RawPod::unreadable))?;
        Ok(raw.slim(decoder))
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn is_settled(&self) -> bool {
        self.is_terminal()
    }

    fn looks_like(&self, earlier: &Self) -> bool {
        let mut same = earlier.clone();
        same.meta.version = self.meta.version;
        *self == same
    }
}

impl<'a> RawPod<'a> {
    /// A pod that we cannot read still exists. Dropping it would get it a replacement.
    fn unreadable(metadata: RawMeta<'a>) -> Self {
        let object = format!("{}/{}", &*metadata.namespace, &*metadata.name);
        warn!(
            kind = "Pod",
            object, "cannot decode the pod's spec or status; treating its phase as Unknown"
        );
        Self {
            metadata,
            status: Status {
                phase: Phase::Unknown,
                ..Status::default()
            },
            spec: Spec::default(),
        }
    }

    fn slim(&self, decoder: &mut Decoder) -> Pod {
        let status = &self.status;
        let ready = self.condition("Ready");
        let ended = status.phase == Phase::Failed || self.metadata.deletion_timestamp.is_some();
        let conditions = if ended { &status.conditions[..] } else { &[] };
        let conditions = conditions.iter().map(|one| (&*one.r#type, &*one.status));
        let claims = self.spec.volumes.iter();
        let claims = claims.filter_map(|one| Some((&*one.name, &*one.persistent_volume_claim.as_ref()?.claim_name)));
        let exits = self
            .all_containers()
            .filter_map(|one| Some((&one.name, one.state.terminated.as_ref()?.exit_code)));
        let restarts = |container: &ContainerStatus| container.restart_count;
        let regular = &status.container_statuses;
        let has_started = !regular.is_empty() && regular.iter().all(ContainerStatus::has_run);
        Pod {
            meta: decoder.slim(&self.metadata),
            annotations: decoder.kept_annotations(&self.metadata),
            node: (!self.spec.node_name.is_empty()).then(|| decoder.str(&self.spec.node_name)),
            pinned_node: self.pinned_node().map(|name| decoder.str(name)),
            claims: decoder.labels(claims),
            phase: status.phase,
            ready: ready.is_some_and(|ready| &*ready.status == "True"),
            ready_changed: ready.and_then(|ready| ready.last_transition_time),
            start_time: status.start_time,
            finished: self.finished(),
            has_run: self.all_containers().any(ContainerStatus::has_run),
            worst_restarts: (
                status.container_statuses.iter().map(restarts).max().unwrap_or(0),
                self.sidecars().map(restarts).max().unwrap_or(0),
            ),
            total_restarts: self.all_containers().map(restarts).fold(0, i32::saturating_add),
            conditions: decoder.labels(conditions),
            exits: exits
                .filter(|exit| exit.1 != 0)
                .map(|(name, code)| (decoder.str(name), code))
                .collect(),
            explanation: self.explanation().map(|text| decoder.str(&text)),
            pending: (status.phase == Phase::Pending && !has_started).then(|| Box::new(self.pending())),
            last_crash: self.last_crash(decoder).map(Box::new),
            sizes: self.sizes(decoder),
            unapplied: self.unapplied(decoder).map(Box::new),
        }
    }

    fn pinned_node(&self) -> Option<&str> {
        let required = &self
            .spec
            .affinity
            .node_affinity
            .required_during_scheduling_ignored_during_execution;
        let mut requirements = required.node_selector_terms.iter().flat_map(|term| &term.match_fields);
        let by_name = requirements.find(|one| &*one.key == "metadata.name" && &*one.operator == "In")?;
        match &by_name.values[..] {
            [name] => Some(name),
            _ => None,
        }
    }

    fn last_crash(&self, decoder: &mut Decoder) -> Option<Crash> {
        if self.status.phase == Phase::Succeeded {
            return None;
        }
        let crashes = self
            .all_containers()
            .filter_map(|container| Some((container, container.ended_runs().find(|run| run.exit_code != 0)?)));
        let (container, run) = crashes.max_by_key(|(container, run)| (container.is_down(), run.finished_at))?;
        let is_it = |other: &Container| *other.name == *container.name;
        let role = if self.is_sidecar(container) {
            ContainerRole::Sidecar
        } else if self.spec.init_containers.iter().any(is_it) {
            ContainerRole::Init
        } else {
            ContainerRole::Regular
        };
        let spec = self.containers().find(|other| is_it(other));
        Some(Crash {
            role,
            memory_limit: spec.and_then(|spec| MEMORY_LIMIT.amount(&spec.resources.limits.memory)),
            is_down: container.is_down(),
            container: decoder.str(&container.name),
            code: run.exit_code,
            reason: decoder.str(&short_line(&run.reason)),
            message: decoder.str(&short_line(&run.message)),
        })
    }

    fn finished(&self) -> Time {
        let meta = &self.metadata;
        let regular = &self.status.container_statuses;
        let ends = regular
            .iter()
            .chain(self.sidecars())
            .map(|one| one.state.terminated.as_ref()?.finished_at);
        let last_end = ends
            .into_iter()
            .try_fold(Time::default(), |latest, end| Some(latest.max(end?)));
        let grace = Duration::from_secs(meta.deletion_grace_period_seconds.max(0).unsigned_abs());
        let last_end = if regular.is_empty() { None } else { last_end };
        last_end
            .or_else(|| {
                self.condition("Ready")
                    .filter(|ready| &*ready.status == "False")?
                    .last_transition_time
            })
            .or(meta.deletion_timestamp.map(|deadline| deadline - grace))
            .or(meta.creation_timestamp)
            .unwrap_or_default()
    }

    fn explanation(&self) -> Option<String> {
        let waiting = || {
            let runs = self
                .all_containers()
                .filter_map(|container| container.state.waiting.as_ref());
            runs.min_by_key(|run| &*run.reason == "PodInitializing")
                .map(|run| (&run.reason, &run.message))
        };
        let unscheduled = self
            .condition("PodScheduled")
            .filter(|scheduled| &*scheduled.status == "False");
        let (reason, message) = match self.status.phase {
            Phase::Failed => (&self.status.reason, &self.status.message),
            Phase::Pending => unscheduled.map(|why| (&why.reason, &why.message)).or_else(waiting)?,
            Phase::Running => waiting()?,
            _ => return None,
        };
        let parts: Vec<&str> = [&**reason, &**message]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect();
        (!parts.is_empty()).then(|| parts.join(": ").chars().take(300).collect())
    }

    fn pending(&self) -> Pending {
        let init = &self.status.init_container_statuses;
        let runs = init
            .iter()
            .filter(|one| !self.is_sidecar(one))
            .flat_map(ContainerStatus::ended_runs);
        let unrecorded = |one: &ContainerStatus| {
            if self.is_sidecar(one) {
                return one.has_run();
            }
            one.state.running.is_some() || one.has_run() && length(one.restart_count) >= one.ended_runs().count()
        };
        let scheduled = self
            .condition("PodScheduled")
            .filter(|scheduled| &*scheduled.status == "True");
        Pending {
            gated: !self.spec.scheduling_gates.is_empty(),
            scheduled: scheduled.and_then(|scheduled| scheduled.last_transition_time),
            initializing: (init.iter())
                .any(|one| one.state.running.is_some() && !(self.is_sidecar(one) && one.started == Some(true))),
            init_time: (runs.filter_map(|run| Some(run.finished_at?.since(run.started()?))))
                .fold(Duration::ZERO, Duration::saturating_add),
            has_unrecorded_runs: init.iter().any(unrecorded),
        }
    }

    pub(super) fn condition(&self, kind: &str) -> Option<&Condition<'_>> {
        self.status
            .conditions
            .iter()
            .find(|condition| &*condition.r#type == kind)
    }

    pub(super) fn all_containers(&self) -> impl Iterator<Item = &ContainerStatus<'_>> {
        self.status
            .container_statuses
            .iter()
            .chain(&self.status.init_container_statuses)
    }

    fn sidecars(&self) -> impl Iterator<Item = &ContainerStatus<'_>> {
        self.status
            .init_container_statuses
            .iter()
            .filter(|status| self.is_sidecar(status))
    }

    fn is_sidecar(&self, status: &ContainerStatus) -> bool {
        self.spec
            .init_containers
            .iter()
            .any(|one| *one.name == *status.name && &*one.restart_policy == "Always")
    }
}

impl ContainerStatus<'_> {
    fn ended_runs(&self) -> impl Iterator<Item = &Run<'_>> {
        self.state.terminated.iter().chain(&self.last_state.terminated)
    }

    fn is_down(&self) -> bool {
        (self.state.waiting.as_ref()).is_some_and(|waiting| &*waiting.reason == "CrashLoopBackOff")
            || self.state.terminated.as_ref().is_some_and(|run| run.exit_code != 0)
    }

    fn has_run(&self) -> bool {
        // The kubelet reports a container that it never started as terminated too, but without a start time.
        let ran = |state: &State| state.running.is_some() || state.terminated.as_ref().and_then(Run::started).is_some();
        self.restart_count > 0 || ran(&self.state) || ran(&self.last_state)
    }
}

impl Run<'_> {
    fn started(&self) -> Option<Time> {
        self.started_at.filter(|time| *time > Time::default())
    }
}

pub(super) fn short_line(text: &str) -> String {
    let line = text.trim().replace(char::is_control, " ");
    if line.len() <= 2 * KEPT_END {
        return line;
    }
    let head = &line[..line.floor_char_boundary(KEPT_END)];
    let tail = &line[line.ceil_char_boundary(line.len() - KEPT_END)..];
    format!("{head} … {tail}")
}
