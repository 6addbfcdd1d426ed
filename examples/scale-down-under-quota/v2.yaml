# The set moves down to pods 0 and 1. Pod 2 has to go before the quota admits pod 0.
# kube-controller-manager tries the create first, and never gets to the delete.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cache
spec:
  replicas: 2
  serviceName: cache
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers:
        - name: cache
          image: valkey/valkey:8
