//! Logs the kinds that upstream's flags leave with no controller, or with two, while `run` runs.

use std::time::Duration;

use clap::ValueEnum;
use oarsman_core::object::Time;
use oarsman_core::{ApiError, Client, Clock, LeaderElection};
use oarsman_upstream::{FlagEvidence, Survey};
use tracing::{error, warn};

use crate::cli::UpstreamMode;
use crate::kind::Kind;
use crate::rival::Holder;

/// Upstream's flags are usually changed after oarsman has started.
const INTERVAL: Duration = Duration::from_secs(30);

pub struct Coverage {
    pub client: Client,
    /// The kinds that this process runs.
    pub kinds: Vec<Kind>,
    pub upstream: UpstreamMode,
    pub election: Option<LeaderElection>,
}

#[derive(PartialEq)]
enum Gap {
    NoController(Kind),
    /// With the pod whose flags say so.
    TwoControllers(Kind, String),
}

impl Coverage {
    /// Logs each gap as it appears. It never ends.
    pub async fn report_gaps(self) {
        let mut known = Vec::new();
        loop {
            if let Ok(gaps) = self.gaps(Clock::system().now()).await {
                for gap in gaps.iter().filter(|gap| !known.contains(*gap)) {
                    gap.log();
                }
                known = gaps;
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    async fn gaps(&self, now: Time) -> Result<Vec<Gap>, ApiError> {
        let survey = Survey::take(&self.client, now).await?;
        let mut gaps = Vec::new();
        for kind in Kind::value_variants().iter().copied() {
            let name = kind.name();
            if !self.kinds.contains(&kind) {
                let is_off = survey.flags_on(&name) == FlagEvidence::Off;
                if is_off && !self.is_run_by_another(kind, now).await {
                    gaps.push(Gap::NoController(kind));
                }
            } else if self.upstream == UpstreamMode::Off {
                // Otherwise the controller stands down, and says so itself.
                let mut pods = survey.pods.iter();
                let enabling = pods.find(|pod| pod.flag.as_ref().is_some_and(|flag| flag.enables(&name)));
                gaps.extend(enabling.map(|pod| Gap::TwoControllers(kind, pod.name.clone())));
            }
        }
        Ok(gaps)
    }

    async fn is_run_by_another(&self, kind: Kind, now: Time) -> bool {
        let Some(election) = &self.election else { return false };
        let holder = Holder::of(&self.client, &election.lease_for(&kind.name()), now).await;
        matches!(holder, Ok(Holder::Live(_)))
    }
}

impl Gap {
    fn log(&self) {
        match self {
            Self::NoController(kind) => warn!(
                "{} have no controller: upstream's flags turn its own off, and no oarsman is seen to run them. Add \
                 {name} to oarsman's --controllers, or take -{name}-controller out of upstream's",
                kind.resource().plural(),
                name = kind.name()
            ),
            Self::TwoControllers(kind, pod) => error!(
                "upstream's {name} controller appears to be on, which can double pods: the flags of pod {pod} leave it \
                 on. Stop oarsman, or add -{name}-controller to upstream's --controllers",
                name = kind.name()
            ),
        }
    }
}
