//! The statefulset controller alone.

fn main() -> std::process::ExitCode {
    oarsman::main("oarsman-statefulset", &[oarsman::STATEFUL_SET])
}
