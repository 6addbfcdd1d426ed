apiVersion: v2
name: oarsman
description: Kubernetes' Job, StatefulSet and ReplicaSet controllers, in Rust
type: application
version: 0.1.0
appVersion: 0.1.0
