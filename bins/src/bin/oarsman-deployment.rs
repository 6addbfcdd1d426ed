//! The deployment controller alone.

fn main() -> std::process::ExitCode {
    oarsman::main("oarsman-deployment", &[oarsman::DEPLOYMENT])
}
