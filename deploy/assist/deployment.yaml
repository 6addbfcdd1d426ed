# Does what oarsman/… annotations ask, beside an untouched control plane.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: oarsman-assist
  namespace: kube-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: oarsman-assist}
  template:
    metadata:
      labels: {app.kubernetes.io/name: oarsman-assist}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: oarsman-assist}
      serviceAccountName: oarsman-assist
      # Enough for the slowest write in flight.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: oarsman
          image: oarsman
          args: [assist, "--metrics-bind-address=:10267"]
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
