//! The lines about upstream: whether it runs, and whether its controllers are as the switch needs them, now and after
//! an upgrade.

use oarsman_core::controller::upstream::{ControllersFlag, Leader, PodHealth, Survey};

use super::kubeadm::KubeadmConfig;
use super::report::{Direction, Grade, Line};
use crate::kind::Kind;
use crate::rival::Rival;
use crate::upstream_flags::is_upstreams_entry;

/// oarsman needs the rest of upstream, such as its garbage collector, and so does the cluster.
pub fn health(survey: &Survey) -> Vec<Line> {
    let mut lines = Vec::new();
    for pod in &survey.pods {
        let name = &pod.name;
        match pod.health {
            PodHealth::Crashing => {
                let cause = pod
                    .flag
                    .as_ref()
                    .and_then(mistake)
                    .unwrap_or_else(|| format!("`kubectl logs -n kube-system {name}` says why"));
                lines.push(Grade::Fail.line(format!(
                    "upstream's pod {name} is crash-looping, or cannot start: {cause}"
                )));
            }
            PodHealth::Lost => {
                lines.push(Grade::Note.line(format!("the node of upstream's pod {name} is not reporting")));
            }
            _ => {}
        }
    }
    match &survey.leader {
        Leader::Process { identity, .. } if survey.leader.is_alive() => {
            lines.push(Grade::Ok.line(format!("upstream runs, as {identity}")));
        }
        Leader::Process { renewed, .. } => lines.push(Grade::Unsure.line(format!(
            "upstream has not renewed its Lease since {renewed}: it is restarting, or cannot start with its flags"
        ))),
        _ => {}
    }
    lines
}

pub fn controller(kind: Kind, rival: &Rival, direction: Direction) -> Line {
    let subject = format!("upstream's {} controller", kind.name());
    let (if_on, if_off) = match direction {
        Direction::ToOarsman => (Grade::Fail, Grade::Ok),
        Direction::BackToUpstream => (Grade::Ok, Grade::Fail),
    };
    match rival {
        Rival::On(evidence) => if_on.line(format!("{subject} appears to be on: {evidence}")),
        Rival::Off(evidence) => if_off.line(format!("{subject} appears to be off: {evidence}")),
        Rival::Unknown => Grade::Unsure.line(format!(
            "nothing shows whether {subject} is on; create a {} and check again in 30 s",
            kind.resource().kind()
        )),
    }
}

/// A standby's flags count as soon as it leads.
pub fn standbys(survey: &Survey, kinds: &[Kind], direction: Direction) -> Vec<Line> {
    let mut lines = Vec::new();
    for pod in &survey.pods {
        let Some(flag) = &pod.flag else { continue };
        if let Some(wrong) = set_wrongly(flag, kinds, direction) {
            let grade = if pod.health == PodHealth::Lost {
                Grade::Unsure
            } else {
                Grade::Fail
            };
            lines.push(grade.line(format!("once pod {} leads, its flags turn {wrong}", pod.name)));
        }
    }
    lines
}

pub fn kubeadm(config: &KubeadmConfig, survey: Option<&Survey>, kinds: &[Kind], direction: Direction) -> Option<Line> {
    let flag = match config {
        KubeadmConfig::Absent => return None,
        KubeadmConfig::Forbidden => {
            let may_be_kubeadm = survey.is_some_and(|survey| !survey.pods.is_empty());
            let message = "may not read the ConfigMap kubeadm-config, which sets upstream's flags at an upgrade";
            return may_be_kubeadm.then(|| Grade::Unsure.line(message));
        }
        KubeadmConfig::Unreadable(cause) => {
            return Some(Grade::Fail.line(format!("cannot read kubeadm-config: {cause}")));
        }
        KubeadmConfig::Flag(flag) => flag,
    };
    if let Some(mistake) = mistake(flag) {
        return Some(Grade::Unsure.line(format!(
            "kubeadm-config may keep upstream from starting after an upgrade: {mistake}"
        )));
    }
    let Some(wrong) = set_wrongly(flag, kinds, direction) else {
        return Some(Grade::Ok.line("kubeadm-config keeps it so at the next upgrade"));
    };
    let mut right = flag.clone();
    for kind in kinds {
        right = match direction {
            Direction::ToOarsman => right.without(&kind.name()),
            Direction::BackToUpstream => right.with(&kind.name()),
        };
    }
    let value = right.entries().collect::<Vec<_>>().join(",");
    Some(Grade::Fail.line(format!(
        "at the next upgrade, kubeadm-config turns {wrong}; set `controllers` in its controllerManager.extraArgs to \"{value}\""
    )))
}

/// Such as `job, replicaset on`.
fn set_wrongly(flag: &ControllersFlag, kinds: &[Kind], direction: Direction) -> Option<String> {
    let should_be_on = direction == Direction::BackToUpstream;
    let names = kinds.iter().map(|kind| kind.name());
    let wrong: Vec<_> = names.filter(|name| flag.enables(name) != should_be_on).collect();
    let state = if should_be_on { "off" } else { "on" };
    (!wrong.is_empty()).then(|| format!("{} {state}", wrong.join(", ")))
}

fn mistake(flag: &ControllersFlag) -> Option<String> {
    let entry = flag.entries().find(|entry| !is_upstreams_entry(entry))?;
    Some(format!(
        "its --controllers has {entry:?}, which upstream 1.34 does not know"
    ))
}
