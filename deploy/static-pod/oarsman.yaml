# For /etc/kubernetes/manifests on each control-plane node. The kubelet runs it with no controller, so it can be the one that
# runs DaemonSets. docs/daemonset.md has the steps.
apiVersion: v1
kind: Pod
metadata:
  name: oarsman
  namespace: kube-system
  labels: {app.kubernetes.io/name: oarsman, tier: control-plane}
spec:
  # The pod network is one of the DaemonSets.
  hostNetwork: true
  priority: 2000001000
  priorityClassName: system-node-critical
  # Enough for the slowest write in flight.
  terminationGracePeriodSeconds: 45
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: oarsman
      image: oarsman:0.2.0
      args:
        - run
        - --controllers=all
        # That of kube-controller-manager's process.
        - --cron-time-zone=UTC
        - --kubeconfig=/etc/kubernetes/oarsman.conf
        - --metrics-bind-address=:10267
      ports:
        - {name: metrics, containerPort: 10267}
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
      volumeMounts:
        - {name: kubeconfig, mountPath: /etc/kubernetes/oarsman.conf, readOnly: true}
  volumes:
    - name: kubeconfig
      hostPath: {path: /etc/kubernetes/oarsman.conf, type: File}
