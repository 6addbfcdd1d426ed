# Written by `cargo xtask roles`, from each controller's `permissions()`.
# For a shadow of the opt-in controllers. Add this file to kustomization.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-shadow-deployment
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: [deployments]
    verbs: [list, watch]
  # Optional. Without it, an object that someone else creates for a workload is taken for upstream's.
  - apiGroups: ["apps"]
    resources: [deployments]
    verbs: [get]
  - apiGroups: ["apps"]
    resources: [replicasets]
    verbs: [list, watch]
  # Optional. Without it, an object that someone else creates for a workload is taken for upstream's.
  - apiGroups: ["apps"]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarsman-shadow-deployment
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-shadow-deployment}
subjects:
  - {kind: ServiceAccount, name: oarsman-shadow, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-shadow-cronjob
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: ["batch"]
    resources: [cronjobs]
    verbs: [list, watch]
  # Optional. Without it, an object that someone else creates for a workload is taken for upstream's.
  - apiGroups: ["batch"]
    resources: [cronjobs]
    verbs: [get]
  - apiGroups: ["batch"]
    resources: [jobs]
    verbs: [list, watch]
  # Optional. Without it, an object that someone else creates for a workload is taken for upstream's.
  - apiGroups: ["batch"]
    resources: [jobs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarsman-shadow-cronjob
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-shadow-cronjob}
subjects:
  - {kind: ServiceAccount, name: oarsman-shadow, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-shadow-daemonset
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: [daemonsets]
    verbs: [list, watch]
  # Optional. Without it, an object that someone else creates for a workload is taken for upstream's.
  - apiGroups: ["apps"]
    resources: [daemonsets]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # Optional. Without it, an object that someone else creates for a workload is taken for upstream's.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: [controllerrevisions]
    verbs: [list, watch]
  # Optional. Without it, an object that someone else creates for a workload is taken for upstream's.
  - apiGroups: ["apps"]
    resources: [controllerrevisions]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarsman-shadow-daemonset
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-shadow-daemonset}
subjects:
  - {kind: ServiceAccount, name: oarsman-shadow, namespace: kube-system}
