//! `oarsman check`: whether it is safe to switch, either way, and what a switch would do. It stores nothing.

mod kubeadm;
mod leftovers;
mod report;
mod roster;
mod upstream;

use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;
use oarsman_core::controller::{Explanations, ToExplain};
use oarsman_core::cron::Zone;
use oarsman_core::object::Time;
use oarsman_core::{ApiError, Client, Clock, Controller, LeaderElection, ObjectKey, ResourceType};
use oarsman_upstream::Survey;
use serde::de::IgnoredAny;

use self::kubeadm::KubeadmConfig;
use self::report::{Direction, Effect, Grade, Line, Report};
use self::roster::{Roster, Side};
use crate::access::{Finding, needs_to_run, review};
use crate::cli::{CheckArgs, Format, Target, Workers};
use crate::cluster::Cluster;
use crate::kind::Kind;
use crate::rival::{Holder, Signs};
use crate::{LinkedController, print, print_lines};

struct Checker<'a> {
    target: &'a Target,
    /// The kinds that `--controllers` names.
    chosen: Vec<Kind>,
    /// The processes that run those now.
    replaced: Vec<String>,
    roster: Roster,
    client: Client,
    election: Option<LeaderElection>,
    survey: Option<Survey>,
    now: Time,
    report: Report,
    /// The worst grade of the lines on whether upstream's controllers are as the switch needs them.
    flags: Grade,
}

