use std::collections::BTreeMap;

use oarsman_core::fixture::{self, NOW};
use oarsman_core::object::Decoder;
use oarsman_core::pods::Phase;
use serde_json::{Value, json};

use super::*;
use crate::revision::Revisions;
use crate::set::{NAME_LABEL, REVISION_LABEL};
use crate::step::Action;
use oarsman_core::pods::revisions::RevisionTemplate;

/// `pods` has a letter for each ordinal: `o` old and `n` new, in capitals if ready; `t` terminating, `f` failed,
/// `-` missing.
fn plan_for(changes: Value, pods: &str) -> PodWork {
    let annotations = json!({"oarsman/replace-stuck-pods-after": changes["stuck"].as_str().unwrap_or("1h")});
    let mut spec = json!({"replicas": 3, "selector": {}, "template": {}, "updateStrategy": {"rollingUpdate": {}}});
    json_patch::merge(&mut spec, &changes);
    let set = fixture::decode(&json!({"metadata": {"name": "s", "annotations": annotations}, "spec": spec}));
    let pod = |(ordinal, letter): (usize, char)| {
        let name = format!("s-{ordinal}");
        let mut pod = fixture::pod(&name, if letter == 'f' { Phase::Failed } else { Phase::Running });
        let revision = if "oO".contains(letter) { "old" } else { "new" };
        pod.meta.labels = Decoder::default().labels([(REVISION_LABEL, revision), (NAME_LABEL, &name)]);
        pod.ready = letter.is_uppercase();
        pod.meta.deleted = (letter == 't').then_some(NOW);
        pod
    };
    let pods: Vec<_> = pods
        .chars()
        .enumerate()
        .filter(|(_, letter)| *letter != '-')
        .map(pod)
        .map(Arc::new)
        .collect();
    let [current, update] = ["old", "new"].map(|name| RevisionTemplate {
        name: name.into(),
        data: "".into(),
    });
    let revisions = Revisions {
        current,
        update,
        held: BTreeMap::new(),
        names: Vec::new(),
        collisions: 0,
    };
    let pods = PodsByOrdinal::new(&set, &revisions, &pods, NOW);
    pod_work::plan(
        &pods,
        &Claims::default(),
        &[],
        &Namesakes::default(),
        &Damper::default(),
        &Resizing::new(&pods, &[], &resize::Refusals::default(), resize::Permitted::Nothing),
    )
}

/// The plan's creations (`+0new`) and deletions (`-2`) in the order of its phases.
fn check(spec: Value, pods: &str) -> String {
    let decision = plan_for(spec, pods);
    let deletion = |pod: &Arc<Pod>| pod.name()[1..].to_owned();
    let steps = decision.steps.iter().map(|step| match &step.action {
        Action::Create(revision) => format!("+{}{}", step.ordinal, revision.name),
        Action::Delete(pod) => deletion(pod),
        other => format!("{other:?}"),
    });
    decision
        .condemned
        .iter()
        .map(deletion)
        .chain(steps)
        .chain(decision.outdated.iter().map(deletion))
        .collect::<Vec<_>>()
        .join(" ")
}

fn rolling(policy: &str, rolling: Value) -> Value {
    json!({"podManagementPolicy": policy, "updateStrategy": {"rollingUpdate": rolling}})
}

#[test]
fn an_ordered_set_takes_one_step_at_a_time() {
    for (pods, writes) in [
        ("", "+0new"),
        ("N-N", "+1new"),
        ("n--", ""),
        ("Nf-", "-1"),
        ("NNNNN", "-4"),
        ("NnNNN", ""),
        ("NNNnn", ""),
        ("NNNNn", "-4"),
        ("NNNNt", ""),
        ("OOON", "-3"),
        ("OON", "-1"),
        ("OOn", ""),
        ("OOo", ""),
    ] {
        assert_eq!(check(json!({}), pods), writes, "{pods}");
    }
}

#[test]
fn a_parallel_set_deletes_condemned_pods_before_it_creates() {
    for (pods, writes) in [
        ("n--NN", "-4 -3 +1new +2new"),
        ("oOO", "-0"),
        ("nOO", ""),
        ("OOO", "-2"),
        ("OoN", "-1"),
        ("OOn", ""),
        ("OO-", "+2new"),
    ] {
        assert_eq!(check(rolling("Parallel", json!({})), pods), writes, "{pods}");
    }
}

#[test]
fn max_unavailable_is_a_budget_that_broken_old_pods_do_not_block() {
    for (policy, budget, pods, writes) in [
        ("OrderedReady", json!(2), "OOO", "-2 -1"),
        ("OrderedReady", json!("10%"), "OOO", "-2"),
        ("OrderedReady", json!(2), "OOn", ""),
        ("Parallel", json!(2), "OOn", "-1"),
        ("Parallel", json!(1), "ooO", "-1 -0"),
    ] {
        assert_eq!(
            check(rolling(policy, json!({"maxUnavailable": budget})), pods),
            writes,
            "{policy} {pods}"
        );
    }
}

#[test]
fn the_partition_counts_from_the_first_ordinal() {
    let mut spec = rolling("Parallel", json!({"partition": 2}));
    spec["ordinals"] = json!({"start": 1});
    assert_eq!(check(spec.clone(), "O"), "-0 +1old +2old +3new");
    assert_eq!(check(spec, "-OON"), "");
}

#[test]
fn a_huge_set_is_planned_in_bursts() {
    assert_eq!(
        check(json!({"replicas": i32::MAX, "podManagementPolicy": "Parallel"}), "")
            .split(' ')
            .count(),
        500
    );
}

#[test]
fn a_stuck_pod_is_replaced_only_while_the_updated_ones_are_available() {
    for (pods, writes) in [
        ("OOo", "-2"),
        ("oOo", "-0"),
        ("Oon", ""),
        ("N-o", "+1new"),
        ("tOo", ""),
        ("NoN", "-1"),
    ] {
        assert_eq!(check(json!({"stuck": "0s"}), pods), writes, "{pods}");
    }
}

#[test]
fn the_hold_names_the_pod_that_is_in_the_way() {
    for (policy, pods, words) in [
        ("Parallel", "nOn", "waiting for pod s-2 to become ready"),
        ("Parallel", "nNn", "waiting for pod s-0 to become ready"),
        (
            "OrderedReady",
            "NNNfn",
            "waiting for someone to delete pod s-3, which has ended",
        ),
    ] {
        let hold = plan_for(rolling(policy, json!({})), pods).hold.unwrap().to_string();
        assert!(hold.starts_with(words), "{pods}: {hold}");
    }
}
