apiVersion: v2
name: oarsman
description: Kubernetes' workload controllers, in Rust
type: application
version: 0.2.0
appVersion: 0.2.0
