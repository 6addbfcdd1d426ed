//! Whose controller runs a kind of workload, by oarsman's Lease, upstream's flags and the probe.

use oarsman_core::object::{Time, seconds};
use oarsman_core::{ApiError, Client, ObjectKey, ResourceType};
use oarsman_upstream::{FlagEvidence, Leader, Probe, ProbeState, Survey, Switch};

use serde::Deserialize;

use crate::kind::Kind;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lease {
    spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    holder_identity: Option<String>,
    lease_duration_seconds: Option<i32>,
    renew_time: Option<Time>,
}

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
    probe: Option<ProbeState>,
}

impl Holder {
    pub async fn of(client: &Client, lease: &ObjectKey, now: Time) -> Result<Self, ApiError> {
        let lease = client.get::<Lease>(&ResourceType::LEASE, lease).await?;
        let spec = lease.unwrap_or_default().spec;
        let Some(renewed) = spec.renew_time else {
            return Ok(Self::Never);
        };
        let has_expired = renewed + seconds(spec.lease_duration_seconds.unwrap_or(0)) < now;
        Ok(match spec.holder_identity.filter(|holder| !holder.is_empty()) {
            Some(name) if has_expired => Self::Silent(name, renewed),
            Some(name) => Self::Live(name),
            None => Self::Released,
        })
    }
}

impl<'a> Signs<'a> {
    /// Reads the probe that belongs to `lease`. One that may not be read counts as none.
    pub async fn read(
        client: &Client,
        kind: Kind,
        survey: Option<&'a Survey>,
        lease: &ObjectKey,
        holder: Option<Holder>,
    ) -> Self {
        let mut probe = None;
        if let Some(of_kind) = Probe::of(&kind.resource(), lease) {
            probe = of_kind.read(client).await.unwrap_or_default();
        }
        Self {
            kind,
            survey,
            holder,
            probe,
        }
    }

    pub fn oarsman_leads(&self) -> bool {
        matches!(self.holder, Some(Holder::Live(_)))
    }

    /// Whether oarsman has asked, and is still without an answer.
    pub fn is_asking(&self) -> bool {
        self.probe.is_some() && matches!(self.rival(), Rival::Unknown)
    }

    /// oarsman then stands down, unless it runs with `--upstream=off`.
    pub fn both_are_on(&self) -> bool {
        self.oarsman_leads() && matches!(self.rival(), Rival::On(_))
    }

    /// A touched probe outranks the flags, which a pod can show late.
    pub fn rival(&self) -> Rival {
        let leader = self.survey.map_or(&Leader::Hidden, |survey| &survey.leader);
        let answer = self.probe.as_ref().and_then(|probe| probe.answer(leader));
        let flags = self
            .survey
            .map_or(FlagEvidence::Unknown, |survey| survey.flags_on(&self.kind.name()));
        let has_returned = self.probe.as_ref().is_some_and(ProbeState::shows_a_return);
        match (flags, answer) {
            (FlagEvidence::On(pod), _) => Rival::On(format!("the flags of pod {pod} leave it on")),
            (_, Some(Switch::On)) => Rival::On("it has answered oarsman's probe".into()),
            (FlagEvidence::Off, _) => Rival::Off("its flags turn it off".into()),
            (_, Some(Switch::Off)) => Rival::Off("it leaves oarsman's probe unanswered".into()),
            (_, None) if has_returned => Rival::On("it has answered oarsman's probe since it restarted".into()),
            (_, None) => Rival::Unknown,
        }
    }
}
