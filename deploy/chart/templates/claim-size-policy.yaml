{{- if .Values.claimSizePolicy.enabled -}}
{{- if not (or (eq .Values.mode "assist") (and (eq .Values.mode "replace") (has "statefulset" .Values.controllers))) -}}
  {{- fail "claimSizePolicy.enabled needs mode=assist, or mode=replace and the statefulset controller, or nothing would grow the claims" -}}
{{- end -}}
{{- $apiVersion := include "oarsman.policyApiVersion" (list . "claimSizePolicy.enabled") -}}
{{- .Files.Get "files/claim-size-policy.yaml"
  | replace "admissionregistration.k8s.io/v1beta1" $apiVersion
  | replace "oarsman-claim-size" (printf "%s-claim-size" (include "oarsman.name" .)) -}}
{{- with .Values.watchNamespace }}
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote . }}
{{- end }}
{{- end }}