pub async fn check(args: &CheckArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    let target = &args.target;
    let controllers = target.selection.controllers(linked, &Workers::default(), &Zone::UTC)?;
    let election = target.election.settings()?;
    let cluster = Cluster::reach(&target.connection).await?;
    let mut report = Report {
        direction: if args.switch_back {
            Direction::BackToUpstream
        } else {
            Direction::ToOarsman
        },
        failing: if args.strict { Grade::Unsure } else { Grade::Fail },
        lines: Vec::new(),
        advice: None,
        effect: None,
    };
    if report.direction == Direction::ToOarsman {
        report.effect = Some(Effect::default());
        report.lines.push(server(&cluster));
        // Only the permissions are that user's. The evidence is read with the caller's own, which may see more.
        let client = match &args.user {
            Some(user) => Cluster::reach_as(&target.connection, Some(user)).await?.client(),
            None => cluster.client(),
        };
        let findings = review(&client, needs_to_run(target, &controllers, election.as_ref())).await;
        report
            .lines
            .extend(findings.map_err(|error| cluster.advise(error))?.iter().map(permission));
    }

    let mut checker = Checker {
        target,
        chosen: controllers.iter().map(|(kind, _)| *kind).collect(),
        replaced: Vec::new(),
        roster: Roster::default(),
        client: cluster.client(),
        election,
        survey: None,
        now: Clock::system().now(),
        report,
        flags: Grade::Ok,
    };
    checker.check_namespaces().await;
    checker.survey_upstream().await;
    for (kind, controller) in &controllers {
        checker.check_controller(*kind, &**controller).await;
    }
    if target.selection.job_managed_by.is_none() {
        checker.check_other_kinds(linked).await;
    }
    checker.check_what_comes_later().await;

    let report = checker.report;
    match args.output {
        Format::Text => print_lines(report.text()),
        Format::Json => print(&report.json()),
    }
    Ok(if report.is_safe() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

impl Checker<'_> {
    fn namespace(&self) -> &str {
        self.target.selection.namespace.as_deref().unwrap_or_default()
    }

    async fn check_namespaces(&mut self) {
        let mut wanted = Vec::new();
        if self.election.is_some() {
            wanted.push((
                Grade::Fail,
                &self.target.election.leases.leader_elect_resource_namespace,
            ));
        }
        wanted.extend(self.target.selection.namespace.iter().map(|name| (Grade::Note, name)));
        let namespaces = ResourceType::cluster_scoped("v1", "Namespace", "namespaces");
        for (grade, name) in wanted {
            // A credential that may not read namespaces finds none missing.
            let found = self
                .client
                .get::<IgnoredAny>(&namespaces, &ObjectKey::new("", &**name))
                .await;
            if matches!(found, Ok(None)) {
                self.report
                    .lines
                    .push(grade.line(format!("there is no namespace {name}")));
            }
        }
    }

    async fn survey_upstream(&mut self) {
        if self.target.selection.job_managed_by.is_some() {
            return;
        }
        match Survey::take(&self.client, self.now).await {
            Ok(survey) => {
                self.report.lines.extend(upstream::health(&survey));
                self.survey = Some(survey);
            }
            Err(error) => self
                .report
                .lines
                .push(Grade::Unsure.line(format!("cannot look at upstream: {error}"))),
        }
    }

    async fn check_controller(&mut self, kind: Kind, controller: &dyn Controller) {
        let lease = self.lease(&controller.lease_suffix());
        let mut holder = None;
        if let Some(lease) = &lease {
            let found = Holder::of(&self.client, lease, self.now).await;
            self.report.lines.push(lease_line(lease, &found));
            holder = found.ok();
        }
        if let Some(Holder::Live(name)) = &holder {
            self.replaced.push(name.to_string());
        }
        let workloads = self.plan_workloads(kind, controller).await;
        let is_starting = self.report.direction == Direction::ToOarsman;
        if is_starting {
            self.report.lines.extend(doubts(kind, &workloads));
        }
        match &self.target.selection.job_managed_by {
            None => self.judge(kind, holder, &workloads).await,
            Some(name) if is_starting => {
                let message = format!("upstream can stay on: it skips Jobs managed by {name}");
                self.report.lines.push(Grade::Ok.line(message));
            }
            Some(_) => {}
        }
    }

    /// The kinds that `--controllers` leaves out need a controller too. Their workloads and Leases are only evidence,
    /// which a credential that is made for the chosen kinds may not read.
    async fn check_other_kinds(&mut self, linked: &[LinkedController]) {
        for kind in Kind::value_variants().iter().copied() {
            if self.chosen.contains(&kind) {
                continue;
            }
            let mut holder = None;
            if let Some(lease) = self.lease(&kind.name()) {
                holder = Holder::of(&self.client, &lease, self.now).await.ok();
            }
            let mut workloads = Explanations::new();
            if let Ok(linked) = kind.find(linked)
                && self.report.direction == Direction::BackToUpstream
            {
                let controller = linked.with_defaults(&self.target.selection.cron);
                let explained = controller.explain(&self.client, &self.scope(), self.now).await;
                workloads = explained.unwrap_or_default();
            }
            self.judge(kind, holder, &workloads).await;
        }
    }

    /// Says whether `kind` will have exactly one controller.
    async fn judge(&mut self, kind: Kind, holder: Option<Holder>, workloads: &Explanations) {
        let lease = self.target.election.leases.lease_for(&kind.name());
        let signs = Signs::read(&self.client, kind, self.survey.as_ref(), &lease, holder).await;
        let direction = self.report.direction;
        let rival = signs.rival();
        let side = Side::of(&signs, &self.chosen, &self.replaced, direction);
        self.roster.add(kind, side);
        let line = side.judge(kind, &rival);
        self.flags = self.flags.max(line.grade);
        self.report.lines.push(line);
        if direction == Direction::BackToUpstream {
            self.report
                .lines
                .extend(leftovers::of_controller(&signs, self.target, workloads));
        }
    }

    fn lease(&self, suffix: &str) -> Option<ObjectKey> {
        Some(self.election.as_ref()?.lease_for(suffix))
    }

    fn scope(&self) -> ToExplain {
        let namespace = self.target.selection.namespace.clone();
        namespace.map_or(ToExplain::All, ToExplain::Namespace)
    }

    async fn plan_workloads(&mut self, kind: Kind, controller: &dyn Controller) -> Explanations {
        match controller.explain(&self.client, &self.scope(), self.now).await {
            Ok(workloads) => {
                if let Some(effect) = &mut self.report.effect {
                    effect.add(kind, &workloads);
                }
                workloads
            }
            Err(error) => {
                let plural = kind.resource().plural().to_owned();
                self.report
                    .lines
                    .push(Grade::Unsure.line(format!("cannot plan the {plural}: {error}")));
                self.report.effect = None;
                Explanations::new()
            }
        }
    }

    /// What a failover of upstream, an upgrade or the removal of oarsman would bring.
    async fn check_what_comes_later(&mut self) {
        let manager = self.target.selection.job_managed_by.as_deref();
        if self.report.direction == Direction::BackToUpstream {
            let line = leftovers::managed_jobs(&self.client, self.namespace(), manager).await;
            self.report.lines.extend(line);
        }
        if manager.is_some() {
            return;
        }
        if let Some(namespace) = &self.target.selection.namespace
            && self.report.direction == Direction::ToOarsman
        {
            self.report.lines.push(Grade::Note.line(format!(
                "upstream's controllers go off in every namespace, so each one besides {namespace} needs an oarsman too"
            )));
        }
        let survey = self.survey.as_ref();
        if let Some(survey) = survey
            && self.flags != Grade::Fail
        {
            let standbys = upstream::standbys(survey, &self.roster);
            self.flags = standbys.iter().map(|line| line.grade).fold(self.flags, Grade::max);
            self.report.lines.extend(standbys);
        }
        let config = KubeadmConfig::read(&self.client).await;
        self.report
            .lines
            .extend(upstream::kubeadm(&config, survey, &self.roster));
        if self.flags != Grade::Ok {
            self.report.advice = Some(upstream::advice(survey, &self.roster));
        }
    }
}

/// Many workloads usually have one cause, so only the first few are named.
fn doubts(kind: Kind, workloads: &Explanations) -> Vec<Line> {
    const NAMED: usize = 5;
    let name = kind.name();
    let mut lines = Vec::new();
    for (key, workload) in workloads {
        for doubt in &workload.doubts {
            lines.push(Grade::Unsure.line(format!("{name} {key}: {doubt}")));
        }
    }
    if lines.len() > NAMED {
        let more = lines.split_off(NAMED).len();
        lines.push(Grade::Unsure.line(format!(
            "{more} more like these; `oarsman explain {name} -A` shows them"
        )));
    }
    lines
}

fn server(cluster: &Cluster) -> Line {
    let server = format!("server {} is {}", cluster.backend.server(), cluster.version);
    if cluster.is_supported() {
        Grade::Ok.line(server)
    } else {
        Grade::Fail.line(format!("{server}; 1.33 to 1.37 are supported"))
    }
}

fn permission(Finding { need, missing }: &Finding) -> Line {
    if missing.is_empty() {
        return Grade::Ok.line(format!("may {} {need}", need.permission.verbs.join(", ")));
    }
    match need.permission.optional {
        Some(loss) => Grade::Note.line(format!("may not {} {need}, so {loss}", missing.join(", "))),
        None => Grade::Fail.line(format!("may not {} {need}", missing.join(", "))),
    }
}

fn lease_line(lease: &ObjectKey, holder: &Result<Holder, ApiError>) -> Line {
    match holder {
        Ok(Holder::Never | Holder::Released) => Grade::Ok.line(format!("Lease {lease} is free")),
        Ok(Holder::Silent(name, since)) => {
            Grade::Ok.line(format!("Lease {lease} has expired; {name} last renewed it at {since}"))
        }
        Ok(Holder::Live(name)) => {
            Grade::Note.line(format!("Lease {lease} is held by {name}; a new process would stand by"))
        }
        Err(error) => Grade::Fail.line(format!("cannot read Lease {lease}: {error}")),
    }
}
