//! Whose controller runs a kind of workload, from all the signs that one look at a cluster gives.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use oarsman_core::controller::{Explanations, Standing, StatusWriter};
use oarsman_core::object::{Time, seconds};
use oarsman_core::{ApiError, Client, ObjectKey, ResourceType};
use oarsman_upstream::{FlagEvidence, Leader, Survey, Switch, Verdict};

use crate::kind::Kind;

/// A new object that is younger than this may merely be waiting in upstream's queue.
const OVERDUE: Duration = Duration::from_secs(30);

/// Whether upstream's controller appears to be on, with the evidence.
pub enum Rival {
    On(String),
    Off(String),
    Unknown,
}

/// Who holds one of oarsman's Leases.
pub enum Holder {
    /// No process has ever held it.
    Never,
    Released,
    /// With its last renewal.
    Silent(String, Time),
    Live(String),
}

/// What shows whether oarsman's controller, or upstream's, runs one kind.
pub struct Signs<'a> {
    pub kind: Kind,
    pub survey: Option<&'a Survey>,
    /// `None` if oarsman's Lease was not read.
    pub holder: Option<Holder>,
    pub verdict: Option<Verdict>,
    pub workloads: &'a Explanations,
    pub now: Time,
}

impl Holder {
    pub async fn of(client: &Client, lease: &ObjectKey, now: Time) -> Result<Self, ApiError> {
        let lease = client.get::<Lease>(&ResourceType::LEASE, lease).await?;
        let spec = lease.and_then(|lease| lease.spec).unwrap_or_default();
        let Some(renewed) = spec.renew_time else {
            return Ok(Self::Never);
        };
        let renewed = Time::from_seconds(renewed.0.as_second());
        let has_expired = renewed + seconds(spec.lease_duration_seconds.unwrap_or(0)) < now;
        Ok(match spec.holder_identity.filter(|holder| !holder.is_empty()) {
            Some(name) if has_expired => Self::Silent(name, renewed),
            Some(name) => Self::Live(name),
            None => Self::Released,
        })
    }
}

impl Signs<'_> {
    pub fn oarsman_leads(&self) -> bool {
        matches!(self.holder, Some(Holder::Live(_)))
    }

    /// Whether the oarsman that leads has concluded that upstream's controller is on.
    pub fn oarsman_stands_down(&self) -> bool {
        self.oarsman_leads() && self.current_verdict() == Some(Switch::On)
    }

    /// Whether an oarsman leads, and is seen to work beside upstream's present leader. One in doubt is not.
    pub fn oarsman_acts(&self) -> bool {
        match self.current_verdict() {
            Some(verdict) => self.oarsman_leads() && verdict == Switch::Off,
            None => self.oarsman_leads() && self.oarsman_wrote_last().is_some(),
        }
    }

    /// The workload with the latest status, if oarsman wrote that since upstream's present leader began.
    pub fn oarsman_wrote_last(&self) -> Option<&ObjectKey> {
        let (key, writer) = self.last_writer()?;
        let leader = self.survey.map(|survey| &survey.leader);
        let is_outdated = matches!(leader, Some(Leader::Process { since, .. }) if writer.time <= *since);
        (writer.is_ours() && !is_outdated).then_some(key)
    }

    pub fn rival(&self) -> Rival {
        match self.survey.map(|survey| survey.flags_on(&self.kind.name())) {
            Some(FlagEvidence::On(pod)) => return Rival::On(format!("the flags of pod {pod} leave it on")),
            Some(FlagEvidence::Off) => return Rival::Off("its flags turn it off".into()),
            Some(FlagEvidence::Unknown) | None => {}
        }
        if let Some(key) = self.unanswered() {
            return Rival::Off(format!("nothing has written the status of {key}"));
        }
        match (self.last_writer(), self.current_verdict()) {
            (_, Some(Switch::On)) => Rival::On("oarsman has seen it write".into()),
            (Some((key, writer)), _) if !writer.is_ours() => Rival::On(format!(
                "{} wrote the latest status, of {key} at {} (if you have turned it off since, create a {} and check \
                 again in 30 s)",
                writer.manager,
                writer.time,
                self.kind.resource().kind()
            )),
            (_, Some(Switch::Off)) => Rival::Off("oarsman has seen it leave work undone".into()),
            (_, None) => match self.oarsman_wrote_last() {
                Some(key) if self.oarsman_leads() => Rival::Off(format!("oarsman wrote the latest status, of {key}")),
                // Upstream may have taken over since: it writes nothing to what is settled.
                _ => Rival::Unknown,
            },
        }
    }

    /// The controller that wrote a status last, and whose status that was.
    fn last_writer(&self) -> Option<(&ObjectKey, &StatusWriter)> {
        let own = self
            .workloads
            .iter()
            .filter(|(_, one)| one.standing != Standing::Foreign);
        own.filter_map(|(key, one)| Some((key, one.status_writer.as_ref()?)))
            .max_by_key(|(_, writer)| (writer.time, !writer.is_ours()))
    }

    /// A verdict is current while the process that it is about leads, or an oarsman keeps it up to date.
    fn current_verdict(&self) -> Option<Switch> {
        let leader = self.survey.map_or(&Leader::Hidden, |survey| &survey.leader);
        let verdict = self.verdict.as_ref().filter(|verdict| verdict.holds_under(leader))?;
        (leader.is_alive() || self.oarsman_leads()).then_some(verdict.upstream)
    }

    /// A workload that has never had a status, and is newer than upstream's last write.
    fn unanswered(&self) -> Option<&ObjectKey> {
        let writers = self.workloads.values().filter_map(|one| one.status_writer.as_ref());
        let upstream_wrote = writers
            .filter(|writer| !writer.is_ours())
            .map(|writer| writer.time)
            .max();
        let (key, _) = self.workloads.iter().find(|(_, one)| {
            one.status_writer.is_none()
                && one.forecast.finds_status_stale()
                && one.created + OVERDUE < self.now
                && upstream_wrote < Some(one.created)
        })?;
        Some(key)
    }
}
