//! What one sync of a DaemonSet should do. No I/O, no clock.
//!
//! It brings its table of nodes up to date, finds the template's revision, tends the nodes that are not steady (`work`), and
//! then takes a step of the rollout (`rollout`).

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::sync::Arc;

use oarsman_core::ResourceType;
use oarsman_core::controller::{BURST, Candidates, Event, Failure, Membership, Ownership};
use oarsman_core::object::{Str, Time, Version, length};
use oarsman_core::pods::revisions::{
    History, HistoryMemory, InUse, Revision, RevisionOwner, RevisionSnapshot, RevisionTemplate, fits_a_label,
};
use oarsman_core::pods::{Damper, Deletions, Node, Pod};

use crate::goal::SetGoal;
use crate::node_table::{NodeTable, OldPods};
use crate::placement::{Fit, NodeState, Obstacle, RuntimeClass};
use crate::rollout::Rollout;
use crate::set::{DaemonSet, HASH_LABEL, RESIZE, Status};
use crate::target::{Target, hash_of};
use crate::work::{Planner, Work};
use oarsman_core::pods::resize::{self, Permitted, Resizer};

const MAX_UPDATING: &str = "oarsman/max-updating";
/// Every opt-in annotation.
pub const OPTIONS: &[&str] = &[MAX_UPDATING, RESIZE.option];
const DEFAULT_HISTORY_LIMIT: i32 = 10;

pub struct Snapshot {
    /// Those that have changed since the last plan.
    pub pods: Candidates<Pod>,
    pub revisions: RevisionSnapshot,
    /// The nodes of those pods, and those that `scope` says. One that does not exist is `None`.
    pub nodes: BTreeMap<Str, Option<Arc<Node>>>,
    pub scope: NodeScope,
    pub runtime_class: Option<Arc<RuntimeClass>>,
    /// The nodes that have a pod of an earlier set of this name, unless they are as at the last plan.
    pub occupied: Option<BTreeSet<Str>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum NodeScope {
    All,
    Changed,
    /// Only for `explain`, with a credential that may not list them.
    Unreadable,
}

#[derive(Default)]
pub struct Memory {
    table: NodeTable,
    occupied: BTreeSet<Str>,
    target: Arc<Target>,
    /// What `target` was worked out from: the set's generation, the chosen revision, and the versions of all.
    target_basis: (i64, Option<RevisionTemplate>, Vec<Version>),
    /// The nodes that get no pod for a reason that upstream does not know.
    ruled_out: BTreeSet<Str>,
    damper: Damper<Str>,
    pub history: HistoryMemory,
    /// How often a write for each node has been refused. Those nodes go last, so that they hold up no other.
    pub refusals: BTreeMap<Str, u32>,
    pub refused_sizes: resize::Refusals,
}

pub struct Decision {
    pub pods: Ownership<Pod>,
    pub history: History,
    pub target: Arc<Target>,
    pub work: Work,
    /// Those of the steady nodes, of which the rollout could take any.
    pub old_pods: OldPods,
    pub expired: Vec<Arc<Revision>>,
    /// Counts the pods as they are before this sync's writes. `ReplicaFailure` is still as stored.
    pub status: Status,
    /// What `ReplicaFailure` should say, unless a write fails.
    pub failure: Option<Failure>,
    pub warnings: Vec<Event>,
    /// Whether upstream would give a pod to a node that gets none from us.
    pub has_ruled_out_a_node: bool,
}

pub fn membership(set: &DaemonSet, pod: &Pod) -> Membership {
    if set.spec.selector.matches(&pod.meta.labels) {
        Membership::Member
    } else {
        Membership::Stranger
    }
}

pub fn revision_owner(set: &DaemonSet) -> RevisionOwner<'_> {
    RevisionOwner {
        kind: ResourceType::DAEMON_SET,
        meta: &set.meta,
        annotations: &set.annotations,
        selector: &set.spec.selector,
        template: &set.spec.template.raw,
        collisions: set.status.collision_count,
        hash_label: HASH_LABEL,
        in_use: InUse::Unrecorded,
        is_usable: |revision| fits_a_label(hash_of(revision)),
    }
}

