//! Lets one controller serve only while upstream's leaves its probe alone. The manager runs this while it holds the Lease.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use oarsman_core::cache::Cache;
use oarsman_core::controller::{Guarded, PROBE_LABEL, Service};
use oarsman_core::object::{Meta, Selector};
use oarsman_core::{ApiError, BoxFuture};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::notice::{Notice, Reason, Shown};
use super::silence::{Outlook, Silence};
use crate::probe::{Probe, Switch};
use crate::survey::{FlagEvidence, Leader, Survey};

const POLL: Duration = Duration::from_millis(250);
/// An upstream with no Lease can restart unseen, so it is asked again this often.
const ASK_AGAIN: Duration = Duration::from_secs(2);
const AFTER_REFUSAL: Duration = Duration::from_secs(10);
/// A control that has had no answer for this long is worth a warning.
const OVERDUE: Duration = Duration::from_secs(60);

pub(crate) struct ControllerGuard {
    pub controller: Guarded,
    /// `None` for a kind that has none. Then only flags can say that upstream is off.
    pub probe: Option<Probe>,
    pub surveys: watch::Receiver<Option<Survey>>,
    pub notice: Notice,
}

/// What lets a term go on.
enum Grounds<'a> {
    Untouched(&'a Probe),
    FlagsAlone,
}

impl Service for ControllerGuard {
    fn serve(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let changes = Arc::new(Notify::new());
            tokio::select! {
                biased;
                () = self.follow_probe(changes.clone()) => {}
                () = self.guard(&changes) => {}
            }
        })
    }
}

impl ControllerGuard {
    /// Starts over whenever upstream has a new leader, or its flags come to say on. Returns at shutdown.
    async fn guard(&self, probe_changes: &Notify) {
        let shown = Shown(&self.notice);
        loop {
            let survey = tokio::select! {
                biased;
                () = self.controller.term.ending() => return,
                survey = self.survey_where(|survey| survey.is_some()) => survey,
            };
            let Some(survey) = survey else { continue };
            let grounds = tokio::select! {
                biased;
                () = self.controller.term.ending() => return,
                () = self.until_outdated(&survey) => continue,
                grounds = self.until_upstream_is_off(&survey) => grounds,
            };
            shown.clear();
            let term = async {
                tokio::select! {
                    biased;
                    () = self.controller.term.ending() => {}
                    () = self.controller.refresh_caches() => self.controller.service.serve().await,
                }
            };
            tokio::select! {
                biased;
                () = self.until_outdated(&survey) => {}
                () = self.until_in_doubt(grounds, probe_changes) => {}
                () = term => return,
            }
        }
    }

