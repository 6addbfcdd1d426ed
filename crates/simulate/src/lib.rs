//! Manifests in, a timeline out: runs the controllers that it is handed on a fake server, with scripted pods.
//!
//! Run it on a tokio runtime whose time is paused, and a day passes in moments.
//!
//! ```
//! use oarsman_job::JobController;
//! use oarsman_simulate::{Settings, Simulation, Standing};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), oarsman_simulate::Error> {
//! let mut simulation = Simulation::new(|| vec![Box::new(JobController::new())]);
//! let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: pi}, spec: {template: {spec:
//!     {restartPolicy: Never, containers: [{name: main, image: perl}]}}}}";
//! simulation.add_text("pi.yaml", job)?;
//! let run = simulation.run(&Settings::default()).await?;
//! assert_eq!(run.workloads[0].standing, Standing::Complete);
//! # Ok(()) }
//! ```

mod applier;
mod claims;
mod cron_runs;
mod dry_run;
mod edit;
mod engine;
mod error;
mod files;
mod helm;
mod kind;
mod limits;
mod lints;
mod live;
mod manifest;
mod merge;
mod names;
mod outline;
mod pod_figures;
mod pod_news;
mod quantity;
mod release;
mod run;
mod schema;
mod script;
mod settings;
mod settling;
mod stage;
mod summary;
mod timeline;
mod workload_state;
mod yaml;

pub use engine::Simulation;
pub use error::Error;
pub use names::objects_in;
pub use run::{Answer, Change, Counts, Entry, Figures, Named, Progress, Run, Runs, Standing, What, Workload};
pub use settings::{Fates, Settings};
