# The kubelet rejects every pod. Creation slows to one probe a minute, and the set says why.
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: web
spec:
  replicas: 10
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations:
        oarsman/simulate-pods: reject
    spec:
      containers:
        - name: web
          image: nginx:1.29
