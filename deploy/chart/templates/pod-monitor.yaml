{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "oarsman.release" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "oarsman.labelsWith" (list . .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "oarsman.releaseSelector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # A stuck workload has a namespace of its own.
      honorLabels: true
      interval: {{ .Values.podMonitor.interval }}
{{- end }}
