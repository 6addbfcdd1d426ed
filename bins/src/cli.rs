//! The command line. Flags that upstream has keep its names.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};
use oarsman_core::cron::Zone;
use oarsman_core::object::{Selector, parse_duration};
use oarsman_simulate::Fates;

use crate::upstream_flags::{ControllerChoice, boolean};

/// Upstream logs what it does to each object from this verbosity on.
const DEBUG_VERBOSITY: u32 = 4;

/// Kubernetes' workload controllers
#[derive(Parser)]
#[command(
    version,
    args_override_self = true,
    after_help = "Installed on the PATH as kubectl-oarsman, this is also the plugin `kubectl oarsman`."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show what manifests will do, in virtual time and with no cluster
    Simulate(SimulateArgs),
    /// Say what live workloads do next, or what they wait for (reads only)
    Explain(ExplainArgs),
    /// Wait until workloads are rolled out or complete, and name the cause if they are not (reads only)
    Wait(WaitArgs),
    /// Do what oarsman/… annotations ask, while kube-controller-manager stays in charge
    Assist(AssistArgs),
    /// Compare oarsman's plans with what kube-controller-manager does (reads only)
    Shadow(ShadowArgs),
    /// Say whether it is safe to switch, and what that would do (reads only)
    Check(CheckArgs),
    /// Run the controllers
    Run(RunArgs),
    /// Remove oarsman's conditions and Leases, when switching back to kube-controller-manager
    HandBack(HandBackArgs),
    /// Print a shell completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "PATH")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "What to manage")]
pub struct Selection {
    /// Any of job, statefulset, replicaset, deployment, cronjob and daemonset, or all; `*` is the first three, or the only one in this binary,
    /// and `-job` leaves one out [default: *]
    #[arg(long, value_delimiter = ',', value_name = "LIST", allow_hyphen_values = true, value_parser = ControllerChoice::parse)]
    pub controllers: Vec<ControllerChoice>,
    /// Manage this namespace alone [default: all]
    #[arg(short, long, value_name = "NAME", value_parser = dns_name)]
    pub namespace: Option<String>,
    /// Run only the Jobs whose spec.managedBy is NAME, such as oarsman/job; upstream can stay on
    #[arg(long, value_name = "NAME", value_parser = manager_name)]
    pub job_managed_by: Option<String>,
    #[command(flatten)]
    pub cron: CronZone,
}

#[derive(Args, Clone, Default)]
pub struct CronZone {
    /// The zone of the CronJobs that name none; upstream uses that of its own process [default: for run that of this
    /// process, and otherwise UTC]
    #[arg(long, value_name = "ZONE")]
    pub cron_time_zone: Option<Zone>,
}

