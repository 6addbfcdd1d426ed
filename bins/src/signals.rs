//! The signals that ask the process to stop.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

/// Listens from the moment of the call, so that no signal is missed while starting.
pub fn stop_requested() -> Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            biased;
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
