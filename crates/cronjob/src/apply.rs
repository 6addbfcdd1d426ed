//! Sends a plan's writes in an order that survives a crash between any two, and folds their results into the status.

use oarsman_core::cache::Cache;
use oarsman_core::controller::{SyncContext, SyncError, Synced, Urgency};
use oarsman_core::{ApiError, EventType, Propagation, Request, ResourceType};
use prometheus_client::metrics::histogram::Histogram;

use crate::cron_job::{CronJob, Status};
use crate::due::{Cause, Miss, TOO_MANY_MISSED};
use crate::hold::Hold;
use crate::job::{Job, Outcome, body_for};
use crate::plan::{Memory, Plan, Start};
use crate::record::Record;
use crate::starting::{Note, STARTING, time_to_live};

pub const MISS_SCHEDULE: &str = "MissSchedule";

pub struct Apply<'a> {
    pub context: &'a SyncContext<'a>,
    pub cron_job: &'a CronJob,
    pub jobs: &'a Cache<Job>,
    /// How long after its slot each Job was created.
    pub skew: &'a Histogram,
}

impl Apply<'_> {
    pub async fn run(&self, plan: Plan, memory: &mut Memory) -> Synced {
        self.report_obstacles(&plan);
        let mut status = plan.record.status.clone();
        let mut started = Ok(());
        if let Some(start) = &plan.start {
            started = self.start(start, &mut status, memory).await;
        }
        // History goes only once the status is stored, since until then a Job is the proof that its slot has run.
        let mut stored = self.write_status(&plan, &status).await;
        if stored.is_ok() {
            self.report_departures(&plan.record);
            for job in &plan.record.expired {
                stored = stored.and(self.delete(job).await);
            }
        }
        Synced::from(started.and(stored))
            .wake_at(plan.wake_at)
            .holding(plan.hold)
    }

    async fn start(&self, start: &Start, status: &mut Status, memory: &mut Memory) -> Result<(), SyncError> {
        let context = self.context;
        let body = body_for(self.cron_job, start.slot, &context.owner_reference())?;
        for job in &start.replaces {
            self.delete(job).await?;
            status.remove_active(&job.meta);
        }
        let needs_note = time_to_live(self.cron_job).is_some();
        if needs_note {
            self.write_note(start).await?;
        }

        let key = self.cron_job.meta.key.sibling(start.name.as_str());
        memory.slots.refused = None;
        if let Err(error) = context.create(self.jobs, &key, body).await {
            let is_race = matches!(error, ApiError::AlreadyExists(_));
            if is_refusal(&error) {
                memory.slots.refused = Some(start.slot);
                if needs_note && !is_race {
                    self.withdraw_note().await;
                }
            }
            let error = SyncError::from(error);
            if !is_race {
                context.report(&error, "FailedCreate", format!("Error creating job: {error}"));
            }
            return Err(error);
        }
        memory.unstored.last_slot = Some(start.slot);
        status.last_schedule_time = Some(start.slot);
        for job in context.created(self.jobs) {
            status.add_active(&job.meta);
            self.skew.observe(job.meta.created.since(start.slot).as_secs_f64());
        }
        self.announce("SuccessfulCreate", format!("Created job {}", start.name));
        Ok(())
    }

    async fn write_note(&self, start: &Start) -> Result<(), ApiError> {
        let note = serde_json::to_string(&Note {
            slot: start.slot,
            written: self.context.now + self.context.elapsed(),
        })?;
        let stored = &self.cron_job.status;
        self.context
            .write_annotated_status(stored, stored, &[(STARTING, Some(note))])
            .await
    }

    /// If this fails, only a restart before the next try can lose the slot, and that is reported.
    async fn withdraw_note(&self) {
        let stored = &self.cron_job.status;
        let _ = self
            .context
            .write_annotated_status(stored, stored, &[(STARTING, None)])
            .await;
    }

    /// The note goes with the write that records its run, or a later one.
    async fn write_status(&self, plan: &Plan, status: &Status) -> Result<(), SyncError> {
        let stored = &self.cron_job.status;
        let noted_slot = match &plan.start {
            Some(start) if time_to_live(self.cron_job).is_some() => Some(start.slot),
            _ => Note::of(self.cron_job).map(|note| note.slot),
        };
        let records_a_run = status.last_schedule_time != stored.last_schedule_time;
        if records_a_run && noted_slot.is_some_and(|slot| status.last_schedule_time >= Some(slot)) {
            self.context
                .write_annotated_status(stored, status, &[(STARTING, None)])
                .await?;
        } else {
            self.context.write_status(stored, status, Urgency::Now).await?;
        }
        Ok(())
    }

    /// A Job's default would leave its pods behind.
    async fn delete(&self, job: &Job) -> Result<(), SyncError> {
        self.context.confirm_owner().await?;
        let meta = &job.meta;
        let request = Request::delete(&ResourceType::JOB, &meta.key, &meta.uid, Propagation::Background);
        match self.context.change(self.jobs, meta, request).await {
            Ok(_) => self.announce("SuccessfulDelete", format!("Deleted job {}", meta.name())),
            Err(ApiError::NotFound(_)) => {}
            Err(error) => {
                let error = SyncError::from(error);
                self.context
                    .report(&error, "FailedDelete", format!("Deleted job: {error}"));
                return Err(error);
            }
        }
        Ok(())
    }

    fn announce(&self, reason: &str, message: String) {
        self.context.log(&message);
        self.context.event(EventType::Normal, reason, message);
    }

    fn report_obstacles(&self, plan: &Plan) {
        let context = self.context;
        if let Some(miss) = &plan.miss {
            self.report_miss(miss);
        }
        if let Some((reason, message)) = plan.hold.as_ref().and_then(Hold::warning) {
            context.warn_once(reason, &message);
        }
        if matches!(plan.hold, Some(Hold::Forbidden(_))) {
            let message = "Not starting job because prior execution is running and concurrency policy is Forbid";
            context.event(EventType::Normal, "JobAlreadyActive", message);
        }
        if self.cron_job.spec.zone_prefix().is_some() {
            let message = "A TZ or CRON_TZ prefix in the schedule is not supported by Kubernetes; use spec.timeZone";
            context.warn_once("UnsupportedSchedule", message);
        }
        if plan.has_slots_that_share_a_minute() {
            let message =
                "The schedule has several slots a minute, but those of one minute share a name, and so one Job";
            context.warn_once(MISS_SCHEDULE, message);
        }
        for job in &plan.record.unexpected {
            let message = format!(
                "Saw a job that the controller did not create or forgot: {}",
                job.meta.name()
            );
            context.warn_once("UnexpectedJob", &message);
        }
    }

    fn report_miss(&self, miss: &Miss) {
        let context = self.context;
        context.log(miss.message());
        if miss.cause == Cause::BeforeEdit {
            // Nobody expected this one to run.
            return context.vital_event(EventType::Normal, "ScheduleChanged", miss.message());
        }
        context.vital_event(EventType::Warning, MISS_SCHEDULE, miss.message());
        if miss.earlier + 1 >= TOO_MANY_MISSED && self.cron_job.spec.starting_deadline_seconds.is_none() {
            let message =
                "too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check clock skew";
            context.vital_event(EventType::Warning, "TooManyMissedTimes", message);
        }
    }

    fn report_departures(&self, record: &Record) {
        for job in &record.finished {
            if record.expired.iter().any(|expired| expired.meta.uid == job.meta.uid) {
                continue;
            }
            let condition = match job.outcome {
                Some(Outcome::Failed(_)) => "Failed",
                _ => "Complete",
            };
            let message = format!("Saw completed job: {}, condition: {condition}", job.meta.name());
            self.context.event(EventType::Normal, "SawCompletedJob", message);
        }
        for name in &record.missing {
            self.announce("MissingJob", format!("Active job went missing: {name}"));
        }
    }
}

/// Whether the Job was certainly not created. A webhook that is down gives a 500, but is asked before anything is stored.
fn is_refusal(error: &ApiError) -> bool {
    !error.may_have_applied() || error.to_string().contains("failed calling webhook")
}
