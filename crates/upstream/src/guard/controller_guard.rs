//! Lets one controller serve only while there is reason to believe that upstream's is off.
//!
//! Flags decide where they can be read. Otherwise the verdict on upstream's present leader does. Without one, or after
//! a write by upstream, the controller only plans until work has gone unanswered. The manager calls this while it holds
//! the Lease.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;
use tracing::info;

use super::evidence::{Evidence, Sign, UndoneWork};
use super::notice::{Notice, Posted, Reason, StandingDown};
use super::patience::{PATIENCE, until_unanswered};
use super::verdict::{Switch, VerdictStore};
use crate::creator::Creator;
use crate::survey::{FlagEvidence, Leader, Survey};
use oarsman_core::BoxFuture;
use oarsman_core::controller::StatusWriter;
use oarsman_core::controller::{Guarded, Pace, Service};
use oarsman_core::object::{ObjectKey, Str, Time};

pub(crate) struct ControllerGuard {
    /// The name of upstream's controller.
    name: String,
    controller: Guarded,
    surveys: watch::Receiver<Option<Survey>>,
    evidence: Arc<Evidence>,
    verdict: VerdictStore,
    notice: Notice,
}

/// A write that is known to be another controller's.
struct RivalWrite {
    manager: Str,
    /// Such as `wrote the status of a/b`.
    deed: String,
}

impl Service for ControllerGuard {
    fn serve(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.guard())
    }
}

impl ControllerGuard {
    pub fn new(
        controller: Guarded,
        surveys: watch::Receiver<Option<Survey>>,
        verdict: VerdictStore,
        gauge: StandingDown,
    ) -> Self {
        let name = controller.planner.replaces().unwrap_or_default().to_owned();
        let evidence = Arc::new(Evidence::new());
        controller.planner.report_to(evidence.clone());
        Self {
            notice: Notice::new(name.clone(), gauge),
            name,
            controller,
            surveys,
            evidence,
            verdict,
        }
    }

    /// Serves, with fresh caches, whenever upstream's controller is off, and stops when that is in doubt. Returns at
    /// shutdown.
    async fn guard(&self) {
        let mut stop = std::pin::pin!(self.controller.term.ending());
        let keep_stored = tokio::select! {
            biased;
            () = &mut stop => return,
            keep_stored = self.verdict.load() => keep_stored,
        };
        let take_turns = async {
            let mut interruption = None;
            loop {
                tokio::select! {
                    biased;
                    () = &mut stop => return,
                    () = self.until_upstream_is_off(interruption) => {}
                }
                tokio::select! {
                    biased;
                    () = self.until_surveys_raise_doubt() => interruption = None,
                    write = self.next_rival_write() => interruption = Some(write),
                    () = self.controller.service.serve() => return,
                }
            }
        };
        tokio::select! {
            biased;
            () = keep_stored => {}
            () = take_turns => {}
        }
    }

    /// Starts over whenever the flags or the leader change. `write` has just ended a term.
    async fn until_upstream_is_off(&self, mut write: Option<RivalWrite>) {
        let _posted = Posted(&self.notice);
        loop {
            let Some(survey) = self.survey_where(|survey| survey.is_some()).await else {
                continue;
            };
            let flags = survey.flags_on(&self.name);
            let differs = |other: Option<&Survey>| {
                other.is_none_or(|other| other.flags_on(&self.name) != flags || has_new_leader(other, &survey.leader))
            };
            tokio::select! {
                biased;
                _ = self.survey_where(differs) => {}
                () = self.weigh(&survey.leader, &flags, write.take()) => return,
            }
        }
    }

    /// Completes if upstream's controller proves to be off under this leader and these flags.
    async fn weigh(&self, leader: &Leader, flags: &FlagEvidence, write: Option<RivalWrite>) {
        if let FlagEvidence::On(pod) = flags {
            self.verdict.set_on(leader);
            self.stand_down(Reason::Flags, &format!("the flags of pod {pod} leave it on"));
            return pending().await;
        }
        if let Some(write) = &write {
            self.upstream_wrote(write, leader);
        }
        self.controller.refresh_caches().await;
        if *flags == FlagEvidence::Off && write.is_none() {
            return self.verdict.set_off(leader, self.last_upstream_status());
        }
        match self.known_state(leader) {
            Some(Switch::Off) => return,
            Some(Switch::On) => {
                self.verdict.set_on(leader);
                self.stand_down(Reason::StatusWrites, "it has been seen at work");
            }
            None => self.stand_down(Reason::Doubt, "nothing shows yet that it is off"),
        }
        self.plan_until_unanswered(leader, flags).await;
        self.verdict.set_off(leader, self.last_upstream_status());
    }

