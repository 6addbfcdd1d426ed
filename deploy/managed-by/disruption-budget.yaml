apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: oarsman-job
  namespace: kube-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: oarsman-job}
