//! From a pod's JSON or protobuf straight to the slim view.

use std::time::Duration;

use tracing::warn;

use super::wire::{Condition, ContainerStatus, RawPod, Run, Spec, State, Status};
use super::{Annotations, JobAnnotations, Pending, Phase, Pod, annotation};
use crate::cache::{Cached, FromProtobuf};
use crate::internal::{Interner, Meta, RawMeta, Time, length};

impl Cached for Pod {
    const FROM_PROTOBUF: Option<FromProtobuf<Self>> = Some(|message, interner| {
        Ok(message.read().or_else(|_| RawMeta::of_message(message).map(RawPod::unreadable))?.slim(interner))
    });

    fn decode(json: &[u8], interner: &mut Interner) -> Result<Self, serde_json::Error> {
        Ok(serde_json::from_slice(json).or_else(|_| RawMeta::of(json).map(RawPod::unreadable))?.slim(interner))
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn is_settled(&self) -> bool {
        self.is_terminal() && !self.meta.tracked
    }
}

impl<'a> RawPod<'a> {
    /// A pod that we cannot read still exists. Dropping it would get it a replacement.
    fn unreadable(metadata: RawMeta<'a>) -> Self {
        let object = format!("{}/{}", &*metadata.namespace, &*metadata.name);
        warn!(kind = "Pod", object, "cannot decode the pod's spec or status; treating its phase as Unknown");
        Self { metadata, status: Status { phase: Phase::Unknown, ..Status::default() }, spec: Spec::default() }
    }

    fn slim(&self, interner: &mut Interner) -> Pod {
        let status = &self.status;
        let ready = self.condition("Ready");
        let ended = status.phase == Phase::Failed || self.metadata.deletion_timestamp.is_some();
        let conditions = status.conditions.iter().filter(|_| ended).map(|one| (&*one.r#type, &*one.status));
        let claims = self.spec.volumes.iter();
        let claims = claims.filter_map(|one| Some((&*one.name, &*one.persistent_volume_claim.as_ref()?.claim_name)));
        let exits = self.all_containers().filter_map(|one| Some((&one.name, one.state.terminated.as_ref()?.exit_code)));
        let restarts = |container: &ContainerStatus| container.restart_count;
        let regular = &status.container_statuses;
        let has_started = !regular.is_empty() && regular.iter().all(ContainerStatus::has_run);
        Pod {
            meta: self.metadata.slim(interner),
            annotations: self.annotations(interner),
            node: (!self.spec.node_name.is_empty()).then(|| interner.str(&self.spec.node_name)),
            claims: interner.labels(claims),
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
            conditions: interner.labels(conditions),
            exits: exits.filter(|exit| exit.1 != 0).map(|(name, code)| (interner.str(name), code)).collect(),
            explanation: self.explanation().map(|text| interner.str(&text)),
            pending: (status.phase == Phase::Pending && !has_started).then(|| Box::new(self.pending())),
        }
    }

    fn annotations(&self, interner: &mut Interner) -> Annotations {
        let annotations = &self.metadata.annotations;
        let number = |key| annotations.get(key).and_then(|value| value.parse::<i32>().ok());
        let count = |key| number(key).and_then(|value| u32::try_from(value).ok());
        Annotations {
            deletion_cost: number(annotation::DELETION_COST).unwrap_or(0),
            job: JobAnnotations {
                index: count(annotation::COMPLETION_INDEX),
                failures: count(annotation::INDEX_FAILURES).unwrap_or(0),
                ignored_failures: count(annotation::INDEX_IGNORED_FAILURES).unwrap_or(0),
                managed_by: annotations.get(annotation::MANAGED_BY).map(|name| interner.str(name)),
            },
        }
    }

    fn finished(&self) -> Time {
        let (meta, regular) = (&self.metadata, &self.status.container_statuses);
        let ends = regular.iter().chain(self.sidecars()).map(|one| one.state.terminated.as_ref()?.finished_at);
        let last_end = ends.into_iter().try_fold(Time::default(), |latest, end| Some(latest.max(end?)));
        let grace = Duration::from_secs(meta.deletion_grace_period_seconds.max(0).unsigned_abs());
        (last_end.filter(|_| !regular.is_empty()))
            .or_else(|| self.condition("Ready").filter(|ready| &*ready.status == "False")?.last_transition_time)
            .or(meta.deletion_timestamp.map(|deadline| deadline - grace))
            .or(meta.creation_timestamp)
            .unwrap_or_default()
    }

    fn explanation(&self) -> Option<String> {
        let waiting = || {
            let runs = self.all_containers().filter_map(|container| container.state.waiting.as_ref());
            runs.min_by_key(|run| &*run.reason == "PodInitializing").map(|run| (&run.reason, &run.message))
        };
        let unscheduled = self.condition("PodScheduled").filter(|scheduled| &*scheduled.status == "False");
        let (reason, message) = match self.status.phase {
            Phase::Failed => (&self.status.reason, &self.status.message),
            Phase::Pending => unscheduled.map(|why| (&why.reason, &why.message)).or_else(waiting)?,
            Phase::Running => waiting()?,
            _ => return None,
        };
        let parts: Vec<&str> = [&**reason, &**message].into_iter().filter(|part| !part.is_empty()).collect();
        (!parts.is_empty()).then(|| parts.join(": ").chars().take(300).collect())
    }

    fn pending(&self) -> Pending {
        let init = &self.status.init_container_statuses;
        let runs = init.iter().filter(|one| !self.is_sidecar(one)).flat_map(ContainerStatus::ended_runs);
        let unrecorded = |one: &ContainerStatus| match self.is_sidecar(one) {
            true => one.has_run(),
            false => {
                one.state.running.is_some() || one.has_run() && length(one.restart_count) >= one.ended_runs().count()
            }
        };
        let scheduled = self.condition("PodScheduled").filter(|scheduled| &*scheduled.status == "True");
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

    fn condition(&self, kind: &str) -> Option<&Condition<'_>> {
        self.status.conditions.iter().find(|condition| &*condition.r#type == kind)
    }

    fn all_containers(&self) -> impl Iterator<Item = &ContainerStatus<'_>> {
        self.status.container_statuses.iter().chain(&self.status.init_container_statuses)
    }

    fn sidecars(&self) -> impl Iterator<Item = &ContainerStatus<'_>> {
        self.status.init_container_statuses.iter().filter(|status| self.is_sidecar(status))
    }

    fn is_sidecar(&self, status: &ContainerStatus) -> bool {
        self.spec.init_containers.iter().any(|one| *one.name == *status.name && &*one.restart_policy == "Always")
    }
}

impl ContainerStatus<'_> {
    fn ended_runs(&self) -> impl Iterator<Item = &Run> {
        self.state.terminated.iter().chain(&self.last_state.terminated)
    }

