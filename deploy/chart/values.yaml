# assist:     does what oarsman/… annotations ask, while kube-controller-manager ("upstream") stays in charge.
# shadow:     compares its plans with what upstream does, and writes nothing.
# replace:    takes the place of upstream's controllers, as a DaemonSet on the control-plane nodes.
# managed-by: runs only the Jobs that name it in spec.managedBy, beside an untouched control plane.
mode: shadow

# For shadow and replace. Add deployment and cronjob for those too, and daemonset to a shadow.
# assist takes all six, and managed-by the Job controller alone.
controllers: [job, statefulset, replicaset]

# The zone of the CronJobs that name none, which is that of kube-controller-manager's process: most often UTC. To run the
# cronjob controller it is required.
cronTimeZone: ""

# Work on this namespace alone. The roles stay cluster-wide.
watchNamespace: ""

image:
  repository: oarsman
  # Empty for the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# For replace. auto: a controller stands down while upstream's may be on. off: it only warns, and can double pods.
upstream: auto

replace:
  # The API server's port on the pod's own node.
  apiServerPort: 6443

managedBy:
  # What a Job puts in spec.managedBy.
  name: oarsman/job
  replicas: 2
  podDisruptionBudget: true
  policy:
    # Set spec.managedBy on new Jobs. The server must serve MutatingAdmissionPolicy.
    enabled: false
    # The policy covers the namespaces where this label is "true".
    namespaceLabel: oarsman/manage-jobs

claimSizePolicy:
  # Let `helm upgrade` and kubectl raise a StatefulSet's claim templates. The server must serve MutatingAdmissionPolicy.
  enabled: false

# For every mode but shadow. Two installations exclude each other only if these are the same.
leases:
  namespace: kube-system
  prefix: oarsman

logFormat: text
# Further flags, each as --name=value. `oarsman shadow` takes fewer than `oarsman run`.
extraArgs: []

resources:
  requests: {cpu: 50m, memory: 32Mi}

podLabels: {}
podAnnotations: {}
nodeSelector: {}
# In replace mode, an empty value stands for: system-cluster-critical, the control-plane nodes, and every taint.
priorityClassName: ""
affinity: {}
tolerations: []

metrics:
  # Plain HTTP with no authentication. In replace mode it is a port of the node.
  port: 10267
  # In replace mode, listen on 127.0.0.1 alone. Prometheus cannot reach that.
  loopback: false

# These two need the Prometheus Operator. `labels` are those by which your Prometheus selects them.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  # Empty for the release's namespace.
  namespace: ""
  labels: {grafana_dashboard: "1"}