    async fn until_upstream_is_off(&self, survey: &Survey) -> Grounds<'_> {
        if let FlagEvidence::On(pod) = survey.flags_on(&self.controller.replaces) {
            self.stand_down(Reason::Flags, &format!("the flags of pod {pod} leave it on"));
            return pending().await;
        }
        let mut goes_by_last_answer = true;
        let mut failing_since = None;
        loop {
            let refusal = match &self.probe {
                None => "its kind has no probe".into(),
                Some(probe) => match self.answer(probe, &survey.leader, goes_by_last_answer).await {
                    Ok(Switch::Off) => return Grounds::Untouched(probe),
                    Ok(Switch::On) => {
                        self.stand_down(
                            Reason::Probe,
                            &format!("it has corrected the status of {}", probe.key()),
                        );
                        failing_since = None;
                        sleep(ASK_AGAIN).await;
                        // A leader keeps its flags, and a backlog could make it miss a second question.
                        goes_by_last_answer = self.current().is_some_and(|survey| survey.leader.is_alive());
                        continue;
                    }
                    Err(error)
                        if error.class().is_transient()
                            && failing_since.get_or_insert_with(Instant::now).elapsed() < OVERDUE =>
                    {
                        sleep(ASK_AGAIN / 2).await;
                        continue;
                    }
                    Err(error) => format!("the probe {} is refused: {error}", probe.key()),
                },
            };
            if self.outlook() == Outlook::FlagsSayOff {
                warn!(
                    controller = self.controller.replaces,
                    "going by upstream's flags alone, since {refusal}"
                );
                return Grounds::FlagsAlone;
            }
            self.stand_down(Reason::CannotAsk, &refusal);
            sleep(AFTER_REFUSAL).await;
        }
    }

    async fn answer(&self, probe: &Probe, leader: &Leader, goes_by_last_answer: bool) -> Result<Switch, ApiError> {
        let client = &self.controller.client;
        let last = probe.read(client).await?;
        if goes_by_last_answer {
            if let Some(answer) = last.as_ref().and_then(|state| state.answer(leader)) {
                return Ok(answer);
            }
            self.stand_down(Reason::Doubt, &format!("it is being asked through {}", probe.key()));
        }
        probe.ask(client, leader).await?;
        let mut silence = Silence {
            since: Instant::now(),
            control_answered: None,
            follows_a_contradiction: last.is_some_and(|state| state.contradicts(leader)),
        };
        let mut control = None;
        loop {
            let is_overdue = silence.since.elapsed() >= OVERDUE;
            sleep(if is_overdue { ASK_AGAIN } else { POLL }).await;
            let state = probe.read(client).await?;
            let state = state.ok_or_else(|| ApiError::new(404, "NotFound", "the probe has been deleted"))?;
            if state.is_touched {
                return Ok(Switch::On);
            }
            if silence.is_proof(self.outlook(), Instant::now()) {
                probe.note_unanswered(client, &state, leader).await?;
                info!(
                    controller = self.controller.replaces,
                    "taking over: upstream leaves {} alone",
                    probe.key()
                );
                return Ok(Switch::Off);
            }
            if silence.control_answered.is_some() {
                continue;
            }
            match self.is_control_answered(probe, &mut control, leader).await {
                Ok(true) => silence.control_answered = Some(Instant::now()),
                Ok(false) if is_overdue => {
                    let why = "upstream leads, and its disruption controller does not answer";
                    self.stand_down(Reason::CannotAsk, why);
                }
                Err(error) if is_overdue || !error.class().is_transient() => {
                    let why = format!("the PodDisruptionBudget {} is refused: {error}", probe.key());
                    self.stand_down(Reason::CannotAsk, &why);
                    sleep(ASK_AGAIN).await;
                }
                Ok(false) | Err(_) => {}
            }
        }
    }

    /// The first call asks. That comes after the probe, so that an upstream which is on has had no less time for that.
    async fn is_control_answered(
        &self,
        probe: &Probe,
        asked: &mut Option<Probe>,
        leader: &Leader,
    ) -> Result<bool, ApiError> {
        let client = &self.controller.client;
        if let Some(control) = asked
            && let Some(state) = control.read(client).await?
        {
            return Ok(state.is_touched);
        }
        if let Some(control) = probe.control() {
            control.ask(client, leader).await?;
            *asked = Some(control);
        }
        Ok(false)
    }

    /// A probe that cannot be read for now raises no doubt: nor can anything be written then.
    async fn until_in_doubt(&self, grounds: Grounds<'_>, changes: &Notify) {
        let Grounds::Untouched(probe) = grounds else {
            return pending().await;
        };
        loop {
            changes.notified().await;
            loop {
                match probe.read(&self.controller.client).await {
                    Ok(Some(state)) if !state.is_touched => break,
                    Ok(_) => return,
                    Err(_) => sleep(POLL).await,
                }
            }
        }
    }

    async fn follow_probe(&self, changes: Arc<Notify>) {
        let Some(probe) = &self.probe else {
            return pending().await;
        };
        let labels = Selector::parse(PROBE_LABEL).unwrap_or_default();
        let client = self.controller.client.clone();
        let (probes, keep_current) =
            Cache::<Meta>::alone(client, probe.resource().clone(), probe.key().namespace(), labels);
        probes.subscribe(move |_| changes.notify_one());
        keep_current.await;
    }

    async fn until_outdated(&self, known: &Survey) {
        let says_on = |survey: &Survey| matches!(survey.flags_on(&self.controller.replaces), FlagEvidence::On(_));
        let differs = |survey: &Survey| {
            let leader = survey.leader.identity();
            says_on(survey) != says_on(known) || leader.is_some() && leader != known.leader.identity()
        };
        self.survey_where(|survey| survey.is_none_or(differs)).await;
    }

    fn outlook(&self) -> Outlook {
        match self.current() {
            Some(survey) if survey.flags_on(&self.controller.replaces) == FlagEvidence::Off => Outlook::FlagsSayOff,
            Some(survey) if !survey.leader.is_alive() => Outlook::NoLiveLeader,
            _ => Outlook::Leads,
        }
    }

    fn stand_down(&self, reason: Reason, evidence: &str) {
        // It works as it should, and must not hold up its own rollout.
        self.controller.set_ready();
        self.notice.show(reason, evidence);
    }

    fn current(&self) -> Option<Survey> {
        self.surveys.borrow().clone()
    }

    async fn survey_where(&self, holds: impl Fn(Option<&Survey>) -> bool) -> Option<Survey> {
        let mut surveys = self.surveys.clone();
        let found = surveys
            .wait_for(|survey| holds(survey.as_ref()))
            .await
            .map(|survey| survey.clone());
        match found {
            Ok(survey) => survey,
            Err(_follower_has_stopped) => pending().await,
        }
    }
}
