{{- include "oarsman.validate" . -}}
{{- $shadow := eq .Values.mode "shadow" -}}
{{- $replace := eq .Values.mode "replace" -}}
{{- $managed := eq .Values.mode "managed-by" -}}
{{- $assist := eq .Values.mode "assist" -}}
{{- $port := int .Values.metrics.port -}}
apiVersion: apps/v1
{{- if $replace }}
# With upstream's controllers off, nothing would create a Deployment's pods.
kind: DaemonSet
{{- else }}
kind: Deployment
{{- end }}
metadata:
  name: {{ include "oarsman.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "oarsman.labels" . | nindent 4 }}
spec:
  {{- if $shadow }}
  # It holds no Lease, so a second pod would count everything twice.
  replicas: 1
  strategy: {type: Recreate}
  {{- else if $managed }}
  replicas: {{ int .Values.managedBy.replicas }}
  {{- else if $assist }}
  replicas: 2
  {{- end }}
  selector:
    matchLabels: {{- include "oarsman.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "oarsman.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- if $replace }}
      # The pod network may itself be waiting for a Deployment or a Job.
      hostNetwork: true
      {{- end }}
      {{- with .Values.priorityClassName | default ($replace | ternary "system-cluster-critical" "") }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if .Values.affinity }}
      affinity: {{- toYaml .Values.affinity | nindent 8 }}
      {{- else if $replace }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              # The label's value is empty on kubeadm, and "true" on k3s.
              - matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      {{- end }}
      {{- if .Values.tolerations }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      {{- else if $replace }}
      tolerations:
        - operator: Exists
      {{- end }}
      {{- if or $managed $assist }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "oarsman.selector" . | nindent 14 }}
      {{- end }}
      serviceAccountName: {{ include "oarsman.name" . }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if not $shadow }}
      # Enough for the slowest write in flight.
      terminationGracePeriodSeconds: 45
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: oarsman
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - {{ include "oarsman.command" . }}
            {{- if $managed }}
            - --job-managed-by={{ .Values.managedBy.name }}
            {{- else }}
            - --controllers={{ include "oarsman.controllers" . }}
            {{- end }}
            {{- if and $replace (ne (toString .Values.upstream) "auto") }}
            - --upstream=off
            {{- end }}
            {{- with .Values.cronTimeZone }}
            - --cron-time-zone={{ . }}
            {{- end }}
            {{- with .Values.watchNamespace }}
            - --namespace={{ . }}
            {{- end }}
            {{- if not $shadow }}
            - --leader-elect-resource-namespace={{ .Values.leases.namespace }}
            - --leader-elect-resource-name={{ .Values.leases.prefix }}
            {{- end }}
            - --metrics-bind-address={{ if and $replace .Values.metrics.loopback }}127.0.0.1{{ end }}:{{ $port }}
            - --log-format={{ .Values.logFormat }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- if $replace }}
          # The Service's address may not be routed yet either, so this talks to the API server on its own node.
          env:
            - {name: KUBERNETES_SERVICE_HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: KUBERNETES_SERVICE_PORT, value: "{{ int .Values.replace.apiServerPort }}"}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $port }}}
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          livenessProbe:
            httpGet: { {{- if $replace }}host: 127.0.0.1, {{ end }}port: metrics, path: /healthz}
            initialDelaySeconds: 10
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { {{- if $replace }}host: 127.0.0.1, {{ end }}port: metrics, path: /readyz}
            periodSeconds: 3
