apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-cronjob
rules:
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [cronjobs/status]
    verbs: [patch]
  # Admission asks for this before a Job may block its owner's deletion.
  - apiGroups: [batch]
    resources: [cronjobs/finalizers]
    verbs: [update]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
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
  name: oarsman-cronjob
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-cronjob}
subjects:
  - {kind: ServiceAccount, name: oarsman, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oarsman-cronjob-lease
  namespace: kube-system
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [oarsman-cronjob]
    # Renewals use `update`. `patch` keeps what is known of upstream.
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
  name: oarsman-cronjob-lease
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oarsman-cronjob-lease}
subjects:
  - {kind: ServiceAccount, name: oarsman, namespace: kube-system}
