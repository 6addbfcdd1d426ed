{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "oarsman.release" . }}-dashboard
  namespace: {{ .Values.dashboard.namespace | default .Release.Namespace | quote }}
  labels: {{- include "oarsman.labelsWith" (list . .Values.dashboard.labels) | nindent 4 }}
data:
  oarsman.json: | {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
