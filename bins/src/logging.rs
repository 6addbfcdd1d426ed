//! Log lines, on standard error.

use std::io::Write;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::cli::{Format, Logging};
use crate::output::OneLine;

pub fn start<W: Write>(args: &Logging, writer: impl Fn() -> W + Send + Sync + 'static) {
    // Only our own crates log: others can print whole request bodies.
    let ours = Targets::new()
        .with_default(LevelFilter::OFF)
        .with_target("oarsman", args.level());
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(move || OneLine(writer()))
        .with_target(false)
        .log_internal_errors(false);
    match args.log_format {
        Format::Text => tracing_subscriber::registry().with(ours).with(lines).init(),
        Format::Json => tracing_subscriber::registry()
            .with(ours)
            .with(lines.json().flatten_event(true))
            .init(),
    }
}
