# Written by `cargo xtask roles`, from each controller's `permissions()`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-daemonset
rules:
  - apiGroups: ["apps"]
    resources: [daemonsets]
    verbs: [get, list, watch]
  - apiGroups: ["apps"]
    resources: [daemonsets/status]
    verbs: [patch]
  # Admission asks for this before a child may block its owner's deletion.
  - apiGroups: ["apps"]
    resources: [daemonsets/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Optional. Without it, a workload refused by quota waits for its retry delay.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  # For the annotations that workloads inherit.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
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
    verbs: [get, list, watch, create, patch, delete]
  # Only as a dry run, to tell a default that the server has added to a template from an edit.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [create]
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
  name: oarsman-daemonset
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-daemonset}
subjects:
  - {kind: ServiceAccount, name: oarsman, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oarsman-daemonset-lease
  namespace: kube-system
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [oarsman-daemonset]
    verbs: [get, watch, update]
  # For the probe, which shows whether upstream's controller is on.
  - apiGroups: ["apps"]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [get]
    resourceNames: [oarsman-daemonset]
  - apiGroups: ["apps"]
    resources: [daemonsets]
    verbs: [create]
  - apiGroups: ["apps"]
    resources: [daemonsets]
    verbs: [get]
    resourceNames: [oarsman-daemonset-probe]
  - apiGroups: ["apps"]
    resources: [daemonsets/status]
    verbs: [patch]
    resourceNames: [oarsman-daemonset-probe]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets]
    verbs: [create]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets]
    verbs: [get]
    resourceNames: [oarsman-daemonset-probe]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets/status]
    verbs: [patch]
    resourceNames: [oarsman-daemonset-probe]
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
  name: oarsman-daemonset-lease
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: oarsman-daemonset-lease}
subjects:
  - {kind: ServiceAccount, name: oarsman, namespace: kube-system}