    /// What the verdict, and the statuses in the cache, say of this leader.
    fn known_state(&self, leader: &Leader) -> Option<Switch> {
        match self.verdict.under(leader) {
            Some(verdict) if self.last_upstream_status() > verdict.last_status => Some(Switch::On),
            Some(verdict) => Some(verdict.upstream),
            None => self.has_written_status(leader).then_some(Switch::On),
        }
    }

    /// Whether a status in the cache bears upstream's name, and is from the time of this leader.
    fn has_written_status(&self, leader: &Leader) -> bool {
        matches!(leader, Leader::Process { since, .. } if self.last_upstream_status() > Some(*since))
    }

    async fn plan_until_unanswered(&self, leader: &Leader, flags: &FlagEvidence) {
        self.evidence.forget_waiting();
        let has_written_by_name = AtomicBool::new(self.has_written_status(leader));
        let note_writes = async {
            let mut signs = self.evidence.signs();
            loop {
                // A create only starts the wait anew, since asking who made it would take a request for each.
                if let Sign::Status { owner, writer } = signs.next().await {
                    has_written_by_name.fetch_or(writer.is_upstream_by_name(), Ordering::Relaxed);
                    self.upstream_wrote(&RivalWrite::of_status(&owner, writer), leader);
                }
            }
        };
        // A process that is surely on, and still renews its Lease, is still on. It has been refused what it leaves undone.
        let undone_work = || {
            let is_alive = self
                .surveys
                .borrow()
                .as_ref()
                .is_some_and(|survey| survey.leader.is_alive());
            if is_alive && *flags != FlagEvidence::Off && has_written_by_name.load(Ordering::Relaxed) {
                UndoneWork::StaleStatus
            } else {
                UndoneWork::Any
            }
        };
        let dry_run = async {
            self.controller.planner.dry_run(Pace::AsInATerm).await;
            pending().await
        };
        let waiting = tokio::select! {
            biased;
            never = note_writes => never,
            never = dry_run => never,
            waiting = until_unanswered(&self.controller, &self.evidence, undone_work) => waiting,
        };
        info!(
            controller = self.name,
            "taking over: {waiting} has waited {}s, and upstream has written nothing of its kind",
            PATIENCE.as_secs()
        );
    }

    async fn until_surveys_raise_doubt(&self) {
        let is_doubtful = |survey: &Survey| {
            matches!(survey.flags_on(&self.name), FlagEvidence::On(_)) || self.verdict.under(&survey.leader).is_none()
        };
        self.survey_where(|survey| survey.is_none_or(is_doubtful)).await;
    }

    /// Against flags that turn upstream's controller off, which a pod can show late, only its own name is proof.
    async fn next_rival_write(&self) -> RivalWrite {
        let mut signs = self.evidence.signs();
        loop {
            let Some(write) = self.attribute(signs.next().await).await else {
                continue;
            };
            let flags = self.surveys.borrow().as_ref().map(|survey| survey.flags_on(&self.name));
            if flags != Some(FlagEvidence::Off) || StatusWriter::is_upstreams_name(&write.manager) {
                return write;
            }
        }
    }

    async fn attribute(&self, sign: Sign) -> Option<RivalWrite> {
        let (kind, child) = match sign {
            Sign::Status { owner, writer } => return Some(RivalWrite::of_status(&owner, writer)),
            Sign::Create { kind, child } => (kind, child),
        };
        let manager = match Creator::of(&self.controller.client, &kind, &child).await {
            Creator::NoRival => return None,
            Creator::Named(manager) => manager,
            Creator::Unknown => "another controller".into(),
        };
        let deed = format!("created {} {child}", kind.kind().to_lowercase());
        Some(RivalWrite { manager, deed })
    }

    fn upstream_wrote(&self, RivalWrite { manager, deed }: &RivalWrite, leader: &Leader) {
        self.verdict.set_on(leader);
        self.stand_down(Reason::StatusWrites, &format!("{manager} {deed}"));
    }

    fn stand_down(&self, reason: Reason, evidence: &str) {
        // It works as it should, and must not hold up its own rollout.
        self.controller.set_ready();
        self.notice.post(reason, evidence);
    }

    /// The time of the newest status that upstream has written under a name that it is known by.
    fn last_upstream_status(&self) -> Option<Time> {
        let writers = self.controller.planner.status_writers().into_iter();
        writers
            .filter(StatusWriter::is_upstream_by_name)
            .map(|writer| writer.time)
            .max()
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

impl RivalWrite {
    fn of_status(owner: &ObjectKey, writer: StatusWriter) -> Self {
        Self {
            manager: writer.manager,
            deed: format!("wrote the status of {owner}"),
        }
    }
}

fn has_new_leader(survey: &Survey, known: &Leader) -> bool {
    survey.leader.identity().is_some() && survey.leader.identity() != known.identity()
}
