//! The pods of one node, told apart by what they are to the set.

use std::sync::Arc;

use oarsman_core::pods::Pod;

use crate::target::Target;

/// A pod that has ended and is being deleted is none of these.
#[derive(Default)]
pub struct NodePods<'a> {
    /// The active pods that the node keeps. Only under surge can it have both.
    pub new: Option<&'a Arc<Pod>>,
    pub old: Option<&'a Arc<Pod>>,
    pub surplus: Vec<&'a Arc<Pod>>,
    pub ended: Vec<&'a Arc<Pod>>,
    pub terminating: Vec<&'a Arc<Pod>>,
}

impl<'a> NodePods<'a> {
    pub fn of(pods: &'a [Arc<Pod>], target: &Target, surges: bool) -> Self {
        let mut ranked: Vec<_> = pods.iter().collect();
        ranked.sort_by_key(|pod| (!pod.ready, pod.node.is_none(), pod.meta.created, pod.name()));
        let mut sorted = Self::default();
        for pod in ranked {
            if pod.is_terminating() {
                sorted.terminating.push(pod);
            } else if pod.is_active() {
                sorted.add_active(pod, target, surges);
            } else if pod.meta.deleted.is_none() {
                sorted.ended.push(pod);
            }
        }
        sorted
    }

    /// The pod that the node is counted by. A node is never updated through one pod and available through another.
    pub fn representative(&self) -> Option<&'a Arc<Pod>> {
        let inactive = self.ended.first().or(self.terminating.first());
        self.old.or(self.new).or(inactive.copied())
    }

    fn add_active(&mut self, pod: &'a Arc<Pod>, target: &Target, surges: bool) {
        let is_full = !surges && self.new.or(self.old).is_some();
        let place = if target.is_new(pod) {
            &mut self.new
        } else {
            &mut self.old
        };
        if is_full || place.is_some() {
            self.surplus.push(pod);
        } else {
            *place = Some(pod);
        }
    }
}
