{{- if and (eq .Values.mode "managed-by") .Values.managedBy.policy.enabled -}}
{{- $apiVersion := include "oarsman.policyApiVersion" (list . "managedBy.policy.enabled") -}}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ include "oarsman.name" . }}
  labels: {{- include "oarsman.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
  matchConditions:
    - {name: names-no-manager, expression: "!has(object.spec.managedBy)"}
  # If the policy fails, upstream runs the Job.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: "add", path: "/spec/managedBy", value: {{ quote .Values.managedBy.name }}}]'
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "oarsman.name" . }}
  labels: {{- include "oarsman.labels" . | nindent 4 }}
spec:
  policyName: {{ include "oarsman.name" . }}
  matchResources:
    namespaceSelector:
      matchLabels:
        {{ quote .Values.managedBy.policy.namespaceLabel }}: "true"
        {{- with .Values.watchNamespace }}
        # Elsewhere nothing would run the Job.
        kubernetes.io/metadata.name: {{ quote . }}
        {{- end }}
{{- end }}
