//! A set's nodes and pods, kept from one sync to the next so that a sync costs only what has changed.
//!
//! A node is *steady* while it is wanted and has just one pod, which is available. A plan looks at the others alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use oarsman_core::controller::Ownership;
use oarsman_core::object::Str;
use oarsman_core::pods::Pod;

use crate::placement::{Fit, NodeState};
use crate::set::{HASH_LABEL, RESIZE, node_of};

/// By node.
pub type OldPods = Arc<BTreeMap<Str, Arc<Pod>>>;

#[derive(Default)]
pub struct NodeTable {
    /// The nodes that are wanted, or have a pod.
    entries: BTreeMap<Str, Entry>,
    unsteady: BTreeSet<Str>,
    /// Those of the steady nodes. A decision shares them, and is dropped before they next change.
    old_pods: OldPods,
    /// How many pods have each hash, or are being resized to it.
    hashes: BTreeMap<String, usize>,
    /// Orphans that were counted, although their adoption can fail.
    adopted: Vec<Arc<Pod>>,
}

pub struct Entry {
    pub node: NodeState,
    pub pods: Vec<Arc<Pod>>,
}

impl NodeTable {
    /// For when the nodes were judged by another spec. Until they are updated, they count as gone.
    pub fn forget_nodes(&mut self) {
        for entry in self.entries.values_mut() {
            entry.node.fit = Fit::Gone;
        }
        self.look_at_all();
    }

    pub fn look_at_all(&mut self) {
        self.unsteady = self.entries.keys().cloned().collect();
        self.old_pods = OldPods::default();
    }

    /// Returns what the node was before, if it was wanted or had a pod.
    pub fn update_node(&mut self, name: &Str, node: NodeState) -> Option<NodeState> {
        self.look_at(name);
        let Some(entry) = self.entries.get_mut(name) else {
            let pods = Vec::with_capacity(1);
            self.entries.insert(name.clone(), Entry { node, pods });
            return None;
        };
        Some(std::mem::replace(&mut entry.node, node))
    }

    /// Call it once the members' nodes have been updated.
    pub fn update_pods(&mut self, changes: &Ownership<Pod>) {
        let adopted = std::mem::replace(&mut self.adopted, changes.adopt.clone());
        let lists = [
            &adopted,
            &changes.gone,
            &changes.release,
            &changes.abandon,
            &changes.members,
        ];
        for pod in lists.into_iter().flatten() {
            self.remove(pod);
        }
        for pod in &changes.members {
            if let Some(entry) = node_of(pod).and_then(|name| self.entries.get_mut(name)) {
                entry.pods.push(pod.clone());
                for hash in hashes_of(pod) {
                    *self.hashes.entry(hash.into()).or_default() += 1;
                }
            }
        }
    }

    /// Takes out of the unsteady nodes those that need no entry, and those whose pod `is_steady`.
    pub fn settle(&mut self, is_steady: impl Fn(&Pod) -> bool, is_new: impl Fn(&Pod) -> bool) {
        self.unsteady.retain(|name| {
            let Some(entry) = self.entries.get(name) else {
                return false;
            };
            match (entry.node.fit, &entry.pods[..]) {
                (Fit::Wanted, [pod]) if is_steady(pod) => {
                    if !is_new(pod) {
                        Arc::make_mut(&mut self.old_pods).insert(name.clone(), pod.clone());
                    }
                    false
                }
                (Fit::Wanted, _) | (_, [_, ..]) => true,
                (_, []) => {
                    self.entries.remove(name);
                    false
                }
            }
        });
    }

    pub fn unsteady(&self) -> impl Iterator<Item = (&Str, &Entry)> {
        self.unsteady.iter().filter_map(|name| self.entries.get_key_value(name))
    }

    pub fn steady_count(&self) -> usize {
        self.entries.len() - self.unsteady.len()
    }

    pub fn old_pods(&self) -> &OldPods {
        &self.old_pods
    }

    pub fn node(&self, name: &str) -> Option<&NodeState> {
        self.entries.get(name).map(|entry| &entry.node)
    }

    pub fn has_pods_with(&self, hash: &str) -> bool {
        self.hashes.contains_key(hash)
    }

    fn look_at(&mut self, name: &Str) {
        self.unsteady.insert(name.clone());
        Arc::make_mut(&mut self.old_pods).remove(name);
    }

    /// Any state of the pod will do. It was entered under the node that it was pinned to, if it was not yet bound.
    fn remove(&mut self, pod: &Pod) {
        for name in pod.node.iter().chain(&pod.pinned_node) {
            let Some(entry) = self.entries.get_mut(name) else {
                continue;
            };
            let Some(position) = entry.pods.iter().position(|known| known.meta.uid == pod.meta.uid) else {
                continue;
            };
            let known = entry.pods.remove(position);
            for hash in hashes_of(&known) {
                match self.hashes.get_mut(hash) {
                    Some(count @ 2..) => *count -= 1,
                    _ => _ = self.hashes.remove(hash),
                }
            }
            self.look_at(name);
        }
    }
}

fn hashes_of(pod: &Pod) -> impl Iterator<Item = &str> {
    pod.meta
        .labels
        .get(HASH_LABEL)
        .into_iter()
        .chain(RESIZE.marked_revision(pod))
}