impl CronZone {
    /// For the commands that look on from anywhere, whose own zone says nothing of the cluster's.
    pub fn or_utc(&self) -> Zone {
        self.cron_time_zone.clone().unwrap_or(Zone::UTC)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Leader election")]
pub struct Election {
    /// Run each controller only while holding its Lease
    #[arg(long, default_value_t = true, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    pub leader_elect: bool,
    /// Keep a standby's caches current, so that it takes over without listing
    #[arg(long, default_value_t = true, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    pub warm_standby: bool,
    /// How long a standby waits for a silent leader
    #[arg(long, default_value = "15s", value_parser = parse_duration, value_name = "DURATION")]
    pub leader_elect_lease_duration: Duration,
    /// How long a leader keeps writing without renewing
    #[arg(long, default_value = "10s", value_parser = parse_duration, value_name = "DURATION")]
    pub leader_elect_renew_deadline: Duration,
    /// How often the Lease is renewed, or tried for
    #[arg(long, default_value = "2s", value_parser = parse_duration, value_name = "DURATION")]
    pub leader_elect_retry_period: Duration,
    /// The kind of lock
    #[arg(long, default_value = "leases", value_parser = ["leases"], value_name = "KIND")]
    pub leader_elect_resource_lock: String,
    #[command(flatten)]
    pub leases: Leases,
}

#[derive(Args)]
#[command(next_help_heading = "Leader election")]
pub struct Leases {
    /// The prefix of the Leases' names; instances for disjoint namespaces each need their own
    #[arg(long, default_value = "oarsman", value_name = "PREFIX", value_parser = dns_name)]
    pub leader_elect_resource_name: String,
    /// The namespace of the Leases
    #[arg(long, default_value = "kube-system", value_name = "NAME", value_parser = dns_name)]
    pub leader_elect_resource_namespace: String,
}

/// What `run` would manage, and `check` looks at.
#[derive(Args)]
pub struct Target {
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub election: Election,
    /// auto: write only while upstream's controller is seen to be off. off: never wait for it, and only warn
    #[arg(long, default_value = "auto", value_name = "MODE", help_heading = "What to manage")]
    pub upstream: UpstreamMode,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum UpstreamMode {
    Auto,
    Off,
}

#[derive(Args)]
#[command(after_help = "Exits with 0 if it is safe, and with 1 if it is not or the cluster cannot be reached.")]
pub struct CheckArgs {
    /// Say whether oarsman can be removed, in place of whether it can be started
    #[arg(long)]
    pub switch_back: bool,
    /// Check this user's permissions, such as system:serviceaccount:kube-system:oarsman [default: your own]
    #[arg(long = "as", value_name = "USER", conflicts_with = "switch_back")]
    pub user: Option<String>,
    /// Fail on whatever is unsure
    #[arg(long)]
    pub strict: bool,
    /// The form of the answer
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Args)]
#[command(after_help = "Exits with 0 if every difference is intended, 1 if one is unexplained, and 2 on an error.")]
pub struct ShadowArgs {
    /// How long to compare, once everything has been listed [default: until Ctrl-C]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    pub duration: Option<Duration>,
    /// The form of the report
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
    /// Any of job, statefulset, replicaset, deployment, cronjob and daemonset, or all; `*` is the first three, or the only one in this binary,
    /// and `-job` leaves one out [default: *]
    #[arg(long, value_delimiter = ',', value_name = "LIST", allow_hyphen_values = true, value_parser = ControllerChoice::parse)]
    pub controllers: Vec<ControllerChoice>,
    /// This namespace alone [default: all]
    #[arg(short, long, value_name = "NAME", value_parser = dns_name)]
    pub namespace: Option<String>,
    #[command(flatten)]
    pub cron: CronZone,
    #[command(flatten)]
    pub connection: Connection,
    /// Where to serve /metrics, /healthz and /readyz; 0 for nowhere
    #[arg(long, default_value = "0", value_name = "HOST:PORT", help_heading = "Observability")]
    pub metrics_bind_address: String,
    #[command(flatten)]
    pub logging: Logging,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Speed")]
pub struct Workers {
    /// The most Jobs of one namespace synced at once [default: as many as can be served]
    #[arg(long, value_parser = workers, value_name = "N")]
    pub concurrent_job_syncs: Option<NonZeroUsize>,
    /// The most StatefulSets of one namespace synced at once [default: as many as can be served]
    #[arg(long, value_parser = workers, value_name = "N")]
    pub concurrent_statefulset_syncs: Option<NonZeroUsize>,
    /// The most ReplicaSets of one namespace synced at once [default: as many as can be served]
    #[arg(long, value_parser = workers, value_name = "N")]
    pub concurrent_replicaset_syncs: Option<NonZeroUsize>,
    /// The most Deployments of one namespace synced at once [default: as many as can be served]
    #[arg(long, value_parser = workers, value_name = "N")]
    pub concurrent_deployment_syncs: Option<NonZeroUsize>,
    /// The most CronJobs of one namespace synced at once [default: as many as can be served]
    #[arg(long, value_parser = workers, value_name = "N")]
    pub concurrent_cron_job_syncs: Option<NonZeroUsize>,
    /// The most DaemonSets of one namespace synced at once [default: as many as can be served]
    #[arg(long, value_parser = workers, value_name = "N")]
    pub concurrent_daemonset_syncs: Option<NonZeroUsize>,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub workers: Workers,
    #[command(flatten)]
    pub process: Process,
}

#[derive(Args)]
pub struct AssistArgs {
    /// Any of job, statefulset, replicaset, deployment, cronjob and daemonset; `*,-job` leaves one out [default: all]
    #[arg(long, value_delimiter = ',', value_name = "LIST", allow_hyphen_values = true, value_parser = ControllerChoice::parse)]
    pub controllers: Vec<ControllerChoice>,
    /// This namespace alone [default: all]
    #[arg(short, long, value_name = "NAME", value_parser = dns_name)]
    pub namespace: Option<String>,
    #[command(flatten)]
    pub cron: CronZone,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub election: Election,
    #[command(flatten)]
    pub process: Process,
}

/// What `run` and `assist` have in common.
#[derive(Args)]
pub struct Process {
    /// Requests a second, for each controller; negative for no limit
    #[arg(
        long,
        default_value_t = 100.0,
        allow_negative_numbers = true,
        value_name = "N",
        help_heading = "Speed"
    )]
    pub kube_api_qps: f64,
    /// Requests that each controller may send at once, after a pause
    #[arg(long, default_value_t = 200, value_name = "N", help_heading = "Speed")]
    pub kube_api_burst: u32,
    /// Where to serve /metrics, /healthz and /readyz; 0 for nowhere
    #[arg(
        long,
        default_value = "127.0.0.1:10267",
        value_name = "HOST:PORT",
        help_heading = "Observability"
    )]
    pub metrics_bind_address: String,
    #[command(flatten)]
    pub logging: Logging,
}

