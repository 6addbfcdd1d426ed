{{- /* A drain leaves a DaemonSet's pods alone, and nothing depends on the shadow pod. */ -}}
{{- if or (eq .Values.mode "assist") (and (eq .Values.mode "managed-by") .Values.managedBy.podDisruptionBudget) -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "oarsman.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "oarsman.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "oarsman.selector" . | nindent 6 }}
{{- end }}
