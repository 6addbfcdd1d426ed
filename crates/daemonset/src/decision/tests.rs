//! Tables of nodes in, writes out.

use oarsman_core::fixture::{self, NOW};
use oarsman_core::object::Decoder;
use oarsman_core::pods::Phase;
use serde_json::{Value, json};

use super::*;
use crate::set::GENERATION_LABEL;

fn set(surge: impl Into<Value>, unavailable: impl Into<Value>) -> Value {
    let limits = json!({"maxSurge": surge.into(), "maxUnavailable": unavailable.into()});
    json!({
        "metadata": {"name": "d", "uid": "owner", "annotations": {"deprecated.daemonset.template.generation": "2"}},
        "spec": {
            "selector": {}, "template": {"spec": {}}, "minReadySeconds": 10,
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": limits},
        },
    })
}

/// `o` is old and `n` new, in capitals if available. `r` is old and ready, `t` terminating and `f` new and failed.
fn pod(node: usize, letter: char) -> Pod {
    let mut pod = fixture::pod(
        &format!("{node}{letter}"),
        if letter == 'f' { Phase::Failed } else { Phase::Running },
    );
    let generation = if "nNf".contains(letter) { "2" } else { "1" };
    pod.meta.labels = Decoder::default().labels([(GENERATION_LABEL, generation)]);
    pod.node = Some(node.to_string().into());
    pod.ready = "ONrt".contains(letter);
    pod.ready_changed = Some(if letter == 'r' { NOW } else { Time::default() });
    pod.meta.deleted = (letter == 't').then_some(NOW);
    pod
}

/// Each word of `nodes` is a node: a letter for each of its pods, or `-`. One that ends in `!` is kept, and not wanted.
fn snapshot(nodes: &str) -> Snapshot {
    let node = |(number, word): (usize, &str)| {
        let taints = Vec::from_iter(word.ends_with('!').then(|| json!({"key": "k", "effect": "NoSchedule"})));
        let node = json!({"metadata": {"name": number.to_string()}, "spec": {"taints": taints}});
        (number.to_string().into(), Some(Arc::new(fixture::decode(&node))))
    };
    let words = nodes.split(' ').enumerate();
    let pods = words.clone().flat_map(|(node, word)| {
        word.chars()
            .filter(char::is_ascii_alphabetic)
            .map(move |letter| pod(node, letter))
    });
    Snapshot {
        pods: fixture::owned(pods),
        revisions: RevisionSnapshot {
            candidates: fixture::owned([]),
            namesakes: Vec::new(),
        },
        nodes: words.map(node).collect(),
        scope: NodeScope::All,
        runtime_class: None,
        occupied: None,
    }
}

fn decision(set: &Value, nodes: &str) -> Decision {
    decide(&fixture::decode(set), &snapshot(nodes), &mut Memory::default(), NOW)
}

/// Such as `-1o +2`: node 1 loses its pod `o`, and node 2 gets one.
fn writes(set: &Value, nodes: &str) -> String {
    let work = decision(set, nodes).work;
    let deletes = work.deletes.iter().map(|(pod, _)| format!("-{}", pod.name()));
    deletes
        .chain(work.creates.iter().map(|node| format!("+{node}")))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_rollout_without_surge_keeps_within_max_unavailable() {
    for (unavailable, nodes, expected) in [
        (json!(1), "O O O", "-0O"),
        (json!("34%"), "O O O", "-0O -1O"),
        (json!(1), "t O O", ""),
        (json!(1), "- O O", "+0"),
        (json!(1), "n O O", ""),
        (json!(1), "N o o O", "-1o -2o"),
        (json!(1), "r r r", "-0r"),
        (json!(1), "O r", "-1r"),
        (json!(2), "n r r O", "-1r"),
        (json!(1), "t! O O", "-1O"),
        (json!(1), "o! O O", "-1O -0o"),
        (json!(1), "n! O O", ""),
        (json!(1), "O! N", "-0O"),
        (json!(1), "nO N", "-0n -0O"),
        (json!(1), "f O", "-0f"),
    ] {
        assert_eq!(writes(&set(0, unavailable), nodes), expected, "{nodes}");
    }
}

#[test]
fn a_rollout_with_surge_keeps_each_old_pod_until_the_new_is_available() {
    for (nodes, expected) in [
        ("O O", "+0"),
        ("On O", ""),
        ("ON O", "-0O +1"),
        ("on O", "-0o +1"),
        ("On o", "+1"),
        ("t O", "+0 +1"),
        ("Of O", "-0f"),
        ("O! N", "-0O"),
        ("O! n", ""),
    ] {
        assert_eq!(writes(&set(1, 0), nodes), expected, "{nodes}");
    }
}

#[test]
fn unready_pods_take_their_turns_under_max_updating() {
    let mut limited = set(0, 3);
    limited["metadata"]["annotations"][MAX_UPDATING] = json!("1");
    for (nodes, expected) in [
        ("o o o", "-0o"),
        ("t o o", ""),
        ("n o o", ""),
        ("N o O", "-1o"),
        ("N O O", "-1O"),
    ] {
        assert_eq!(writes(&limited, nodes), expected, "{nodes}");
    }
}

#[test]
fn a_node_is_counted_by_one_pod() {
    for (nodes, updated, available) in [("On", 0, 1), ("tn", 1, 0), ("tN", 1, 1), ("t", 0, 0), ("N!", 0, 0)] {
        let status = decision(&set(1, 0), nodes).status;
        assert_eq!(
            (status.updated_number_scheduled, status.number_available),
            (updated, available),
            "{nodes}"
        );
    }
}

#[test]
fn a_step_of_a_rollout_looks_only_at_the_node_that_has_changed() {
    let set = fixture::decode(&set(0, 1));
    let mut memory = Memory::default();
    decide(&set, &snapshot(&["O"; 100].join(" ")), &mut memory, NOW);
    let mut stopping = pod(0, 'O');
    stopping.meta.deleted = Some(NOW);
    let change = Snapshot {
        pods: fixture::owned([stopping]),
        scope: NodeScope::Changed,
        ..snapshot("-")
    };
    let status = decide(&set, &change, &mut memory, NOW).status;
    assert_eq!((memory.table.unsteady().count(), status.number_available), (1, 99));
}