#[derive(Args)]
pub struct Logging {
    /// The form of log lines
    #[arg(long, default_value = "text", value_name = "FORMAT", help_heading = "Observability")]
    pub log_format: Format,
    /// error, warn, info or debug
    #[arg(long, default_value = "info", value_name = "LEVEL", help_heading = "Observability")]
    log_level: tracing::Level,
    /// The log level as kube-controller-manager takes it: 4 and above is debug
    #[arg(
        short,
        long = "v",
        overrides_with = "log_level",
        value_name = "N",
        help_heading = "Observability"
    )]
    verbosity: Option<u32>,
}

#[derive(Args)]
pub struct ExplainArgs {
    /// Only those for which a person must act
    #[arg(long)]
    pub stuck: bool,
    #[command(flatten)]
    pub workloads: WorkloadArgs,
}

#[derive(Args)]
#[command(
    after_help = "Exits with 0 if all are done, 1 if one has failed or is stuck or the time is up, and 2 on an error."
)]
pub struct WaitArgs {
    /// Give up once a pod or a workload has had one cause for this long
    #[arg(long, default_value = "3m", value_parser = parse_duration, value_name = "DURATION")]
    pub stuck_after: Duration,
    /// Give up after this long
    #[arg(long, default_value = "30m", value_parser = parse_duration, value_name = "DURATION")]
    pub timeout: Duration,
    #[command(flatten)]
    pub workloads: WorkloadArgs,
}

/// What `explain` and `wait` have in common.
#[derive(Args)]
pub struct WorkloadArgs {
    /// Such as deploy/web cj/backup, job a b, or kinds alone: job, sts,rs or all
    #[arg(value_name = "KIND[/NAME]", required_unless_present_any = ["all_namespaces", "filename", "selector", "release"])]
    pub workloads: Vec<String>,
    /// Those that a file or a folder names, or - for standard input
    #[arg(short, long, value_name = "PATH", conflicts_with_all = ["workloads", "all_namespaces", "selector", "release"])]
    pub filename: Vec<PathBuf>,
    /// Only those with these labels, such as app=web
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = Selector::parse)]
    pub selector: Option<Selector>,
    /// Only those of this Helm release
    #[arg(long, value_name = "NAME", value_parser = dns_name)]
    pub release: Option<String>,
    /// Their namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = dns_name)]
    pub namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,
    /// The form of the answer
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
    #[command(flatten)]
    pub cron: CronZone,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub struct HandBackArgs {
    /// This namespace alone [default: all]
    #[arg(short, long, value_name = "NAME", value_parser = dns_name)]
    pub namespace: Option<String>,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub leases: Leases,
}

