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
  # Renewals use `update`. `patch` stores the verdict on upstream.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [oarsman-deployment]
    verbs: [get, watch, update, patch]
  # A new holder shows that upstream has restarted, perhaps with other flags.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-controller-manager]
    verbs: [get, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oarsman-deployment-lease
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oarsman-deployment-lease}
subjects:
  - {kind: ServiceAccount, name: oarsman, namespace: kube-system}
