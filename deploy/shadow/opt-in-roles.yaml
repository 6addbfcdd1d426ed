# For a shadow of the Deployment and CronJob controllers. Add this file to kustomization.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarsman-shadow-deployment
rules:
  - apiGroups: [apps]
    resources: [deployments, replicasets]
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
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarsman-shadow-cronjob
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oarsman-shadow-cronjob}
subjects:
  - {kind: ServiceAccount, name: oarsman-shadow, namespace: kube-system}
