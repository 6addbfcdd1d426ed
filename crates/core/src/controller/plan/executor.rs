//! The one executor: it takes a plan through its stages, and folds what became of each into the status.

use std::collections::VecDeque;

use tracing::warn;

use super::failure::{FailedWrite, update_condition};
use super::sender::Sender;
use super::sent::{Sent, SyncSummary};
use super::stages::{OnFailure, Stage};
use super::view::View;
use super::workload::{OwnerOf, PlanOf, Workload};
use super::write::Write;
use crate::api::{ApiError, ErrorClass};
use crate::controller::runtime::environment::Role;
use crate::controller::runtime::forecast::Action;
use crate::controller::sync::synced::{SyncError, Synced};

pub(crate) struct Executor<'a, W: Workload> {
    workload: &'a W,
    owner: &'a OwnerOf<W>,
    memory: &'a mut W::Memory,
    sender: Sender<'a>,
    plan: PlanOf<W>,
    /// The status as the server holds it.
    stored: W::Status,
    sent: Vec<Sent>,
    failed: Option<FailedWrite>,
}

impl<'a, W: Workload> Executor<'a, W> {
    pub fn new(
        workload: &'a W,
        owner: &'a OwnerOf<W>,
        plan: PlanOf<W>,
        memory: &'a mut W::Memory,
        sender: Sender<'a>,
    ) -> Self {
        Self {
            workload,
            owner,
            memory,
            sender,
            plan,
            stored: owner.status.clone(),
            sent: Vec::new(),
            failed: None,
        }
    }

    pub async fn run(mut self) -> Synced {
        self.record_events();
        let claims = self.plan.writes().filter(|write| write.changes_ownership()).count();
        let unstored = self.go_through_stages().await.err();
        let error = unstored
            .map(SyncError::from)
            .or(self.failed.take().map(|failed| failed.error));

        let summary = SyncSummary {
            sent: &self.sent,
            stored: &self.stored,
            error: error.as_ref(),
            took: self.sender.context.elapsed(),
        };
        self.workload.measure(self.owner, &self.plan, &summary, self.memory);
        self.end(claims);
        let error = match error {
            Some(error) if self.waits_for_quota(&error) => {
                let mut errors = self.sent.into_iter().filter_map(|one| one.error);
                errors.find(|other| other.class() != ErrorClass::Quota)
            }
            other => other,
        };
        Synced {
            error,
            wake_at: self.plan.wake_at,
            hold: self.plan.hold,
            cause: None,
        }
    }

    /// Unless all of the plan's `claims` have been made, the next plan is offered the same objects to adopt or release.
    fn end(&self, claims: usize) {
        let made = self
            .sent
            .iter()
            .filter(|one| one.write.changes_ownership() && one.error.is_none());
        let mut term = self.sender.state.term.lock();
        term.quotas.end_sync();
        if made.count() == claims {
            term.mark_seen_as_claimed();
        }
    }

    /// Fails only if a status cannot be stored.
    async fn go_through_stages(&mut self) -> Result<(), ApiError> {
        let mut stages = VecDeque::from(std::mem::take(&mut self.plan.stages));
        let stores_status = |stage: &Stage| matches!(stage, Stage::StoreStatus);
        if !stages.iter().any(stores_status) {
            stages.push_back(Stage::StoreStatus);
        }
        let mut may_delete = true;
        while let Some(stage) = stages.pop_front() {
            let ends_sync = stage.ends_sync();
            let Stage::Send { mut writes, on_failure } = stage else {
                let is_last = !stages.iter().any(stores_status);
                let stored = if is_last {
                    self.store_last_status().await
                } else {
                    self.store_status().await
                };
                match stored {
                    Err(refusal) if W::adapts_to(&refusal, self.memory) => {
                        self.try_another_status(&refusal);
                        return Ok(());
                    }
                    stored => stored?,
                }
                may_delete = true;
                continue;
            };
            writes.retain(|write| may_delete || write.sequence().all(|write| write.action != Action::Delete));
            let has_failed = self.send(writes, on_failure).await;
            if has_failed && on_failure == OnFailure::GiveUp {
                self.give_up().await;
                return Ok(());
            }
            if ends_sync {
                self.plan.hold = None;
                if self.failed.is_none() {
                    self.sender.context.again();
                }
                return Ok(());
            }
            may_delete &= !has_failed || on_failure != OnFailure::SkipDeletes;
        }
        Ok(())
    }

