{{- if .Values.prometheusRule.enabled -}}
{{- $groups := dict -}}
{{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups -}}
  {{- $_ := set $groups .name . -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "oarsman.release" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "oarsman.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  groups:
    {{- if eq .Values.mode "shadow" }}
    {{- index $groups "oarsman-shadow" | list | toYaml | nindent 4 }}
    {{- else }}
    - name: oarsman-leases
      rules:
        {{- range include "oarsman.controllers" . | splitList "," }}
        - record: oarsman:lease:expected
          expr: vector(1)
          labels: {controller: {{ . }}, name: {{ include "oarsman.lease" (list $ .) }}}
        {{- end }}
    {{- index $groups "oarsman-run" | list | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
