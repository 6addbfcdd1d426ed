//! Lets one controller serve only while there is reason to believe that upstream's is off.
//!
//! Flags decide where they can be read. Otherwise the verdict on upstream's present leader does. Without one, or after
//! a status write by upstream, the controller rehearses until work has gone unanswered. The runner calls this while it
//! holds the Lease.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::evidence::{Evidence, RivalWrite, Telling};
use super::survey::{FlagEvidence, Leader, Survey};
use super::verdict::{Switch, Verdict, VerdictStore};
use crate::controller::environment::CachesInUse;

use crate::controller::rehearsal::{Pace, Understudy};
use crate::election::Readiness;
use crate::object::ObjectKey;

/// How long work waits for upstream.
const PATIENCE: Duration = Duration::from_secs(10);
/// This long before the end of that, the caches are proven current. A stalled watch makes done work look undone.
const PROOF: Duration = Duration::from_secs(3);
/// Time enough to plan whatever that proof has brought in.
const REPLANNING: Duration = Duration::from_millis(1200);
const TICK: Duration = Duration::from_millis(200);
const SAVE_RETRY: Duration = Duration::from_secs(2);

/// The gauge `oarsman_standing_down`.
#[derive(Clone, Default)]
pub(in crate::controller) struct StandingDown(Family<[(&'static str, String); 2], Gauge>);

pub(in crate::controller) struct Sentry {
    /// The name of upstream's controller.
    name: String,
    understudy: Arc<dyn Understudy>,
    caches: CachesInUse,
    readiness: Readiness,
    surveys: watch::Receiver<Option<Survey>>,
    evidence: Arc<Evidence>,
    store: VerdictStore,
    verdict: watch::Sender<Option<Verdict>>,
    gauge: StandingDown,
    shown: Mutex<Option<Reason>>,
}

/// Why a controller stands down.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reason {
    Flags,
    StatusWrites,
    Doubt,
}

/// Clears the gauge when the controller stops leading.
struct OnDuty<'a>(&'a Sentry);

impl StandingDown {
    pub fn register(registry: &mut Registry) -> Self {
        let gauge = Self::default();
        let help = "1 while a controller leaves the work to kube-controller-manager, for this reason";
        registry.register("oarsman_standing_down", help, gauge.0.clone());
        gauge
    }

    fn set(&self, controller: &str, current: Option<Reason>) {
        let labels = [
            (Reason::Flags, "flags"),
            (Reason::StatusWrites, "status_writes"),
            (Reason::Doubt, "doubt"),
        ];
        for (reason, label) in labels {
            let labels = [("controller", controller.to_owned()), ("reason", label.to_owned())];
            self.0.get_or_create(&labels).set(i64::from(current == Some(reason)));
        }
    }
}

impl Sentry {
    /// `None` for a controller that replaces none of upstream's.
    pub fn new(
        understudy: Arc<dyn Understudy>,
        caches: CachesInUse,
        readiness: Readiness,
        surveys: watch::Receiver<Option<Survey>>,
        store: VerdictStore,
        gauge: StandingDown,
    ) -> Option<Self> {
        let name = understudy.replaces()?.to_owned();
        let evidence = Arc::new(Evidence::new());
        understudy.report_to(evidence.clone());
        gauge.set(&name, None);
        Some(Self {
            name,
            understudy,
            caches,
            readiness,
            surveys,
            evidence,
            store,
            verdict: watch::Sender::new(None),
            gauge,
            shown: Mutex::default(),
        })
    }

    /// Calls `serve`, with fresh caches, whenever upstream's controller is off, and drops it when that is in doubt.
    /// Returns once `serve` does, or once `stop` completes while it stands down.
    pub async fn guard<F: Future<Output = ()>>(&self, serve: impl Fn() -> F, stop: impl Future<Output = ()>) {
        let _on_duty = OnDuty(self);
        let mut stop = std::pin::pin!(stop);
        let stored = tokio::select! {
            biased;
            () = &mut stop => return,
            stored = self.store.load() => stored,
        };
        if self.store.lease.is_some() {
            self.verdict.send_replace(stored.clone());
        }
        let take_turns = async {
            let mut interruption = None;
            loop {
                tokio::select! {
                    biased;
                    () = &mut stop => return,
                    () = self.until_upstream_is_off(interruption) => {}
                }
                self.show(None);
                tokio::select! {
                    biased;
                    write = self.until_in_doubt() => interruption = write,
                    () = serve() => return,
                }
            }
        };
        tokio::select! {
            biased;
            () = self.keep_stored(stored) => {}
            () = take_turns => {}
        }
    }

    /// Starts over whenever the flags or the leader change. `write` is a status write that has just ended a term.
    async fn until_upstream_is_off(&self, mut write: Option<RivalWrite>) {
        loop {
            let survey = self.survey_where(|survey| survey.is_some()).await;
            let Some(survey) = survey else { continue };
            let flags = survey.flags_on(&self.name);
            let differs = |other: Option<&Survey>| {
                other.is_none_or(|other| other.flags_on(&self.name) != flags || has_new_leader(other, &survey.leader))
            };
            tokio::select! {
                biased;
                _ = self.survey_where(differs) => {}
                () = self.weigh(&survey, &flags, write.take()) => return,
            }
        }
    }

    /// Completes if upstream's controller proves to be off under this survey.
    async fn weigh(&self, survey: &Survey, flags: &FlagEvidence, write: Option<RivalWrite>) {
        if let FlagEvidence::On(pod) = flags {
            self.conclude(Switch::On, &survey.leader);
            self.stand_down(Reason::Flags, &format!("the flags of pod {pod} leave it on"));
            return pending().await;
        }
        // A write is proof, even against flags, which a pod can show late.
        if let Some(write) = &write {
            self.upstream_wrote(write, &survey.leader);
        }
        self.caches.refresh().await;
        if write.is_none() && *flags == FlagEvidence::Off {
            return self.conclude(Switch::Off, &survey.leader);
        }
        match self.known_state(&survey.leader) {
            Some(Switch::Off) => return,
            Some(Switch::On) => {
                self.conclude(Switch::On, &survey.leader);
                self.stand_down(Reason::StatusWrites, "it has been seen to write statuses");
            }
            None => self.stand_down(Reason::Doubt, "nothing shows yet that it is off"),
        }
        let owner = self.rehearse_until_unanswered(&survey.leader).await;
        info!(
            controller = self.name,
            "taking over: {owner} has waited {}s, and upstream has written nothing of its kind",
            PATIENCE.as_secs()
        );
        self.conclude(Switch::Off, &survey.leader);
    }

    /// What the verdict, and the statuses in the cache, say of this leader.
    fn known_state(&self, leader: &Leader) -> Option<Switch> {
        let last_status = self.understudy.last_upstream_status();
        if let Some(verdict) = &*self.verdict.borrow()
            && verdict.holds_under(leader)
        {
            let is_overturned = last_status > verdict.last_status;
            return Some(if is_overturned { Switch::On } else { verdict.upstream });
        }
        let Leader::Process { since, .. } = leader else {
            return None;
        };
        (last_status > Some(*since)).then_some(Switch::On)
    }

    /// Returns the owner whose work has waited too long.
    async fn rehearse_until_unanswered(&self, leader: &Leader) -> ObjectKey {
        self.evidence.forget_waiting();
        let rehearse = async {
            self.understudy.rehearse(Pace::AsInATerm).await;
            pending().await
        };
        let note_writes = async {
            loop {
                let write = self.next_write().await;
                self.upstream_wrote(&write, leader);
            }
        };
        tokio::select! {
            biased;
            never = note_writes => never,
            never = rehearse => never,
            owner = self.until_unanswered() => owner,
        }
    }

    async fn until_unanswered(&self) -> ObjectKey {
        // Upstream can no more work through an outage than we can, so only the time after one counts.
        let mut in_step_since = Instant::now();
        let mut proven_at = None;
        loop {
            sleep(TICK).await;
            if !self.understudy.is_in_step() {
                in_step_since = Instant::now();
            }
            let Some((since, owner)) = self.evidence.longest_wait(self.telling()) else {
                continue;
            };
            let due = since.max(in_step_since) + PATIENCE;
            if Instant::now() < due - PROOF {
                continue;
            }
            match proven_at.filter(|proven_at| *proven_at >= due - PROOF) {
                Some(proven_at) if Instant::now() >= due.max(proven_at + REPLANNING) => return owner,
                Some(_) => {}
                None => {
                    self.caches.refresh().await;
                    proven_at = Some(Instant::now());
                }
            }
        }
    }

    /// A process that was seen to be on, and still renews its Lease, is still on. What it leaves undone has most
    /// likely been refused.
    fn telling(&self) -> Telling {
        let surveyed = self.surveys.borrow();
        let is_alive = surveyed.as_ref().is_some_and(|survey| survey.leader.is_alive());
        if is_alive && *self.shown.lock() == Some(Reason::StatusWrites) {
            Telling::StaleStatusOnly
        } else {
            Telling::AnyWork
        }
    }

    /// Completes when a term has to end, with the status write that ends it, if any.
    async fn until_in_doubt(&self) -> Option<RivalWrite> {
        let is_doubtful = |survey: Option<&Survey>| {
            let Some(survey) = survey else { return true };
            let verdict = self.verdict.borrow();
            matches!(survey.flags_on(&self.name), FlagEvidence::On(_))
                || verdict
                    .as_ref()
                    .is_none_or(|verdict| !verdict.holds_under(&survey.leader))
        };
        tokio::select! {
            biased;
            _ = self.survey_where(is_doubtful) => None,
            write = self.next_write() => Some(write),
        }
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

    async fn next_write(&self) -> RivalWrite {
        let mut writes = self.evidence.writes();
        while writes.changed().await.is_ok() {
            if let Some(write) = writes.borrow_and_update().clone() {
                return write;
            }
        }
        pending().await
    }

    fn upstream_wrote(&self, RivalWrite { owner, manager, .. }: &RivalWrite, leader: &Leader) {
        self.conclude(Switch::On, leader);
        self.stand_down(Reason::StatusWrites, &format!("{manager} wrote the status of {owner}"));
    }

    fn conclude(&self, upstream: Switch, leader: &Leader) {
        let verdict = Verdict {
            upstream,
            holder: leader.identity().map(Into::into),
            last_status: match upstream {
                Switch::On => None,
                Switch::Off => self.understudy.last_upstream_status(),
            },
        };
        self.verdict.send_if_modified(|known| {
            // A newest status that has since been overwritten or deleted is no reason to write again.
            let is_known = known.as_ref().is_some_and(|known| {
                known.upstream == upstream && known.holds_under(leader) && known.last_status >= verdict.last_status
            });
            if !is_known {
                *known = Some(verdict);
            }
            !is_known
        });
    }

    /// Runs for ever. No term waits for it.
    async fn keep_stored(&self, mut stored: Option<Verdict>) {
        let mut verdicts = self.verdict.subscribe();
        loop {
            let wanted = verdicts.borrow_and_update().clone();
            match &wanted {
                Some(verdict) if wanted != stored => {
                    if self.store.save(verdict).await {
                        stored = wanted;
                    } else {
                        sleep(SAVE_RETRY).await;
                    }
                }
                _ => drop(verdicts.changed().await),
            }
        }
    }

    fn stand_down(&self, reason: Reason, evidence: &str) {
        // It works as it should, and must not hold up its own rollout.
        self.readiness.set_ready();
        if self.show(Some(reason)) == Some(reason) {
            return;
        }
        let name = &self.name;
        if reason == Reason::Doubt {
            let seconds = PATIENCE.as_secs();
            info!(
                controller = name,
                "standing down until work has waited {seconds}s for upstream's {name} controller: {evidence}"
            );
        } else {
            warn!(
                controller = name,
                "standing down, since upstream's {name} controller is on: {evidence}. To switch, add \
                 -{name}-controller to kube-controller-manager's --controllers flag."
            );
        }
    }

    /// Returns the reason that was shown before.
    fn show(&self, reason: Option<Reason>) -> Option<Reason> {
        self.gauge.set(&self.name, reason);
        std::mem::replace(&mut self.shown.lock(), reason)
    }
}

impl Drop for OnDuty<'_> {
    fn drop(&mut self) {
        self.0.show(None);
    }
}

fn has_new_leader(survey: &Survey, known: &Leader) -> bool {
    survey.leader.identity().is_some() && survey.leader.identity() != known.identity()
}
