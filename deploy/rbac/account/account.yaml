apiVersion: v1
kind: ServiceAccount
metadata:
  name: oarsman
  namespace: kube-system