#[derive(Args)]
#[command(
    after_help = "Exits with 0 if every workload completed or became ready, 1 if one failed or is stuck, and 2 for bad input."
)]
pub struct SimulateArgs {
    /// Files, folders, or - for standard input. Each file is applied once the one before has settled
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// The namespace of the objects that name none [default: default, or with --live the context's]
    #[arg(short, long, value_name = "NAME", value_parser = dns_name)]
    pub namespace: Option<String>,
    /// Start from what runs on the cluster, and have that check each workload in a dry run. Nothing is stored
    #[arg(long, conflicts_with_all = ["start", "nodes"])]
    pub live: bool,
    /// Exit with 1 on these too
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    pub fail_on: Vec<Finding>,
    /// What those pods do whose template is new in the last file, as for --pods
    #[arg(long, value_name = "FATES", value_parser = Fates::parse)]
    pub new_pods: Option<Fates>,
    /// What pods do: ready, unready, succeed, fail[:CODE], reject or pending. In a list, such as fail,fail,succeed, each
    /// attempt takes the next and the last repeats [default: succeed for Jobs, otherwise ready]
    #[arg(long, value_name = "FATES", value_parser = Fates::parse)]
    pub pods: Option<Fates>,
    /// From a pod's creation until it starts
    #[arg(long, default_value = "1s", value_parser = parse_duration, value_name = "DURATION")]
    pub start_time: Duration,
    /// From a pod's start until it is ready, or ends
    #[arg(long, default_value = "5s", value_parser = parse_duration, value_name = "DURATION")]
    pub run_time: Duration,
    /// From a pod's deletion until it has stopped
    #[arg(long, default_value = "1s", value_parser = parse_duration, value_name = "DURATION")]
    pub stop_time: Duration,
    /// The most virtual time to simulate; CronJobs run for all of it [default: 24h, and three runs of each CronJob]
    #[arg(long = "for", value_parser = parse_duration, value_name = "DURATION")]
    pub limit: Option<Duration>,
    /// When the simulation begins, such as 2026-10-24 or 2026-10-25T01:30+02:00; without an offset, in --cron-time-zone
    /// [default: 2030-01-01 in UTC]
    #[arg(long, value_name = "DATE")]
    pub start: Option<String>,
    #[command(flatten)]
    pub cron: CronZone,
    /// How many plain nodes there are for DaemonSets, besides the input's Node objects [default: 3, or none beside those]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=10_000))]
    pub nodes: Option<u16>,
    /// Decides the pods' names; the same input and seed give the same output
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub seed: u64,
    /// The form of the output
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Finding {
    Restart,
    Downtime,
    Warning,
}

impl Target {
    /// Whether the controllers stand down beside upstream's.
    pub fn stands_down(&self) -> bool {
        self.upstream == UpstreamMode::Auto && self.selection.job_managed_by.is_none()
    }
}

impl Logging {
    pub fn level(&self) -> tracing::Level {
        match self.verbosity {
            Some(DEBUG_VERBOSITY..) => tracing::Level::DEBUG,
            Some(_) => tracing::Level::INFO,
            None => self.log_level,
        }
    }
}

fn workers(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "expected a whole number from 1")
}

pub fn dns_name(text: &str) -> Result<String, String> {
    let valid = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .bytes()
            .all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
    valid
        .then(|| text.to_owned())
        .ok_or("expected lower-case letters, digits, '-' and '.'".into())
}

fn manager_name(text: &str) -> Result<String, String> {
    if text == "kubernetes.io/job-controller" {
        return Err("that is upstream's own name; leave the flag out to take its place".into());
    }
    match text.split_once('/') {
        Some((domain, path)) if dns_name(domain).is_ok() && !path.is_empty() && text.len() <= 63 => Ok(text.to_owned()),
        _ => Err("expected a domain and a path, at most 63 characters, such as oarsman/job".into()),
    }
}