    fn has_run(&self) -> bool {
        // The kubelet reports a container that it never started as terminated too, but without a start time.
        let ran = |state: &State| state.running.is_some() || state.terminated.as_ref().and_then(Run::started).is_some();
        self.restart_count > 0 || ran(&self.state) || ran(&self.last_state)
    }
}

impl Run {
    fn started(&self) -> Option<Time> {
        self.started_at.filter(|time| *time > Time::default())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(status: Value) -> Pod {
        let metadata =
            json!({"name": "p", "creationTimestamp": at(1), "annotations": {annotation::COMPLETION_INDEX: "-1"}});
        let spec = json!({"initContainers": [{"name": "side", "restartPolicy": "Always"}, {"name": "init"}]});
        let json = json!({"metadata": metadata, "spec": spec, "status": status}).to_string();
        Pod::decode(json.as_bytes(), &mut Interner::default()).unwrap()
    }

    fn at(seconds: i64) -> Time {
        Time::from_seconds(seconds)
    }

    #[test]
    fn the_finish_time_needs_every_container_and_sidecar_to_have_ended() {
        let ended = |name, time| json!({"name": name, "state": {"terminated": {"finishedAt": at(time)}}});
        let unready = json!([{"type": "Ready", "status": "False", "lastTransitionTime": at(3)}]);
        let finished = |regular, init| {
            pod(json!({"conditions": unready, "containerStatuses": [regular], "initContainerStatuses": init})).finished
        };
        assert_eq!(finished(ended("main", 5), json!([ended("side", 7), ended("init", 9)])), at(7));
        assert_eq!(finished(json!({"name": "main"}), json!([ended("side", 7)])), at(3));
        assert_eq!(pod(json!({})).finished, at(1));
    }

    #[test]
    fn a_container_that_never_started_leaves_the_pod_rejected() {
        let failed = |run| pod(json!({"phase": "Failed", "containerStatuses": [{"state": {"terminated": run}}]}));
        assert!(failed(json!({"exitCode": 137, "startedAt": null})).is_rejected());
        assert!(!failed(json!({"exitCode": 137, "startedAt": at(2)})).is_rejected());
    }

    #[test]
    fn a_pending_pod_says_whether_it_records_all_its_init_time() {
        let ended = json!({"terminated": {"startedAt": at(2), "finishedAt": at(5)}});
        for (init, expected) in [
            (json!({"name": "init", "state": ended}), (3, false)),
            (json!({"name": "init", "state": ended, "lastState": ended, "restartCount": 1}), (6, false)),
            (json!({"name": "init", "state": ended, "lastState": ended, "restartCount": 2}), (6, true)),
            (json!({"name": "init", "state": {"running": {}}}), (0, true)),
            (json!({"name": "side", "lastState": ended}), (0, true)),
            (json!({"name": "side"}), (0, false)),
        ] {
            let pending = pod(json!({"initContainerStatuses": [init]})).pending.unwrap();
            assert_eq!((pending.init_time.as_secs(), pending.has_unrecorded_runs), expected, "{init}");
        }
    }

    #[test]
    fn a_pod_is_still_pending_until_every_container_has_run() {
        let is_pending = |containers| pod(json!({"containerStatuses": containers})).pending.is_some();
        let (ran, waits) = (json!({"state": {"running": {}}}), json!({"state": {"waiting": {}}}));
        assert_eq!([json!([]), json!([ran, waits]), json!([ran, ran])].map(is_pending), [true, true, false]);
    }

    #[test]
    fn a_running_pod_says_why_its_container_waits() {
        let containers = json!([{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]);
        let pod = pod(json!({"phase": "Running", "containerStatuses": containers}));
        assert_eq!(pod.explanation.as_deref(), Some("CrashLoopBackOff"));
    }

    #[test]
    fn an_unreadable_status_leaves_an_active_pod() {
        let pod = pod(json!({"phase": 7}));
        assert_eq!((pod.phase, pod.is_active(), pod.annotations.job.index), (Phase::Unknown, true, None));
    }
}
