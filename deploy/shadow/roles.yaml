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
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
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
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch]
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
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarsman-shadow-replicaset
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-shadow-replicaset}
subjects:
  - {kind: ServiceAccount, name: oarsman-shadow, namespace: kube-system}
