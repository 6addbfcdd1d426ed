//! Child processes that end with their handle.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::time::{Instant, sleep};

pub struct Process {
    child: Child,
    pub log: PathBuf,
}

impl Process {
    /// Output is appended to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        Self::spawn_printing_to(command, append_to(log)?, log)
    }

    /// Only standard error is appended to `log`.
    pub fn spawn_printing_to(command: &mut Command, output: File, log: &Path) -> Result<Self> {
        let child = command
            .env_remove("KUBECONFIG")
            .stdin(Stdio::null())
            .stdout(output)
            .stderr(append_to(log)?)
            .spawn();
        Ok(Self {
            child: child.with_context(|| format!("cannot start {:?}", command.get_program()))?,
            log: log.into(),
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.id().try_into()?), signal)?)
    }

    /// User and system time of all threads, by the scheduler's own count.
    pub fn cpu(&self) -> Result<Duration> {
        let nanoseconds = |task: std::io::Result<std::fs::DirEntry>| -> Option<u64> {
            std::fs::read_to_string(task.ok()?.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse()
                .ok()
        };
        let total = std::fs::read_dir(format!("/proc/{}/task", self.id()))?
            .filter_map(nanoseconds)
            .reduce(|a, b| a + b);
        total
            .map(Duration::from_nanos)
            .context("this kernel has no /proc/PID/schedstat")
    }

    pub fn output(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        ensure!(
            self.child.try_wait()?.is_none(),
            "it exited: {}",
            self.output().lines().last().unwrap_or_default()
        );
        Ok(())
    }

    pub async fn exit(&mut self) -> Result<ExitStatus> {
        poll(60, "the process exits", async || Ok(self.child.try_wait()?)).await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn append_to(path: &Path) -> Result<File> {
    Ok(File::options().create(true).append(true).open(path)?)
}

/// Waits for what no event announces.
pub async fn poll<T>(seconds: u64, what: &str, mut look: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        if let Some(found) = look().await.with_context(|| format!("waiting until {what}"))? {
            return Ok(found);
        }
        ensure!(Instant::now() < deadline, "timed out waiting until {what}");
        sleep(Duration::from_millis(50)).await;
    }
}

/// A free loopback port below the range that the kernel hands out, so that nothing takes it before its server starts.
pub fn free_port() -> Result<u16> {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let start = (std::process::id() % 20 * 500) as u16;
    let mut ports = (0..10_000).map(|_| 20_000 + (start + NEXT.fetch_add(1, Ordering::Relaxed) % 10_000) % 10_000);
    ports
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("no free port")
}