pub fn decide(set: &DaemonSet, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> Decision {
    let pods = Ownership::plan(&set.meta, &snapshot.pods, |pod| membership(set, pod));
    memory.learn(set, snapshot, &pods, now);
    let has_pods = |revision: &Revision| memory.table.has_pods_with(hash_of(revision));
    let history = History::plan(
        &revision_owner(set),
        &snapshot.revisions,
        has_pods,
        &mut memory.history,
        now,
    );
    memory.aim(set, &history, now);

    let mut warnings = Vec::new();
    let max_updating = set.option(MAX_UPDATING, parse_count, &mut warnings);
    let permitted = match RESIZE.permitted_by(set, &mut warnings) {
        // A surge is there so that no node goes without its daemon.
        Permitted::Everything if set.spec.surges() => Permitted::WithoutRestart,
        permitted => permitted,
    };
    let mut planner = Planner {
        set,
        target: &memory.target,
        table: &memory.table,
        damper: &memory.damper,
        occupied: &memory.occupied,
        now,
        work: Work::default(),
    };
    let mut status = Status {
        observed_generation: set.meta.generation,
        collision_count: history.collisions,
        conditions: set.status.conditions.clone(),
        ..planner.tend_nodes()
    };
    let mut work = if history.is_in_doubt() {
        // Whoever waits for the rollout must not take the pods for new.
        status.observed_generation = set.status.observed_generation;
        Work {
            relabel: Vec::new(),
            ..planner.work
        }
    } else {
        let update = (&*memory.target.hash, &*history.update.data);
        let stored = history.usable.iter().map(|one| (hash_of(one), &*one.data));
        let rollout = Rollout {
            planner: &mut planner,
            resizer: Resizer::new(
                &RESIZE,
                update.0,
                stored.chain([update]),
                permitted,
                &memory.refused_sizes,
                now,
            ),
            permitted,
            refusals: &memory.refusals,
            turns: max_updating.unwrap_or(usize::MAX),
        };
        rollout.plan(&status);
        planner.work
    };
    warnings.append(&mut work.warnings);
    let failure = memory.conclude(set, &mut work, now);
    Decision {
        target: memory.target.clone(),
        old_pods: memory.table.old_pods().clone(),
        expired: expired(set, &history, &memory.table),
        has_ruled_out_a_node: !memory.ruled_out.is_empty(),
        pods,
        history,
        work,
        status,
        failure,
        warnings,
    }
}

impl Decision {
    /// The old pods that are alone on a wanted node.
    pub fn outdated(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.outdated_by_node().map(|(_, pod)| pod)
    }

    pub fn outdated_by_node(&self) -> impl Iterator<Item = (&Str, &Arc<Pod>)> {
        self.work.progress.wanted_old_pods().chain(self.old_pods.iter())
    }
}

impl Memory {
    /// Takes in what has changed.
    fn learn(&mut self, set: &DaemonSet, snapshot: &Snapshot, pods: &Ownership<Pod>, now: Time) {
        if snapshot.scope == NodeScope::All {
            self.table.forget_nodes();
            self.ruled_out.clear();
        }
        let mut recovered = Vec::new();
        for (name, node) in &snapshot.nodes {
            let state = match snapshot.scope {
                NodeScope::Unreadable => NodeState::PRESUMED,
                _ => set
                    .spec
                    .template
                    .placement
                    .judge(node.as_deref(), snapshot.runtime_class.as_deref()),
            };
            if matches!(state.fit, Fit::Kept(Obstacle::RuntimeClass | Obstacle::Leaving)) {
                self.ruled_out.insert(name.clone());
            } else {
                self.ruled_out.remove(name);
            }
            let earlier = self.table.update_node(name, state.clone());
            if earlier.is_some_and(|earlier| state.has_recovered_from(&earlier)) {
                recovered.push(name);
            }
        }
        self.table.update_pods(pods);
        if let Some(occupied) = &snapshot.occupied {
            self.occupied.clone_from(occupied);
        }
        let goal = SetGoal {
            set,
            table: &self.table,
        };
        self.damper.learn(&goal, pods, &set.status.conditions, now);
        for node in recovered {
            self.damper.forget(node);
        }
    }

    /// Works out which pods are new, and by that which nodes are steady.
    fn aim(&mut self, set: &DaemonSet, history: &History, now: Time) {
        let versions = history.usable.iter().map(|revision| revision.meta.version);
        let basis = (set.meta.generation, Some(history.update.clone()), versions.collect());
        if basis != self.target_basis {
            self.target_basis = basis;
            self.target = Arc::new(Target::of(set, history));
            self.table.look_at_all();
        }
        let target = &self.target;
        let needs_a_write = |pod: &Pod| target.needs_generation(pod) || RESIZE.is_marked(pod);
        let is_steady =
            |pod: &Pod| pod.is_active() && pod.is_available(set.spec.min_ready(), now) && !needs_a_write(pod);
        self.table.settle(is_steady, |pod| target.is_new(pod));
    }

    /// Cuts the work down to one sync's, and tells the damper of it. Returns why creation is slowed, if it is.
    fn conclude(&mut self, set: &DaemonSet, work: &mut Work, now: Time) -> Option<Failure> {
        if work.creates.is_empty() && work.deletes.is_empty() {
            self.refusals.clear();
        }
        work.creates.sort_by_key(|node| self.refusals.get(node));
        work.creates.truncate(if self.damper.is_probing() { 1 } else { BURST });
        work.deletes.truncate(BURST);
        work.relabel.truncate(BURST);
        work.resizes.truncate(BURST);

        let deleted: Vec<_> = work.deletes.iter().map(|(pod, _)| pod.clone()).collect();
        let deletions = Deletions {
            surplus: &deleted,
            ..Deletions::default()
        };
        let recovery = self.damper.conclude(
            &SetGoal {
                set,
                table: &self.table,
            },
            deletions,
            now,
        );
        work.wake_at = work.wake_at.into_iter().chain(recovery).min();
        let unfinished = work.creates.len() + work.deletes.len() + work.waits.len();
        if unfinished == 0 {
            self.damper.all_places_are_filled();
        }
        self.damper.damping(&[], unfinished).map(Failure::from)
    }
}

/// The oldest revisions beyond `revisionHistoryLimit`. One that a pod is on is passed over.
fn expired(set: &DaemonSet, history: &History, table: &NodeTable) -> Vec<Arc<Revision>> {
    let limit = length(set.spec.revision_history_limit.unwrap_or(DEFAULT_HISTORY_LIMIT));
    let earlier = history
        .revisions
        .iter()
        .filter(|revision| revision.meta.name() != history.update.name);
    let excess = earlier.clone().count().saturating_sub(limit);
    let unused =
        earlier.filter(|revision| revision.meta.controller.is_some() && !table.has_pods_with(hash_of(revision)));
    unused
        .take(if history.is_in_doubt() { 0 } else { excess })
        .cloned()
        .collect()
}

fn parse_count(text: &str) -> Result<usize, String> {
    let count = text
        .parse()
        .map_err(|_| format!("{text:?} is not a whole number from 1"));
    count.map(NonZeroUsize::get)
}
