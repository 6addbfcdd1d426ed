# Pods 1 and 2 take the whole quota.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: two-pods
spec:
  hard: {pods: "2"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cache
spec:
  replicas: 2
  serviceName: cache
  podManagementPolicy: Parallel
  ordinals: {start: 1}
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers:
        - name: cache
          image: valkey/valkey:8
