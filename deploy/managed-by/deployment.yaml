# Runs the Jobs with `managedBy: oarsman/job`, beside an untouched control plane.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: oarsman-job
  namespace: kube-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: oarsman-job}
  template:
    metadata:
      labels: {app.kubernetes.io/name: oarsman-job}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: oarsman-job}
      serviceAccountName: oarsman
      # Enough for the slowest write in flight.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: oarsman
          image: oarsman
          args: [run, --job-managed-by=oarsman/job, "--metrics-bind-address=:10267"]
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
