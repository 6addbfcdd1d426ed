//! The replicaset controller alone.

fn main() -> std::process::ExitCode {
    oarsman::main("oarsman-replicaset", &[oarsman::REPLICA_SET])
}
