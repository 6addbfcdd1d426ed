//! The daemonset controller alone.

fn main() -> std::process::ExitCode {
    oarsman::main("oarsman-daemonset", &[oarsman::DAEMON_SET])
}
