# A DaemonSet, since with upstream's controllers off nothing would create a Deployment's pods.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: oarsman
  namespace: kube-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: oarsman}
  template:
    metadata:
      labels: {app.kubernetes.io/name: oarsman}
    spec:
      # The pod network may itself be waiting for a Deployment or a Job.
      hostNetwork: true
      priorityClassName: system-cluster-critical
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              # The label's value is empty on kubeadm, and "true" on k3s.
              - matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      tolerations:
        - operator: Exists
      serviceAccountName: oarsman
      # Enough for the slowest write in flight.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: oarsman
          image: oarsman
          args: [run, "--metrics-bind-address=:10267"]
          ports:
            - {name: metrics, containerPort: 10267}
          # The Service's address may not be routed yet either, so this talks to the API server on its own node.
          env:
            - {name: KUBERNETES_SERVICE_HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 10267, path: /healthz}
            initialDelaySeconds: 10
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 10267, path: /readyz}
            periodSeconds: 3
