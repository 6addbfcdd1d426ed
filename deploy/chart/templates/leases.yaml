{{- /* oarsman would make these itself, but then they would outlive the release. */ -}}
{{- if eq .Values.mode "assist" }}
{{- range include "oarsman.controllers" . | splitList "," }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: {{ include "oarsman.lease" (list $ .) }}
  namespace: {{ $.Values.leases.namespace | quote }}
  labels: {{- include "oarsman.labels" $ | nindent 4 }}
{{- end }}
{{- end }}
