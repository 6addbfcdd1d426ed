//! The DaemonSet controller on core's loop: its caches, which changes wake which set, and the steps of a sync.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use oarsman_core::cache::{Cache, Cached, Change};
use oarsman_core::controller::{
    Explanation, Forecast, NOT_IN_CHARGE, PlanOf, Sent, Trouble, View, Watches, Workload, batch_for,
};
use oarsman_core::object::{Conditions, Names, Str, Template, Time};
use oarsman_core::pods::revisions::RevisionSource;
use oarsman_core::pods::{Node, Pod, are_wasted, resize};
use oarsman_core::{ObjectKey, ResourceType};

use crate::decision::{self, Decision, Memory, NodeScope, Snapshot};
use crate::goal::SetGoal;
use crate::node_table::NodeTable;
use crate::placement::RuntimeClass;
use crate::set::{DaemonSet, RESIZE, Spec, Status, Strategy, node_of};
use crate::{differences, explain, writes};

/// A sync passes over the nodes that lack an available pod, so while there are many its events are batched.
const BATCH_PER_NODE: Duration = Duration::from_micros(100);
const LONGEST_BATCH: Duration = Duration::from_millis(500);

pub struct DaemonSets {
    pods: Cache<Pod>,
    nodes: Cache<Node>,
    classes: Cache<RuntimeClass>,
    revisions: RevisionSource,
}

impl DaemonSets {
    pub fn new(watches: &mut Watches<Self>) -> Self {
        let sets = Self {
            pods: watches.children(&ResourceType::POD, decision::membership),
            nodes: watches.env.privileged_cache(&ResourceType::NODE),
            classes: watches.env.optional_cache(&RuntimeClass::permission()),
            revisions: RevisionSource::new(watches, |_| String::new()),
        };
        watches.compare_writes(&sets.pods, differences::describe_new);
        sets.follow_nodes(watches);
        sets.follow_classes(watches);
        sets.follow_predecessors(watches);
        sets
    }

    fn follow_nodes(&self, watches: &mut Watches<Self>) {
        let owners = watches.owners.clone();
        let classes = self.classes.clone();
        watches.follow(&self.nodes, move |change| {
            let (before, after) = match change {
                Change::Updated { old, new } if new.looks_like(old) => return Vec::new(),
                Change::Updated { old, new } => (Some(&***old), Some(&***new)),
                Change::Added(node) => (None, Some(&***node)),
                Change::Removed(_) => return owners.all(),
            };
            let mut sets = owners.all();
            sets.retain(|set| {
                let class = class_of(set, &classes);
                let judge = |node| set.spec.template.placement.judge(node, class.as_deref());
                judge(before) != judge(after)
            });
            sets
        });
    }

    fn follow_classes(&self, watches: &mut Watches<Self>) {
        let owners = watches.owners.clone();
        let waker = watches.waker();
        self.classes.subscribe(move |change| {
            for set in owners.all() {
                if set.spec.template.placement.runtime_class_name.as_deref() == Some(change.object().meta.name()) {
                    waker.wake(&set.meta.key);
                }
            }
        });
    }

    fn follow_predecessors(&self, watches: &mut Watches<Self>) {
        let owners = watches.owners.clone();
        watches.follow(&self.pods, move |change| {
            let pod = match change {
                Change::Updated { old, .. } => old,
                _ => change.object(),
            };
            let owner = pod
                .meta
                .controller
                .as_ref()
                .filter(|owner| owner.is_a(&ResourceType::DAEMON_SET));
            let namesake = owner.and_then(|owner| owners.get(&pod.meta.key.sibling(owner.name.clone())));
            Vec::from_iter(namesake.filter(|set| is_predecessors(pod, set)))
        });
    }

    /// The nodes on which a pod of an earlier set of this name has yet to end.
    fn occupied_nodes(&self, set: &DaemonSet) -> BTreeSet<Str> {
        let pods = self.pods.with_prefix(
            set.meta.key.namespace(),
            &format!("{:.*}", Names::LONGEST_PREFIX, set.meta.name()),
        );
        let running = pods
            .iter()
            .filter(|pod| is_predecessors(pod, set) && !pod.is_terminal());
        running.filter_map(|pod| node_of(pod).cloned()).collect()
    }
}

fn class_of(set: &DaemonSet, classes: &Cache<RuntimeClass>) -> Option<Arc<RuntimeClass>> {
    let name = set.spec.template.placement.runtime_class_name.as_deref()?;
    classes.get(&ObjectKey::new("", name))
}

