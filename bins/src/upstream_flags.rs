//! Reading flags as kube-controller-manager does, so that its command line can be copied.

use clap::ValueEnum;
use clap::error::{ContextKind, ErrorKind};

use crate::kind::Kind;

/// The flags of kube-controller-manager 1.34 that oarsman does not have, one a line.
const NOT_OURS: &str = include_str!("upstream_flags.txt");
/// Likewise its controllers, each with its older name if it has one.
const OTHER_CONTROLLERS: &str = include_str!("upstream_controllers.txt");

/// One entry of `--controllers`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControllerChoice {
    /// `*`.
    Defaults,
    All,
    On(Kind),
    Off(Kind),
    /// Turns off a controller that only upstream has.
    OtherOff,
}

impl ControllerChoice {
    pub fn parse(text: &str) -> Result<Self, String> {
        match text {
            "*" => return Ok(Self::Defaults),
            "all" => return Ok(Self::All),
            _ => {}
        }
        let name = text.strip_prefix('-').unwrap_or(text);
        let is_off = name != text;
        match Kind::from_str(name, false) {
            Ok(kind) if is_off => Ok(Self::Off(kind)),
            Ok(kind) => Ok(Self::On(kind)),
            Err(_) if !is_upstreams_controller(name) => {
                Err("expected job, statefulset, replicaset, deployment, cronjob, daemonset, one of those after `-`, `*` or all".into())
            }
            Err(_) if is_off => Ok(Self::OtherOff),
            Err(_) => Err("that controller of kube-controller-manager has no meaning here; remove it".into()),
        }
    }

    /// The controllers that `choices` turn on. The first entry that names a controller decides about it.
    pub fn resolve(choices: &[Self], defaults: &[Kind]) -> Vec<Kind> {
        let is_on = |kind: &Kind| {
            let named = choices
                .iter()
                .find(|choice| [Self::On(*kind), Self::Off(*kind)].contains(choice));
            match named {
                Some(choice) => *choice == Self::On(*kind),
                None if choices.contains(&Self::All) => true,
                None => defaults.contains(kind) && (choices.is_empty() || choices.contains(&Self::Defaults)),
            }
        };
        Kind::value_variants().iter().copied().filter(is_on).collect()
    }
}

/// Whether upstream 1.34 accepts this entry of its own `--controllers`.
pub fn is_upstreams_entry(entry: &str) -> bool {
    let name = entry.strip_prefix('-').unwrap_or(entry);
    let is_ours = |kind: &Kind| name.strip_suffix("-controller").unwrap_or(name) == kind.name();
    entry == "*" || Kind::value_variants().iter().any(is_ours) || is_upstreams_controller(name)
}

fn is_upstreams_controller(name: &str) -> bool {
    OTHER_CONTROLLERS.split_whitespace().any(|other| other == name)
}

/// The spellings that Go's flags take.
pub fn boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("expected true or false"),
    }
}

/// What to say in place of `error`, if it is about a flag that only upstream has.
pub fn meaningless_flag(error: &clap::Error) -> Option<String> {
    if error.kind() != ErrorKind::UnknownArgument {
        return None;
    }
    let flag = error.get(ContextKind::InvalidArg)?.to_string();
    let name = flag.strip_prefix("--")?.replace('_', "-");
    let is_upstreams = NOT_OURS.lines().any(|line| line.replace('_', "-") == name);
    is_upstreams.then(|| format!("{flag} is a flag of kube-controller-manager that has no meaning here; remove it"))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::{Cli, Command, RunArgs};

    fn run(flags: &str) -> Result<RunArgs, clap::Error> {
        let words = ["oarsman", "run"].into_iter().chain(flags.split(' '));
        let Command::Run(args) = Cli::try_parse_from(words)?.command else {
            panic!("not `run`")
        };
        Ok(args)
    }

    #[test]
    fn the_last_of_a_repeated_flag_wins() {
        let args = run("--kube-api-qps=5 --leader-elect=True --kube-api-qps -1 --leader-elect=0").unwrap();
        assert_eq!(
            (args.process.kube_api_qps, args.target.election.leader_elect),
            (-1.0, false)
        );
    }

    #[test]
    fn verbosity_from_4_means_debug() {
        for (flags, level) in [("-v=2", "INFO"), ("--v 4", "DEBUG"), ("-v 9 --log-level=warn", "WARN")] {
            assert_eq!(run(flags).unwrap().process.logging.level().as_str(), level);
        }
    }

    #[test]
    fn a_star_means_the_defaults_that_are_not_turned_off() {
        for (flags, expected) in [
            (
                "--controllers=*,-job-controller",
                &[Kind::Statefulset, Kind::Replicaset][..],
            ),
            (
                "--controllers -sts,*,-cronjob,-token-cleaner-controller",
                &[Kind::Job, Kind::Replicaset],
            ),
            (
                "--controllers=replicaset --controllers=job",
                &[Kind::Job, Kind::Replicaset],
            ),
            ("--controllers=-job", &[]),
            (
                "--controllers=all,-job,-sts,-rs,-deploy",
                &[Kind::Cronjob, Kind::Daemonset],
            ),
            ("--controllers=*,-job,-rs,cronjob", &[Kind::Statefulset, Kind::Cronjob]),
        ] {
            let choices = run(flags).unwrap().target.selection.controllers;
            assert_eq!(
                ControllerChoice::resolve(&choices, &Kind::value_variants()[..3]),
                expected,
                "{flags}"
            );
        }
    }

    #[test]
    fn only_upstreams_other_flags_are_called_meaningless() {
        let message = |flags| meaningless_flag(&run(flags).err().unwrap());
        assert!(
            message("--cluster-cidr=10.0.0.0/8")
                .unwrap()
                .starts_with("--cluster-cidr is a flag of")
        );
        assert_eq!(message("--cluster-cider"), None);
    }
}
