//! One pod for each node: what the unsteady nodes need, whatever the strategy, and how they count.

use std::collections::BTreeSet;
use std::sync::Arc;

use oarsman_core::controller::Event;
use oarsman_core::object::{Str, Time, counter};
use oarsman_core::pods::{Damper, Pod, resize};

use crate::hold::{Cause, Wait};
use crate::node_pods::NodePods;
use crate::node_table::{Entry, NodeTable};
use crate::placement::{Fit, Obstacle};
use crate::set::{DaemonSet, RESIZE, Status};
use crate::target::Target;

/// What one sync does, and what it has found.
#[derive(Default)]
pub struct Work {
    /// The nodes that get a pod.
    pub creates: Vec<Str>,
    pub deletes: Vec<(Arc<Pod>, Reason)>,
    /// New pods that get the template generation.
    pub relabel: Vec<Arc<Pod>>,
    pub resizes: Vec<resize::Step>,
    pub warnings: Vec<Event>,
    pub waits: Vec<Wait>,
    pub wake_at: Option<Time>,
    pub progress: Progress,
    /// Whether upstream counts some node by a pod that is stopping, or by another of its pods.
    pub counts_otherwise: bool,
}

/// Why a pod is deleted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Ended,
    Surplus,
    Unwanted,
    /// It will never get a node.
    Unschedulable,
    Outdated,
}

/// The unsteady nodes, as a rollout sees them.
#[derive(Default)]
pub struct Progress {
    /// Old pods that are alone on a wanted node, and are not ready.
    pub unready: Vec<OldPod>,
    /// Likewise the ready ones that are being resized.
    pub resizing: Vec<OldPod>,
    /// Likewise the others that are ready, and not yet available.
    pub ready: Vec<OldPod>,
    /// Likewise the available ones, where the node is unsteady for another pod's sake.
    pub available: Vec<OldPod>,
    /// Old pods on nodes that will get no other.
    pub kept: Vec<OldPod>,
    /// Nodes that spend `maxUnavailable`: wanted ones with no pod that serves, and others whose new pod is not available.
    pub down: usize,
    /// Nodes that have begun to change their pod, and have no available new one.
    pub updating: usize,
    /// Nodes that will get no other pod, and are still stopping theirs.
    pub stopping_kept: usize,
    /// Nodes whose old pod stays beside a new one that is not available.
    pub surging: usize,
    /// Nodes that are not wanted, and have an available pod.
    pub serving_unwanted: usize,
    /// Nodes that are not wanted, and that upstream would count as down.
    pub excused: usize,
}

pub type OldPod = (Str, Arc<Pod>);

impl Progress {
    /// Of wanted nodes and of others.
    pub fn old_pods(&self) -> impl Iterator<Item = (&Str, &Arc<Pod>)> {
        self.wanted_old_pods()
            .chain(self.kept.iter().map(|(node, pod)| (node, pod)))
    }

    pub fn wanted_old_pods(&self) -> impl Iterator<Item = (&Str, &Arc<Pod>)> {
        let lists = [&self.unready, &self.resizing, &self.ready, &self.available];
        lists.into_iter().flatten().map(|(node, pod)| (node, pod))
    }
}

pub struct Planner<'a> {
    pub set: &'a DaemonSet,
    pub target: &'a Target,
    pub table: &'a NodeTable,
    pub damper: &'a Damper<Str>,
    /// The nodes that have a pod of an earlier set of this name.
    pub occupied: &'a BTreeSet<Str>,
    pub now: Time,
    pub work: Work,
}

