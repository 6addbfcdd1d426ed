//! Every controller in one binary.

fn main() -> std::process::ExitCode {
    oarsman::main(
        "oarsman",
        &[
            oarsman::JOB,
            oarsman::STATEFUL_SET,
            oarsman::REPLICA_SET,
            oarsman::DEPLOYMENT,
            oarsman::CRON_JOB,
            oarsman::DAEMON_SET,
        ],
    )
}