fn is_predecessors(pod: &Pod, set: &DaemonSet) -> bool {
    pod.meta.belongs_to_predecessor_of(&ResourceType::DAEMON_SET, &set.meta)
}

impl Workload for DaemonSets {
    type Spec = Spec;
    type Status = Status;
    type Snapshot = Snapshot;
    type Decision = Decision;
    type Memory = Memory;

    const SELECTOR_CAN_CHANGE: bool = false;
    const OPTIONS: &'static [&'static str] = decision::OPTIONS;
    const NAME_FLOOR: Option<&'static str> = Some("oarsman/name-floor");

    fn resource() -> ResourceType {
        ResourceType::DAEMON_SET
    }

    fn observe(&self, set: &DaemonSet, view: &View) -> Snapshot {
        let pods = view.changed_children(&self.pods);
        let runtime_class = class_of(set, &self.classes);
        let class_version = runtime_class.as_ref().map(|class| class.meta.version.to_string());
        let basis =
            BuildHasherDefault::<DefaultHasher>::new().hash_one((set.spec.template.raw.fingerprint(), class_version));
        let (mut scope, mut keys) = match view.changed_keys(&self.nodes, basis) {
            Some(keys) => (NodeScope::Changed, keys),
            None => (
                NodeScope::All,
                self.nodes.all().iter().map(|node| node.meta.key.clone()).collect(),
            ),
        };
        if !self.nodes.has_been_listed() {
            scope = NodeScope::Unreadable;
        }
        let own = pods.iter().filter(|pod| set.spec.selector.matches(&pod.meta.labels));
        keys.extend(own.filter_map(|pod| Some(ObjectKey::new("", node_of(pod)?.clone()))));
        let nodes: BTreeMap<_, _> = keys
            .iter()
            .map(|key| (key.name().into(), self.nodes.get(key)))
            .collect();
        let may_have_predecessors = view.changed_keys(&self.pods, 0).is_none_or(|keys| !keys.is_empty());
        Snapshot {
            revisions: self.revisions.observe(&set.meta),
            occupied: may_have_predecessors.then(|| self.occupied_nodes(set)),
            pods,
            nodes,
            scope,
            runtime_class,
        }
    }

    fn plan(set: &DaemonSet, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> PlanOf<Self> {
        writes::plan(set, decision::decide(set, snapshot, memory, now), now)
    }

    fn explain(set: &DaemonSet, snapshot: &Snapshot, plan: &PlanOf<Self>, _: Time) -> Explanation {
        explain::explain(set, snapshot, plan)
    }

    fn troubles(_: &DaemonSet, _: &Snapshot, plan: &PlanOf<Self>, _: Time) -> Vec<Trouble> {
        explain::troubles(&plan.decision)
    }

    fn assists_with(set: &DaemonSet, option: &str) -> Result<(), &'static str> {
        match set.spec.update_strategy {
            _ if option != RESIZE.option => Err(NOT_IN_CHARGE),
            _ if RESIZE.permitted_by(set, &mut Vec::new()) == resize::Permitted::Nothing => Ok(()),
            Strategy::OnDelete => Ok(()),
            Strategy::RollingUpdate { .. } => Err(resize::NEEDS_ON_DELETE),
        }
    }

    fn fold(_: &DaemonSet, plan: &mut PlanOf<Self>, sent: &mut [Sent], memory: &mut Memory, now: Time) {
        writes::fold(plan, sent, memory, now);
    }

    fn conditions(status: &mut Status) -> Option<&mut Conditions> {
        Some(&mut status.conditions)
    }

    fn is_mere_progress(_: &DaemonSet, stored: &Status, new: &Status) -> bool {
        let is_under_way = !stored.is_rolled_out() && !new.is_rolled_out();
        is_under_way && stored.observed_generation == new.observed_generation && stored.conditions == new.conditions
    }

    fn is_wasting(&self, set: &DaemonSet, _: &Decision, view: &View) -> bool {
        are_wasted(
            view,
            &self.pods,
            &SetGoal {
                set,
                table: &NodeTable::default(),
            },
        )
    }

    fn compare(set: &DaemonSet, _: &Snapshot, plan: &PlanOf<Self>, forecast: &mut Forecast, _: Time) {
        differences::compare(set, &plan.decision, forecast);
    }

    fn template(spec: &Spec) -> Option<&Template> {
        Some(&spec.template.raw)
    }

    fn longest_batch(set: &DaemonSet) -> Duration {
        batch_for(set.status.number_unavailable, BATCH_PER_NODE, LONGEST_BATCH)
    }
}
