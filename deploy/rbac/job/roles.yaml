# Written by `cargo xtask roles`, from each controller's `permissions()`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-job
rules:
  - apiGroups: ["batch"]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: ["batch"]
    resources: [jobs/status]
    verbs: [patch]
  # Admission asks for this before a child may block its owner's deletion.
  - apiGroups: ["batch"]
    resources: [jobs/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Optional. Without it, a workload refused by quota waits for its retry delay.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  # For the annotations that workloads inherit.
  - apiGroups: ["batch"]
    resources: [cronjobs]
    verbs: [list, watch]
  # For the annotations that workloads inherit.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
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
  name: oarsman-job
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-job}
subjects:
  - {kind: ServiceAccount, name: oarsman, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oarsman-job-lease
  namespace: kube-system
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [oarsman-job, oarsman-job-oarsman-job-a49273d8]
    verbs: [get, watch, update]
  # For the probe, which shows whether upstream's controller is on.
  - apiGroups: ["batch"]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [get]
    resourceNames: [oarsman-job]
  - apiGroups: ["batch"]
    resources: [jobs]
    verbs: [create]
  - apiGroups: ["batch"]
    resources: [jobs]
    verbs: [get]
    resourceNames: [oarsman-job-probe]
  - apiGroups: ["batch"]
    resources: [jobs/status]
    verbs: [patch]
    resourceNames: [oarsman-job-probe]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets]
    verbs: [create]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets]
    verbs: [get]
    resourceNames: [oarsman-job-probe]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets/status]
    verbs: [patch]
    resourceNames: [oarsman-job-probe]
  # A new holder shows that upstream has restarted, perhaps with other flags.
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [get, watch]
    resourceNames: [kube-controller-manager]
  # For upstream's flags.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oarsman-job-lease
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oarsman-job-lease}
subjects:
  - {kind: ServiceAccount, name: oarsman, namespace: kube-system}
