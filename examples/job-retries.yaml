# The first two pods fail. The back-off doubles, from ten seconds.
apiVersion: batch/v1
kind: Job
metadata:
  name: import
spec:
  backoffLimit: 4
  template:
    metadata:
      annotations:
        oarsman/simulate-pods: fail,fail:137,succeed
    spec:
      restartPolicy: Never
      containers:
        - name: import
          image: busybox:1.37
          command: [echo, imported]
