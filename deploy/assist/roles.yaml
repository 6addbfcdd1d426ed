# Written by `cargo xtask roles`, from each controller's `permissions()`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: oarsman-assist
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-assist-job
rules:
  - apiGroups: ["batch"]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Optional. Without it, a workload refused by quota waits for its retry delay.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: ["batch"]
    resources: [cronjobs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  # Optional. Without it, a stuck workload's event and metric can miss its cause.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Optional. Without it, a stuck workload's event and metric can miss its cause.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarsman-assist-job
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-assist-job}
subjects:
  - {kind: ServiceAccount, name: oarsman-assist, namespace: kube-system}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: oarsman-assist-job
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-assist-statefulset
rules:
  - apiGroups: ["apps"]
    resources: [statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Optional. Without it, a workload refused by quota waits for its retry delay.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: ["apps"]
    resources: [controllerrevisions]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [patch]
  # Optional. Without it, a stuck workload's event and metric can miss its cause.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Optional. Without it, a stuck workload's event and metric can miss its cause.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarsman-assist-statefulset
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-assist-statefulset}
subjects:
  - {kind: ServiceAccount, name: oarsman-assist, namespace: kube-system}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: oarsman-assist-statefulset
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-assist-replicaset
rules:
  - apiGroups: ["apps"]
    resources: [replicasets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Optional. Without it, a workload refused by quota waits for its retry delay.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # Optional. Without it, a stuck workload's event and metric can miss its cause.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Optional. Without it, a stuck workload's event and metric can miss its cause.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarsman-assist-replicaset
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-assist-replicaset}
subjects:
  - {kind: ServiceAccount, name: oarsman-assist, namespace: kube-system}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: oarsman-assist-replicaset
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-assist-deployment
rules:
  - apiGroups: ["apps"]
    resources: [deployments]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Optional. Without it, a workload refused by quota waits for its retry delay.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: [replicasets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # Optional. Without it, a stuck workload's event and metric can miss its cause.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Optional. Without it, a stuck workload's event and metric can miss its cause.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarsman-assist-deployment
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-assist-deployment}
subjects:
  - {kind: ServiceAccount, name: oarsman-assist, namespace: kube-system}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: oarsman-assist-deployment
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-assist-cronjob
rules:
  - apiGroups: ["batch"]
    resources: [cronjobs]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Optional. Without it, a workload refused by quota waits for its retry delay.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: ["batch"]
    resources: [jobs]
    verbs: [get, list, watch]
  # Optional. Without it, a stuck workload's event and metric can miss its cause.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Optional. Without it, a stuck workload's event and metric can miss its cause.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarsman-assist-cronjob
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-assist-cronjob}
subjects:
  - {kind: ServiceAccount, name: oarsman-assist, namespace: kube-system}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: oarsman-assist-cronjob
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-assist-daemonset
rules:
  - apiGroups: ["apps"]
    resources: [daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Optional. Without it, a workload refused by quota waits for its retry delay.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # Optional. Without it, a node that a DaemonSet's RuntimeClass rules out gets a Pending pod.
  - apiGroups: ["node.k8s.io"]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: ["apps"]
    resources: [controllerrevisions]
    verbs: [get, list, watch]
  # Optional. Without it, a stuck workload's event and metric can miss its cause.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Optional. Without it, a stuck workload's event and metric can miss its cause.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarsman-assist-daemonset
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-assist-daemonset}
subjects:
  - {kind: ServiceAccount, name: oarsman-assist, namespace: kube-system}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: oarsman-assist-daemonset
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oarsman-assist-leases
  namespace: kube-system
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [oarsman-assist-job, oarsman-assist-statefulset, oarsman-assist-replicaset, oarsman-assist-deployment, oarsman-assist-cronjob, oarsman-assist-daemonset]
    verbs: [get, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oarsman-assist-leases
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oarsman-assist-leases}
subjects:
  - {kind: ServiceAccount, name: oarsman-assist, namespace: kube-system}
