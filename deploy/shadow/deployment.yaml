# Compares oarsman's plans with what upstream does, and writes nothing.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: oarsman-shadow
  namespace: kube-system
spec:
  # It holds no Lease, so a second pod would count everything twice.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: oarsman-shadow}
  template:
    metadata:
      labels: {app.kubernetes.io/name: oarsman-shadow}
    spec:
      serviceAccountName: oarsman-shadow
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: oarsman
          image: oarsman
          args: [shadow, "--metrics-bind-address=:10267"]
          ports:
            - {name: metrics, containerPort: 10267}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          livenessProbe:
            httpGet: {port: 10267, path: /healthz}
            initialDelaySeconds: 10
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {port: 10267, path: /readyz}
            periodSeconds: 3
