# Written by `cargo xtask roles`, from each controller's `permissions()`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: oarsman-shadow
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-shadow-job
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: ["batch"]
    resources: [jobs]
    verbs: [list, watch]
  # Optional. Without it, an object that someone else creates for a workload is taken for upstream's.
  - apiGroups: ["batch"]
    resources: [jobs]
    verbs: [get]
  - apiGroups: ["batch"]
    resources: [cronjobs]
    verbs: [list, watch]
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarsman-shadow-job
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-shadow-job}
subjects:
  - {kind: ServiceAccount, name: oarsman-shadow, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-shadow-statefulset
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: [statefulsets]
    verbs: [list, watch]
  # Optional. Without it, an object that someone else creates for a workload is taken for upstream's.
  - apiGroups: ["apps"]
    resources: [statefulsets]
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
  - apiGroups: ["apps"]
    resources: [controllerrevisions]
    verbs: [list, watch]
  # Optional. Without it, an object that someone else creates for a workload is taken for upstream's.
  - apiGroups: ["apps"]
    resources: [controllerrevisions]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch]
  # Optional. Without it, an object that someone else creates for a workload is taken for upstream's.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarsman-shadow-statefulset
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-shadow-statefulset}
subjects:
  - {kind: ServiceAccount, name: oarsman-shadow, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-shadow-replicaset
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: [replicasets]
    verbs: [list, watch]
  # Optional. Without it, an object that someone else creates for a workload is taken for upstream's.
  - apiGroups: ["apps"]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: ["apps"]
    resources: [deployments]
    verbs: [list, watch]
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarsman-shadow-replicaset
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-shadow-replicaset}
subjects:
  - {kind: ServiceAccount, name: oarsman-shadow, namespace: kube-system}
