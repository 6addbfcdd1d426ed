//! The cronjob controller alone.

fn main() -> std::process::ExitCode {
    oarsman::main("oarsman-cronjob", &[oarsman::CRON_JOB])
}
