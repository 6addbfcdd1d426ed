//! A steady flow of one-pod Jobs, and a record of every pod that its namespace ever had.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::StreamExt;
use oarsman_core::{ApiClient, Client, ListOptions, ObjectKey, Request, ResourceType, WatchEventKind, WatchRequest};
use oarsman_scenarios::Object;
use oarsman_scenarios::objects::named;
use serde_json::Value;

use crate::process::poll;

pub struct Flow {
    client: Client,
    namespace: &'static str,
    job: Value,
    spacing: Duration,
    submitted: Cell<usize>,
    /// By UID, as first seen.
    pods: RefCell<BTreeMap<String, Value>>,
}

impl Flow {
    pub fn new(client: Client, namespace: &'static str, job: Value, spacing: Duration) -> Self {
        Self {
            client,
            namespace,
            job,
            spacing,
            submitted: Cell::new(0),
            pods: RefCell::default(),
        }
    }

    /// Submits Jobs while `steps` runs. Then each must complete, with exactly one pod.
    pub async fn during(&self, steps: impl Future<Output = Result<()>>) -> Result<()> {
        let run = async {
            tokio::select! {
                biased;
                failure = self.submit() => failure?,
                result = steps => result?,
            }
            self.expect_each_ran_once().await
        };
        tokio::select! {
            biased;
            failure = self.record_pods() => failure,
            result = run => result,
        }
    }

    /// Waits until a Job that is submitted after this call gets its pod from `manager`.
    pub async fn until_run_by(&self, seconds: u64, manager: &str) -> Result<()> {
        let earlier = self.submitted.get();
        let is_fresh = |pod: &Value| (earlier..self.submitted.get()).any(|number| is_of_job(pod, number));
        let is_by_manager = |pod: &Value| {
            pod.items("/metadata/managedFields")
                .iter()
                .any(|entry| entry["manager"] == manager)
        };
        poll(seconds, &format!("{manager} runs a new Job"), async || {
            Ok(self
                .pods
                .borrow()
                .values()
                .any(|pod| is_fresh(pod) && is_by_manager(pod))
                .then_some(()))
        })
        .await
    }

    /// How many pods of owners of this kind there have been.
    pub fn pods_of(&self, kind: &str) -> usize {
        let pods = self.pods.borrow();
        pods.values()
            .filter(|pod| pod.controller().is_some_and(|owner| owner["kind"] == kind))
            .count()
    }

    pub fn submitted(&self) -> usize {
        self.submitted.get()
    }

    async fn submit(&self) -> Result<()> {
        let mut ticks = tokio::time::interval(self.spacing);
        loop {
            ticks.tick().await;
            let name = job_name(self.submitted.get());
            let body = named(self.job.clone(), &name).to_string();
            self.client
                .send(Request::create(
                    &ResourceType::JOB,
                    &ObjectKey::new(self.namespace, name),
                    body,
                ))
                .await?;
            self.submitted.set(self.submitted.get() + 1);
        }
    }

    async fn record_pods(&self) -> Result<()> {
        let list: Value = self
            .client
            .call(Request::list(
                &ResourceType::POD,
                self.namespace,
                ListOptions::default(),
            ))
            .await?;
        self.pods.borrow_mut().extend(
            list.items("/items")
                .iter()
                .map(|pod| (pod.uid().to_owned(), pod.clone())),
        );
        let version = list.text("/metadata/resourceVersion");
        let mut request = WatchRequest::new(&ResourceType::POD, self.namespace).since(version);
        loop {
            let mut events = self.client.watch(request.clone()).await?;
            while let Some(event) = events.next().await {
                let event = event?;
                let pod: Value = serde_json::from_slice(&event.object)?;
                request = request.since(pod.text("/metadata/resourceVersion"));
                if event.kind != WatchEventKind::Bookmark {
                    self.pods.borrow_mut().entry(pod.uid().into()).or_insert(pod);
                }
            }
        }
    }

    async fn expect_each_ran_once(&self) -> Result<()> {
        let jobs = poll(180, "every Job is complete", async || {
            let jobs: Vec<Value> = self.client.list(&ResourceType::JOB, self.namespace, None).await?;
            Ok(jobs.iter().all(|job| job.has("Complete")).then_some(jobs))
        })
        .await?;
        ensure!(!jobs.is_empty(), "no Job was submitted");
        for (number, job) in jobs.iter().enumerate() {
            let pods = self.pods.borrow().values().filter(|pod| is_of_job(pod, number)).count();
            if (pods, job.count("succeeded"), job.count("failed")) != (1, 1, 0) {
                bail!("Job {} had {pods} pods, and ended with {}", job.name(), job["status"]);
            }
        }
        Ok(())
    }
}

/// These sort by their number.
fn job_name(number: usize) -> String {
    format!("flow-{number:05}")
}

fn is_of_job(pod: &Value, number: usize) -> bool {
    pod.controller().is_some_and(|owner| owner["name"] == job_name(number))
}
