apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-job
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  # Admission asks for this before a pod may block its owner's deletion.
  - apiGroups: [batch]
    resources: [jobs/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Optional: wakes a workload as soon as its quota has room.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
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
    # The second is the Lease of --job-managed-by=oarsman/job.
    resourceNames: [oarsman-job, oarsman-job-oarsman-job-a49273d8]
    # Renewals use `update`. `patch` keeps a rollback to 0.1.0 working.
    verbs: [get, watch, update, patch]
  # Optional: a new holder shows that upstream has restarted, perhaps with other flags.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-controller-manager]
    verbs: [get, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oarsman-job-lease
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oarsman-job-lease}
subjects:
  - {kind: ServiceAccount, name: oarsman, namespace: kube-system}