impl Planner<'_> {
    /// Returns the counts, as they are before this sync's writes.
    pub fn tend_nodes(&mut self) -> Status {
        let steady = counter(self.table.steady_count());
        let mut status = Status {
            desired_number_scheduled: steady,
            current_number_scheduled: steady,
            number_ready: steady,
            number_available: steady,
            updated_number_scheduled: steady - counter(self.table.old_pods().len()),
            ..Status::default()
        };
        for (name, entry) in self.table.unsteady() {
            let pods = NodePods::of(&entry.pods, self.target, self.set.spec.surges());
            self.count(entry.node.fit, &pods, &mut status);
            self.tend(name, entry, &pods);
        }
        status.number_unavailable = status.desired_number_scheduled - status.number_available;
        status
    }

    pub fn is_available(&self, pod: &Pod) -> bool {
        pod.is_active() && pod.is_available(self.set.spec.min_ready(), self.now)
    }

    /// Says whether another pod on this node would be wasted too soon after the last, and notes that.
    pub fn must_wait(&mut self, node: &Str) -> bool {
        let Some((damping, until)) = self.damper.delay_of(node, self.now) else {
            return false;
        };
        self.wake_no_later_than(Some(until));
        self.wait(node, Cause::Damped(damping));
        true
    }

    pub fn delete(&mut self, pod: &Arc<Pod>, reason: Reason) {
        self.work.deletes.push((pod.clone(), reason));
    }

    fn count(&mut self, fit: Fit, pods: &NodePods, status: &mut Status) {
        let pod = pods.representative();
        let counts = |holds: &dyn Fn(&Pod) -> bool| i32::from(pod.is_some_and(|pod| holds(pod)));
        match fit {
            Fit::Wanted => {
                status.desired_number_scheduled += 1;
                status.current_number_scheduled += counts(&|_| true);
                status.number_ready += counts(&|pod| pod.is_active() && pod.ready);
                status.number_available += counts(&|pod| self.is_available(pod));
                status.updated_number_scheduled += counts(&|pod| self.target.is_new(pod));
            }
            Fit::Kept(_) | Fit::Unwanted(_) => status.number_misscheduled += counts(&|_| true),
            Fit::Gone => {}
        }
        let has_two = pods.old.and(pods.new).is_some() || !pods.surplus.is_empty();
        self.work.counts_otherwise |= has_two || !pods.terminating.is_empty() || !pods.ended.is_empty();
    }

    fn tend(&mut self, name: &Str, entry: &Entry, pods: &NodePods) {
        let fit = entry.node.fit;
        let undeleted = entry.pods.iter().filter(|pod| pod.meta.deleted.is_none());
        let is_unschedulable = matches!(fit, Fit::Gone | Fit::Kept(Obstacle::RuntimeClass));
        for pod in undeleted {
            if matches!(fit, Fit::Unwanted(_)) {
                self.delete(pod, Reason::Unwanted);
            } else if is_unschedulable && pod.node.is_none() {
                self.delete(pod, Reason::Unschedulable);
            } else if fit.keeps_pods() {
                self.tend_pod(name, pod, pods);
            }
        }
        if fit == Fit::Wanted {
            self.tend_wanted(name, pods);
        } else if fit.keeps_pods() {
            self.tend_kept(name, pods);
        } else {
            self.work.progress.excused += 1;
        }
    }

    fn tend_pod(&mut self, node: &Str, pod: &Arc<Pod>, pods: &NodePods) {
        if pod.is_terminal() {
            // The wait comes before the delete, so that the pod can be inspected.
            if !self.must_wait(node) {
                self.delete(pod, Reason::Ended);
            }
        } else if pods.surplus.iter().any(|surplus| Arc::ptr_eq(surplus, pod)) {
            self.delete(pod, Reason::Surplus);
        } else if self.target.needs_generation(pod) {
            self.work.relabel.push(pod.clone());
        }
        if !self.is_available(pod) {
            self.wake_no_later_than(pod.available_at(self.set.spec.min_ready()).filter(|at| *at > self.now));
        }
    }

    fn tend_wanted(&mut self, node: &Str, pods: &NodePods) {
        match (pods.old, pods.new) {
            (None, None) => {
                self.work.progress.down += 1;
                self.work.progress.updating += 1;
                self.fill(node, pods);
            }
            (old, Some(new)) => self.tend_updated(node, old, new),
            (Some(_), None) if self.set.spec.surges() && !pods.ended.is_empty() => self.work.progress.surging += 1,
            (Some(old), None) => {
                let is_available = self.is_available(old);
                let progress = &mut self.work.progress;
                progress.down += usize::from(!old.ready);
                let list = match (old.ready, is_available) {
                    (false, _) => &mut progress.unready,
                    _ if RESIZE.is_marked(old) => &mut progress.resizing,
                    (true, false) => &mut progress.ready,
                    (true, true) => &mut progress.available,
                };
                list.push((node.clone(), old.clone()));
            }
        }
    }

    fn fill(&mut self, node: &Str, pods: &NodePods) {
        let is_exclusive = !self.set.spec.surges();
        if is_exclusive && let Some(pod) = pods.terminating.first() {
            self.wait(node, Cause::Terminating(Arc::clone(pod)));
        } else if is_exclusive && self.occupied.contains(node) {
            self.wait(node, Cause::Predecessor);
        } else if pods.ended.is_empty() && !self.must_wait(node) {
            self.work.creates.push(node.clone());
        }
    }

    /// For a node that has its new pod.
    fn tend_updated(&mut self, node: &Str, old: Option<&Arc<Pod>>, new: &Arc<Pod>) {
        let is_available = self.is_available(new);
        if !is_available {
            self.work.progress.down += 1;
            self.work.progress.updating += 1;
            let cause = if new.ready { Cause::MinReady } else { Cause::NotReady };
            self.wait(node, cause(new.clone()));
        }
        match old {
            Some(old) if is_available || !old.ready => self.delete(old, Reason::Outdated),
            Some(_) => self.work.progress.surging += 1,
            None => {}
        }
    }

    /// Such a node spends the budget for a new pod, which may be what has brought it down.
    fn tend_kept(&mut self, node: &Str, pods: &NodePods) {
        let is_served = pods.old.iter().chain(&pods.new).any(|pod| self.is_available(pod));
        self.work.progress.serving_unwanted += usize::from(is_served);
        match (pods.old, pods.new) {
            (old, Some(new)) => self.tend_updated(node, old, new),
            (None, None) if !pods.terminating.is_empty() && !self.is_down(node) => {
                self.work.progress.stopping_kept += 1;
                self.work.progress.excused += 1;
            }
            (old, None) => {
                self.work.progress.excused += usize::from(!is_served);
                self.work
                    .progress
                    .kept
                    .extend(old.map(|old| (node.clone(), old.clone())));
            }
        }
    }

    fn is_down(&self, node: &str) -> bool {
        self.table.node(node).is_some_and(|state| state.is_down)
    }

    fn wait(&mut self, node: &Str, cause: Cause) {
        let is_down = self.is_down(node);
        self.work.waits.push(Wait {
            node: node.clone(),
            is_down,
            cause,
        });
    }

    fn wake_no_later_than(&mut self, time: Option<Time>) {
        self.work.wake_at = self.work.wake_at.into_iter().chain(time).min();
    }
}
