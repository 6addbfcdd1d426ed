//! The lines about upstream: whether it runs, and whether its controllers are as the switch needs them, now and after
//! an upgrade.

use oarsman_upstream::{ControllersFlag, Leader, PodHealth, Survey};

use super::kubeadm::KubeadmConfig;
use super::report::{Grade, Line};
use super::roster::Roster;
use crate::kind::Kind;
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

/// A standby's flags count as soon as it leads.
pub fn standbys(survey: &Survey, roster: &Roster) -> Vec<Line> {
    let mut lines = Vec::new();
    for pod in &survey.pods {
        let Some(flag) = &pod.flag else { continue };
        if let Some(wrong) = set_wrongly(flag, roster) {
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

pub fn kubeadm(config: &KubeadmConfig, survey: Option<&Survey>, roster: &Roster) -> Vec<Line> {
    let flag = match config {
        KubeadmConfig::Flag(flag) => flag,
        KubeadmConfig::Forbidden if survey.is_some_and(|survey| !survey.pods.is_empty()) => {
            let message = "may not read the ConfigMap kubeadm-config, which sets upstream's flags at an upgrade";
            return vec![Grade::Unsure.line(message)];
        }
        KubeadmConfig::Forbidden | KubeadmConfig::Absent => return Vec::new(),
        KubeadmConfig::Unreadable(cause) => {
            return vec![Grade::Fail.line(format!("cannot read kubeadm-config: {cause}"))];
        }
    };
    let mut lines = Vec::new();
    if let Some(wrong) = set_wrongly(flag, roster) {
        let value = corrected(flag, roster).entries().collect::<Vec<_>>().join(",");
        lines.push(Grade::Fail.line(format!(
            "at the next upgrade, kubeadm-config turns {wrong}; set `controllers` in its controllerManager.extraArgs to \"{value}\""
        )));
    } else {
        lines.push(Grade::Ok.line("kubeadm-config keeps it so at the next upgrade"));
    }
    if let Some(mistake) = mistake(flag) {
        lines.push(Grade::Unsure.line(format!(
            "kubeadm-config may keep upstream from starting after an upgrade: {mistake}"
        )));
    }
    lines
}

/// How to set upstream's flag.
pub fn advice(survey: Option<&Survey>, roster: &Roster) -> String {
    let flags = || survey.into_iter().flat_map(Survey::flags);
    let wrong = flags().find(|flag| set_wrongly(flag, roster).is_some());
    if let Some(flag) = wrong.or(flags().next()) {
        return format!("Give every kube-controller-manager {}", corrected(flag, roster));
    }
    let mut steps = Vec::new();
    if let Some(entries) = turning_off(&roster.of_oarsman()) {
        steps.push(format!("must have {entries}"));
    }
    if let Some(entries) = turning_off(&roster.of_upstream()) {
        steps.push(format!("must have none of {entries}"));
    }
    format!(
        "The --controllers of every kube-controller-manager {}",
        steps.join(", and ")
    )
}

/// `None` if there are no `kinds`.
fn turning_off(kinds: &[Kind]) -> Option<String> {
    let entries: Vec<_> = kinds
        .iter()
        .map(|kind| format!("-{}-controller", kind.name()))
        .collect();
    (!entries.is_empty()).then(|| entries.join(","))
}

/// Changes only the entries that are wrong.
fn corrected(flag: &ControllersFlag, roster: &Roster) -> ControllersFlag {
    let mut right = flag.clone();
    for name in names_where(&roster.of_oarsman(), |name| flag.enables(name)) {
        right = right.without(&name);
    }
    for name in names_where(&roster.of_upstream(), |name| !flag.enables(name)) {
        right = right.with(&name);
    }
    right
}

/// Such as `job, replicaset on and cronjob off`.
fn set_wrongly(flag: &ControllersFlag, roster: &Roster) -> Option<String> {
    let doubled = names_where(&roster.of_oarsman(), |name| flag.enables(name));
    let missing = names_where(&roster.of_upstream(), |name| !flag.enables(name));
    let mut parts = Vec::new();
    for (names, state) in [(doubled, "on"), (missing, "off")] {
        if !names.is_empty() {
            parts.push(format!("{} {state}", names.join(", ")));
        }
    }
    (!parts.is_empty()).then(|| parts.join(" and "))
}

fn names_where(kinds: &[Kind], holds: impl Fn(&str) -> bool) -> Vec<String> {
    kinds
        .iter()
        .map(|kind| kind.name())
        .filter(|name| holds(name))
        .collect()
}

fn mistake(flag: &ControllersFlag) -> Option<String> {
    let entry = flag.entries().find(|entry| !is_upstreams_entry(entry))?;
    Some(format!(
        "its --controllers has {entry:?}, which upstream 1.34 does not know"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::roster::Side;

    /// The grades of the lines about a kubeadm-config, if oarsman is to run Jobs and upstream CronJobs.
    fn grades(flag: &str) -> Vec<Grade> {
        let mut roster = Roster::default();
        roster.add(Kind::Job, Side::Oarsman);
        roster.add(Kind::Cronjob, Side::Upstream);
        let lines = kubeadm(&KubeadmConfig::Flag(ControllersFlag::of(flag)), None, &roster);
        lines.iter().map(|line| line.grade).collect()
    }

    #[test]
    fn entries_that_are_not_ours_never_change_the_verdict_on_ours() {
        for alias in [
            "podgc",
            "route",
            "service",
            "endpoint",
            "attachdetach",
            "pvc-protection",
        ] {
            assert_eq!(grades(&format!("*,-{alias}")), [Grade::Fail], "{alias}");
            assert_eq!(grades(&format!("*,-{alias},-job")), [Grade::Ok], "{alias}");
        }
        assert_eq!(grades("*,-unheard-of"), [Grade::Fail, Grade::Unsure]);
        assert_eq!(grades("*,-unheard-of,-job"), [Grade::Ok, Grade::Unsure]);
    }

    #[test]
    fn a_kind_that_nobody_would_run_fails() {
        assert_eq!(grades("*,-job,-cronjob"), [Grade::Fail]);
    }
}