    /// Says whether any write has failed, even if the workload has then excused it.
    async fn send(&mut self, writes: Vec<Write>, on_failure: OnFailure) -> bool {
        let is_wasting = |view: &View| self.workload.is_wasting(self.owner, &self.plan.decision, view);
        let mut sent = self.sender.send_all(writes, on_failure, &is_wasting).await;
        let has_failed = sent.iter().any(|one| one.error.is_some());
        let gives_up = has_failed && on_failure == OnFailure::GiveUp;
        if gives_up {
            self.plan.status = self.stored.clone();
            self.plan.annotations.clear();
            self.plan.failure = None;
            self.plan.hold = None;
        }
        W::fold(
            self.owner,
            &mut self.plan,
            &mut sent,
            self.memory,
            self.sender.context.now,
        );
        self.record_events();

        for one in &sent {
            let Some(error) = one.error.clone() else { continue };
            let failed = FailedWrite {
                action: (!gives_up).then_some(one.write.action),
                error,
            };
            if self.failed.as_ref().is_none_or(|earlier| failed.outranks(earlier)) {
                self.failed = Some(failed);
            }
        }
        self.sent.append(&mut sent);
        has_failed
    }

    async fn give_up(&mut self) {
        if self.failed.is_some() {
            // The write's error is the one to report, and the retry stores this again.
            let _ = self.store_last_status().await;
        }
    }

    fn try_another_status(&self, refusal: &ApiError) {
        let context = self.sender.context;
        context.log(format_args!(
            "falling back to the status that an older server accepts: {refusal}"
        ));
        context.again();
    }

    /// Only the last tells of failures. An earlier one would take the condition away, for a later write to bring back.
    async fn store_last_status(&mut self) -> Result<(), ApiError> {
        let mut announcement = None;
        if let Some(conditions) = W::conditions(&mut self.plan.status) {
            let worded = &mut self.sender.state.term.lock().failure_worded;
            let planned = self.plan.failure.clone();
            announcement = update_condition(
                conditions,
                self.failed.as_ref(),
                planned,
                worded,
                self.sender.context.now,
            );
        }
        self.store_status().await?;
        self.plan.events.extend(announcement);
        self.record_events();
        Ok(())
    }

    async fn store_status(&mut self) -> Result<(), ApiError> {
        if self.role() == Role::Assisting {
            return Ok(());
        }
        let status = &self.plan.status;
        let annotations = std::mem::take(&mut self.plan.annotations);
        if annotations.is_empty() {
            if *status == self.stored {
                self.sender.state.term.lock().status_due = None;
                return Ok(());
            }
            if W::is_mere_progress(self.owner, &self.stored, status) && self.sender.put_off_status() {
                return Ok(());
            }
        }
        let stored = serde_json::to_value(&self.stored)?;
        self.sender
            .write_status(&stored, &serde_json::to_value(status)?, &annotations)
            .await?;
        let before = std::mem::replace(&mut self.stored, self.plan.status.clone());
        self.plan.events.extend(W::announce(self.owner, &self.plan, &before));
        self.record_events();
        Ok(())
    }

    fn record_events(&mut self) {
        let role = self.role();
        for event in self.plan.events.drain(..) {
            if role == Role::InCharge || event.assists {
                self.sender.record(event);
            }
        }
    }

    fn role(&self) -> Role {
        self.sender.context.connections.role
    }

    /// An owner in a quota's line is woken when there is room, so its sync is no failure to retry.
    fn waits_for_quota(&mut self, error: &SyncError) -> bool {
        let wait = self.sender.state.term.lock().quotas.remaining_wait();
        let (ErrorClass::Quota, Some(wait)) = (error.class(), wait) else {
            return false;
        };
        let context = self.sender.context;
        if self.sender.has_met_quota() {
            let kind = context.connections.resource().kind();
            warn!(kind, object = %context.owner.key, %error, "waiting for room in a quota");
        }
        self.plan.wake_no_later_than(context.now + context.elapsed() + wait);
        true
    }
}
