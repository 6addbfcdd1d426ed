# Written by `cargo xtask roles`, from each controller's `permissions()`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-deployment
rules:
  - apiGroups: ["apps"]
    resources: [deployments]
    verbs: [get, list, watch]
  - apiGroups: ["apps"]
    resources: [deployments/status]
    verbs: [patch]
  # Admission asks for this before a child may block its owner's deletion.
  - apiGroups: ["apps"]
    resources: [deployments/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Optional. Without it, a workload refused by quota waits for its retry delay.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  # For the annotation deprecated.deployment.rollback.to.
  - apiGroups: ["apps"]
    resources: [deployments]
    verbs: [patch]
  - apiGroups: ["apps"]
    resources: [replicasets]
    verbs: [get, list, watch, create, patch, delete]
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
  name: oarsman-deployment
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-deployment}
subjects:
  - {kind: ServiceAccount, name: oarsman, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oarsman-deployment-lease
  namespace: kube-system
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [oarsman-deployment]
    verbs: [get, watch, update]
  # For the probe, which shows whether upstream's controller is on.
  - apiGroups: ["apps"]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [get]
    resourceNames: [oarsman-deployment]
  - apiGroups: ["apps"]
    resources: [deployments]
    verbs: [create]
  - apiGroups: ["apps"]
    resources: [deployments]
    verbs: [get]
    resourceNames: [oarsman-deployment-probe]
  - apiGroups: ["apps"]
    resources: [deployments/status]
    verbs: [patch]
    resourceNames: [oarsman-deployment-probe]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets]
    verbs: [create]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets]
    verbs: [get]
    resourceNames: [oarsman-deployment-probe]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets/status]
    verbs: [patch]
    resourceNames: [oarsman-deployment-probe]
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
  name: oarsman-deployment-lease
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oarsman-deployment-lease}
subjects:
  - {kind: ServiceAccount, name: oarsman, namespace: kube-system}
