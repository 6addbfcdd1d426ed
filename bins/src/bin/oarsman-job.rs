//! The job controller alone.

fn main() -> std::process::ExitCode {
    oarsman::main("oarsman-job", &[oarsman::JOB])
}
