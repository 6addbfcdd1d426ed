//! A scenario, its marks, and what it asks of the place where it runs.

use std::any::Any;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::{BoxFuture, LocalBoxFuture};
use oarsman_backend_fake::Faults;
use oarsman_core::{Client, Clock};

use crate::World;

type Body = for<'a> fn(&'a World<'a>) -> LocalBoxFuture<'a, Result<()>>;

pub struct Scenario {
    pub name: String,
    pub needs: Vec<Need>,
    /// The assertion that upstream 1.34.3 fails, and why.
    pub upstream_fails: Option<(&'static str, &'static str)>,
    body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Minutes, on production timers.
    Slow,
    /// The fake, for this reason.
    Fake(&'static str),
    /// A real server with `maxUnavailable` and `terminatingReplicas` switched on, or the fake.
    Gates,
    /// oarsman as the subject, since it uses oarsman's flags, annotations or crates.
    Oarsman,
    /// kube-controller-manager beside the subject, and so a real server.
    Upstream,
    /// The opt-in controllers as subjects too, and so none of upstream's in the background.
    AllSix,
    /// No scheduler and no controller of nodes, since its nodes are only objects.
    MadeUpNodes,
    /// A server of 1.34 or later.
    Modern,
    /// A real 1.33 server with the Job gates that it can still turn off turned off.
    OldGates,
}

/// An API server, and a way to start controllers against it.
pub trait Stage {
    /// With every permission.
    fn client(&self) -> Client;
    /// The same, for programs on kube-rs.
    fn kube_client(&self) -> kube::Client;
    fn clock(&self) -> Clock;
    /// How long upstream keeps running after a scenario has ended.
    fn afterword(&self) -> Duration {
        Duration::ZERO
    }
    /// Dropping the result kills the controllers.
    fn launch(&self, launch: Launch) -> LocalBoxFuture<'_, Result<Box<dyn Process>>>;
}

pub struct Launch {
    pub program: Program,
    pub namespace: String,
    /// Every request must pass through these.
    pub faults: Faults,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// Whichever is being tested.
    Subject,
    /// On the fake, a stand-in.
    Upstream,
    Assist,
    ManagedBy(&'static str),
}

pub trait Process: Any {
    /// In Prometheus' text form.
    fn metrics(&self) -> BoxFuture<'_, Result<String>>;
}

impl Scenario {
    pub(crate) fn new(module: &str, name: &str, body: Body) -> Self {
        let area = module.split("::").nth(1).unwrap_or_default();
        Self {
            name: format!("{area}::{name}"),
            needs: Vec::new(),
            upstream_fails: None,
            body,
        }
    }

    pub(crate) fn needs(mut self, need: Need) -> Self {
        self.needs.push(need);
        self
    }

    pub(crate) fn ours(self) -> Self {
        self.needs(Need::Oarsman)
    }

    pub(crate) fn upstream_fails(self, assertion: &'static str, reason: &'static str) -> Self {
        Self {
            upstream_fails: Some((assertion, reason)),
            ..self
        }
    }

    /// Runs it in a new namespace. On top of its own assertions, no status write may be refused as invalid.
    pub async fn run(&self, stage: &dyn Stage, namespace: &str) -> Result<()> {
        let world = World::new(stage, namespace).await?;
        world.alongside((self.body)(&world)).await?;
        world.check_status_writes()
    }

    /// Runs it against upstream, which must fail exactly as marked.
    pub async fn run_upstream(&self, stage: &dyn Stage, namespace: &str) -> Result<()> {
        let world = World::new(stage, namespace).await?;
        let play = async {
            let result = (self.body)(&world).await;
            tokio::time::sleep(stage.afterword()).await;
            result
        };
        match (world.alongside(play).await, self.upstream_fails) {
            (Err(error), Some((assertion, _)))
                if format!("{error:#}")
                    .lines()
                    .next()
                    .is_some_and(|line| line.contains(assertion)) =>
            {
                Ok(())
            }
            (Ok(()), Some((assertion, _))) => bail!("upstream passes, but is marked to fail {assertion:?}"),
            (result, _) => result,
        }
    }
}
